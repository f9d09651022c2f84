"""Telling the object from everything else in a depth image, and finding its outline."""
