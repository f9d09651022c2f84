"""A closed, coloured surface of an object from depth images of it."""
