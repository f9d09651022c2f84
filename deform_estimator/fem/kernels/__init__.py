"""The SIMD element loops. Nothing outside this folder uses the internals of numba."""
