"""The mesh against one picture: which cells are the object, and what they say of it."""
