# Robotiq 2F-85, worked out from the joints and meshes of robotiq_description (ros2_robotiq_gripper).
# Its fingers swing, so the pads advance by 13 mm as they close.
joint: robotiq_85_left_knuckle_joint
joint_type: revolute
link: robotiq_85_base_link
approach: z
closing: x
positions: [0.0, 0.2, 0.4, 0.6, 0.8]
openings: [0.085, 0.0663, 0.0453, 0.023, 0.0]
pads: [[0, 0, 0.1383], [0, 0, 0.1449], [0, 0, 0.1494], [0, 0, 0.1517], [0, 0, 0.1518]]

finger_length: 0.05
finger_width: 0.022
finger_thickness: 0.0065
palm_width: 0.075
palm_length: 0.152  # across the open knuckles
palm_depth: 0.11
force: 235
