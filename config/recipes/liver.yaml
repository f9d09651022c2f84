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
markers: {count: 12, view: [-1, -2, -2]}  # from the front, the right and above: both lobes show
