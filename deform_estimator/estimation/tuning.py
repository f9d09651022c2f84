"""The estimator's chosen numbers, each with its unit and reason. `size` is the mesh's diagonal."""

# What is believed before anything is seen, as one deviation.
DEPTH_SCALE, FOCAL_LENGTH = 0.01, 0.007  # a camera's relative errors
PLAIN_SCALE = 0.015  # both, without depth: then a gross error cannot show, so sigma must cover it
DEPTH_TILT = 0.008  # the change of its depth's scale over a radian of the image
DEPTH_DELAY = 0.05  # seconds by which its depth lags its colour, if it does
MISJUDGED = 0.3  # of a correction of the scale: how far it may belong to the focal length instead
STUCK_BY_HAND = 0.0015  # metres along the surface, until the markers show how well they were stuck
OFF_THE_SURFACE = 0.25  # of that, along the normal
EXACT = 2.0  # log odds that a part of a calibration, or the markers' places, have no error at all
RESTING = 10.0  # log odds that a free body in clear view stays at rest, or stays deformed
CLAMPED = 0.0005  # of the size: play in the clamp
STATED_POSE = 0.0002  # of the size
HAND_EYE = (0.02, 0.003)  # radians and metres
FOUND = 0.05  # sizes: a pose that a search or the user proposes
UNKNOWN = 1.0  # sizes: a pose that only the evidence may fix

# How things change between frames.
SHAPE_DRIFT = 0.002  # prior deviations in the root of a second, while all is still
FREE_DRIFT = 0.02  # sizes in the root of a second, for a free body's pose
DELAY_DRIFT = 0.12  # seconds in the root of a second: real streams are paired unevenly
SPEED_MEMORY = 0.1  # seconds over which a velocity is averaged
STILL = 0.003  # of the size: an object that moves less in that time stands still
BENCH_MEMORY = 5.0  # seconds of evidence on the markers' places and the calibration that count
PERSISTENCE = 0.4  # seconds: depth and outlines err alike for so long, and count once in that time

# What may suddenly happen in a frame: its log odds, and its deviations.
SHAPE_JUMP = (-3.0, (0.03, 0.2, 1.0))  # prior deviations
CAMERA_JUMP = (-7.5, (0.004, 0.04, 0.4))  # sizes
SLIP = (-8.0, (0.004, 0.04, 0.4))  # sizes
LOAD = 1.4  # times the load's square, in prior variances: the width of the prior in these tests
WRONG_MARKER = (-4.0, (0.025, 0.2))  # sizes

# Depth, outlines and features. Their noise is learnt from the residuals, down to these floors.
DEPTH_NOISE = 0.007  # metres at 1 m, growing with the distance squared: a stereo camera, at first
DEPTH_PATCH = 0.028  # radians: the side of a patch of depth that errs as one
FINE_RANGE = 0.002  # of the distance: a tracker that states a finer range is taken at its word
FINEST_DEPTH = 0.002  # of the size
FINEST_OUTLINE = 0.0008  # radians
INDEPENDENT_OUTLINE = 30  # readings in a whole outline
INDEPENDENT_FEATURES = 30
ANCHORED = 0.02  # of the size: how well the place must be known before features are tied to it
SETTLED = 0.008  # of the size: after a smaller step, new correspondences would change little
GATE = 0.04  # of the size, beside the noise: a reading farther from the mesh is something else

LEVEL = 0.98  # the least cosine between a table's normal and the fixed frame's z: 11 degrees

# Grippers.
PAD = 0.001  # of the size: how far the surface under a pad strays from it
TOUCHING = 0.008  # of the size: an opening this much wider than the mesh may still hold the object
GRASP = (0.005, 0.012)  # radians and metres: how well a hold on an unstrained object is known
DENT = 0.25  # of the dent that linear elasticity gives: how far a real one strays from it
LATENCY = 0.01  # seconds by which a robot's clock and a camera's may differ
TIGHTEST = 0.4  # of its width: a gripper that closes further has something else, or nothing

# The status.
FALLIBLE = 0.12  # the chance that the network, or leaving a marker out, is mistaken
FEWEST_TO_OUTVOTE = 4  # markers that must agree before another is left out, without depth
VAGUEST = 0.05  # of the size: an RMS sigma beyond which a shape is of no use
WORST_OK = 0.0375  # of the size: `ok` promises that no vertex is farther off
LEAST_SEEN = 0.08  # of the side that faces the camera; with less, the object is lost
HIDDEN = 0.05  # of that side: what hides more may be a hand
MOST_SPILL = 0.25  # of that side may lie where the depth shows empty space
GAP = 0.22  # seconds without any evidence, after which the object is looked for anew
PATIENCE = 0.09  # seconds for which the depth may contradict the mesh before it is looked for anew
ROUGHEST = 0.025  # of the size, beside the noise: a larger depth residual means a mesh that misfits
NOISIEST = 3.0  # times such a limit: more noise than that is no excuse, or anything would fit
