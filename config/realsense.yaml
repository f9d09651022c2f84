# For realsense-ros. Start its driver, and then:
#   ros2 launch deform_estimator estimate.launch.py source:=camera camera:=realsense
# That applies this file, before your own params_file.
/**/vision_node:
  ros__parameters:
    depth_error: 0.003
