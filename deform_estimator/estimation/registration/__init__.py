"""Where markers and cameras really are, learnt while the object is at rest."""
