"""What is done to a body: the places, motions and paths of its samples. No FEM is solved here."""
