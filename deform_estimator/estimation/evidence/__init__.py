"""The kinds of evidence. Each finds its correspondences, and gives residuals and their slopes."""
