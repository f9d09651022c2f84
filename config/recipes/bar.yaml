# The paper's bar on its grid of 11 x 3 x 3 vertices, clamped at x = 0 and grasped anywhere.
name: bar
unit: mm
shape: {box: [[0, 0, 0], [256, 51.2, 51.2]], vertices: 99}
material: {young_modulus_pa: 1.0e+6, poisson_ratio: 0.40}
fixed: {box: [[-1, -1, -1], [1, 53, 53]]}
contacts: anywhere
markers:
  points:  # tags 0 to 7; `count: 8` in their place lets the build choose
    m0: [59.336, 34.403, 51.200]
    m1: [79.202, 0.000, 19.031]
    m2: [108.562, 35.449, 51.200]
    m3: [121.638, 0.000, 16.816]
    m4: [181.542, 34.637, 51.200]
    m5: [190.394, 0.000, 15.995]
    m6: [235.117, 35.174, 51.200]
    m7: [235.493, 0.000, 17.524]
  size: 20
  on_board: true
  fixture:  # the printed board; `fixture: board` alone lets the build place one
    fixture0: {at: [-212.535, -67.515, -171.869], size: 24}
    fixture1: {at: [-212.535, -1.004, -171.869], size: 24}
    fixture2: {at: [-212.535, 65.506, -171.869], size: 24}
    fixture3: {at: [-143.364, -67.515, -171.869], size: 24}
    fixture4: {at: [-143.364, -1.004, -171.869], size: 24}
    fixture5: {at: [-143.364, 65.506, -171.869], size: 24}
  noise: 0.5
  view: [0, 1, -1]  # the camera sees the side y = 0 and the top
