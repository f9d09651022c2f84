"""Following the object's own texture."""
