# The paper's bar with no clamp and no markers, to be bent and twisted between two grippers.
name: free_bar
unit: mm
shape: {box: [[0, 0, 0], [256, 51.2, 51.2]], vertices: 99}
material: {young_modulus_pa: 1.0e+6, poisson_ratio: 0.40}
markers: none
