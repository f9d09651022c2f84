"""What RViz draws."""
