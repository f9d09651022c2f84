# The paper's bar on its grid of 11 x 3 x 3 vertices, clamped at x = 0 and grasped anywhere.
name: bar
unit: mm
shape: {box: [[0, 0, 0], [256, 51.2, 51.2]], vertices: 99}
material: {young_modulus_pa: 1.0e+6, poisson_ratio: 0.40}
fixed: {box: [[-1, -1, -1], [1, 53, 53]]}
contacts: anywhere
markers:
  points:  # tags 0 to 7; `count: 8` in their place lets the build choose
    m0: [59.336146651511086, 34.40317539440002, 51.2]
    m1: [79.20197870205158, 0.0, 19.030765807116406]
    m2: [108.56165353823454, 35.4493872076273, 51.2]
    m3: [121.6381634872174, 0.0, 16.815679725189693]
    m4: [181.54240542058832, 34.63690880914219, 51.2]
    m5: [190.3942083451897, 0.0, 15.994749312382192]
    m6: [235.11672953022645, 35.174346881266686, 51.20000000000001]
    m7: [235.49329749783502, 0.0, 17.52391351815313]
  size: 20
  fixture: board
  noise: 0.5
  view: [0, 1, -1]  # the camera sees the side y = 0 and the top
