# For realsense-ros. Start its driver, and then:
#   ros2 launch deform_estimator estimate.launch.py source:=camera camera:=realsense
# That applies this file, before your own params_file.
/**/vision_node:
  ros__parameters:
    depth_error: 0.004  # 2 mm at 0.5 m, measured on a D435's depth of a rigid cube
