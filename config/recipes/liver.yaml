# A liver from a segmented CT scan, diffdrr/data/mask.nii.gz in the wheel of DiffDRR 0.6.1.
# liver.inp and liver.ply are the mesh and the skin that these keys made of that file:
#   shape: {file: mask.nii.gz, label: 5, vertices: 330}
#   fixed: {near_labels: [63, 52], within: 20}
# The group `vessels` is that region, at the vena cava and the aorta. `vessels_34` holds the
# 34 vertices nearest to them, as many as the paper fixes.
name: liver
credit: >-
  Made from the CT labels of DiffDRR 0.6.1 (github.com/eigenvivek/DiffDRR),
  Copyright (c) 2022 Vivek Gopalakrishnan, MIT licence. The labels follow the scheme of
  TotalSegmentator v2 (Wasserthal et al. 2023).
unit: mm
shape: {file: liver.inp, skin: liver.ply, under_gravity: true}
material: {preset: liver}
gravity: [0, -9.81, 0]  # the patient lay on the back, and y points forward
support: underside  # on the organs and the ribs behind it
fixed: {group: vessels}
contacts: anywhere
markers:
  points:  # tags 0 to 11; `count: 12` in their place lets the build choose
    m0: [-89.071, 1.541, -212.812]
    m1: [-67.030, 41.939, -221.817]
    m2: [-51.111, 83.419, -243.033]
    m3: [-31.426, 35.942, -217.505]
    m4: [-18.863, 90.764, -256.285]
    m5: [-10.730, 67.919, -222.151]
    m6: [49.835, 29.816, -182.134]
    m7: [50.987, 79.750, -242.796]
    m8: [74.166, 53.624, -204.693]
    m9: [83.189, 61.825, -236.393]
    m10: [98.041, 26.718, -293.991]
    m11: [99.053, 33.459, -224.166]
  size: 18
  on_board: true
  fixture:  # the printed board; `fixture: board` alone lets the build place one
    fixture0: {at: [218.502, -69.799, -98.285], size: 27}
    fixture1: {at: [143.458, -69.799, -98.285], size: 27}
    fixture2: {at: [68.413, -69.799, -98.285], size: 27}
    fixture3: {at: [218.502, -69.799, -176.332], size: 27}
    fixture4: {at: [143.458, -69.799, -176.332], size: 27}
    fixture5: {at: [68.413, -69.799, -176.332], size: 27}
  view: [-1, -2, -2]  # from the front, the right and above: both lobes show
