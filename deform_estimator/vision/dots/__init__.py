"""Finding and naming painted dots."""
