"""The experiments of arXiv 1711.10157, and those that it did not ask."""
