"""The referee: films that our simulator did not make, and how well they are followed."""
