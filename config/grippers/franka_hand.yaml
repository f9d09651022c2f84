# The Franka Hand of a Panda or an FR3. The joint, the pads and the fingers follow franka_description.
joint: finger_joint1
joint_type: prismatic
link: hand
approach: z
closing: y
positions: [0.0, 0.04]
openings: [0.0, 0.08]
pads: [0, 0, 0.1034]

finger_length: 0.046
finger_width: 0.0175
finger_thickness: 0.0152
palm_width: 0.064
palm_length: 0.208
palm_depth: 0.092
force: 70
