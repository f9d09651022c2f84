"""Points, rays and triangles: what is computed on a mesh without any physics."""
