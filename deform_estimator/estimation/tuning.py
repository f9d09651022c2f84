"""The estimator's chosen numbers, each with its unit and reason. `size` is the mesh's diagonal."""

# What is believed before anything is seen, as one deviation.
CALIBRATION = 0.01  # a camera's relative error, unless the user states another
DEPTH_SCALE, FOCAL_LENGTH = 0.01, 0.007  # the errors of such a camera
PLAIN_SCALE = 0.015  # both, without depth: then a gross error cannot show, so sigma must cover it
DEPTH_TILT = 0.008  # the change of its depth's scale over a radian of the image
DEPTH_DELAY = 0.05  # seconds by which its depth lags its colour, if it does
MISJUDGED = 0.3  # of a correction of the scale: how far it may belong to the focal length instead
STUCK_BY_HAND = 0.0015  # metres along the surface, until the markers show how well they were stuck
OFF_THE_SURFACE = 0.25  # of that, along the normal
EXACT = 2.0  # log odds that a part of a calibration, or the markers' places, have no error at all
REST_AT_FIRST = (0.03, 0.008)  # a scale, and sizes: how far the rest shape may be from the mesh
SMOOTH_GUESS = 0.3  # of a guessed surface's variance is smooth enough for the relief to hold
LEAST_SCALE = 0.003  # how far a scale may be off where the picture shows no difference
LENGTH_SEEN = (0.008, 0.02)  # how well the picture must tell a scale for it to shrink, and to grow
BIAS = (2.0, 1.1)  # times the depth's noise: a length's and a relief's error that is the camera's
DISTURBED = (1.2, 0.4)  # the usual load of an object that is touched, and the spread of its log
CALM = (35.0, 80.0, 2.0)  # the power by which a load with no touch is rare: still, moving, slender
WOBBLE = 0.7  # seconds for which an object may go on moving after it is let go
SWING = 0.06  # seconds: a hidden part may fly on for so long when the rest changes its speed
FLAP = 0.06  # of the size: how far a limp body's hidden end may be while it is handled
AT_REST = 0.15  # a load below which the rest shape is learnt
STUDY = 0.3  # seconds at rest in which its relief is learnt
UNCAUSED = 0.25  # seconds for which a load may last with no cause
RESIZE = 0.1  # how far the scales may then be off
SEEN_FOR_POSE = 0.3
FITS_OF_A_CANDIDATE = 3
FIRST_POSE_SLACK = 0.001
FIXTURE_MISS = 0.03
EAGER_SEARCHES, SEARCH_PERIOD = 3, 0.3
A_FRAME = 0.04
TOUCH = 0.035  # of the size: something so near may press on the surface
DENT_WIDTH, DENT_DEPTH = 0.07, 0.02  # of the size
UNSEEN_SAG = 0.0025  # of the size: a deformation that a depth camera would not notice
MISBENT = 0.05  # of a slender body's deformation: by so much its few modes smooth it over
FLOPPY = 2.0  # times as far as another may a slender body's hidden part be pushed, or fly on
UNSEEN_DENT = (0.025, 0.2)  # of the size: how far a touch may move the skin unseen, and its reach
CLAMPED = 0.0005  # of the size: play in the clamp
STATED_POSE = 0.0002  # of the size: the fit obeys a stated pose, until that is contradicted
MISSTATED = 0.008  # of the size: the error of such a pose that sigma covers
HAND_EYE = (0.02, 0.003)  # radians and metres
FOUND = 0.05  # sizes: a pose that a search or the user proposes
AS_PROPOSED = 0.25  # prior deviations: the same for the shape of a slender body
UNKNOWN = 1.0  # sizes: a pose that only the evidence may fix

# How things change between frames.
SHAPE_DRIFT = 0.002  # prior deviations in the root of a second, while all is still
RESTLESS = (1.0, 0.02)  # the same, where a picture is the evidence: without markers, and with them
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
DEPTH_PATCH = 0.015  # radians: the side of a patch of depth that errs as one
ALIKE = 2.0  # deviations: the least width of such a patch, and of a stretch of the outline
FINE_RANGE = 0.002  # of the distance: a tracker that states a finer range is taken at its word
FINEST_DEPTH = 0.002  # of the size
FINEST_OUTLINE = 0.0008  # radians
BLUR = 0.0005  # radians by which a whole outline may read too wide or too narrow
INDEPENDENT_OUTLINE = 60  # readings in a whole outline
INDEPENDENT_FEATURES = 60
UNFORESEEN = 0.03  # of the size: a residual within this may be a new bend, and is no outlier
LED = 0.15  # of that is left where markers lead the fit
FACETS = 0.14  # radians by which a mesh's normals err; a slide that they show less is not seen
ASIDE = 0.1  # of the mesh: if more is missing or extra, the whole object has moved
SETTLED = 0.008  # of the size: after a smaller step, new correspondences would change little
STRIDE = 0.025  # of the size: the longest step in which a slender body's slopes hold
LESSONS = 0.09  # seconds between two frames from which the look and the ties are learnt
GATE = 0.04  # of the size, beside the noise: a reading farther from the mesh is something else
GLANCES = 0.12  # seconds between full frames, while the object keeps its shape
STEADY = 0.012  # of the size: it does so if no vertex strays farther in that time
GLANCE_LIMITS = (0.08, 0.01, 0.25)  # shares of outliers and of newly covered cells; travel in sizes

LEVEL = 0.98  # the least cosine between a table's normal and the fixed frame's z: 11 degrees
STEEPEST = 50.0  # degrees: nothing stays lying on a steeper table

# Grippers.
PAD = 0.002  # of the size: how far the surface under a pad strays from it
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
PART_WRONG = 0.4  # of a part's side may be missing
MOST_HIDDEN = 0.08  # of the side that faces the camera may be hidden from a frame that is `ok`
MOST_EXTRA = 0.04  # of the mesh's area may be extra
RESIZED = 0.035  # a larger difference of the rest shape's scale is named
MOST_SPILL = 0.25  # of that side may lie where the depth shows empty space
MOST_STRAIN = 0.2  # RMS, of a slender body that is only bent
GAP = 0.22  # seconds without any evidence, after which the object is looked for anew
TUMBLE = 0.5  # radians: so too if it has turned this far, and then stays bent with no cause
PATIENCE = 0.09  # seconds for which the depth may contradict the mesh before it is looked for anew
ROUGHEST = 0.025  # of the size, beside the noise: a larger depth residual means a mesh that misfits

# The score of a hypothesis is the share of its near side that the picture confirms, less its costs.
FIT = 0.012  # of the size, beside the noise: a reading that is so far off confirms half
COST_MISSING, COST_EXTRA, COST_UNLIKE, COST_HIDDEN = 3.0, 1.0, 1.0, 0.5  # for a share of that side
COST_ROUGH = 0.7  # for a share of what is seen
COST_RESIZED = 1.0  # for each of the rest shape's relative differences in length
COST_RELIEF = 19.0  # for an RMS difference from the mesh of the whole size, beside the lengths
COST_BENT = (15.0, 6.5)  # for such a deformation: left alone, and touched
COST_STRANGER = (12.0, 0.01)  # further, beyond such a bend, if nothing else vouches for a find
BEND_PER_STRAIN = 0.25  # of the size: the deformation that a strain of 1 gives a chunky body
COST_AFLOAT = (0.1, 0.25, 0.2)  # for being lifted; by nothing; and for reaching out of the picture
COST_EDGELESS, USUAL_EDGES = 0.3, 0.35  # for no outline at all; the share of it that costs nothing
PATTERN = 0.3  # is granted to a pose in which the picture shows the pattern of a coloured mesh
HINTED = 0.3  # is granted to a pose that the user gave, or at which the object was last seen
LEAST_SCORE, CONVINCING = 0.47, 0.68  # for a find, and for one that ends the search
HOPELESS = -0.15  # a first fit that scores less is not refined
NATS = 60.0  # log odds between two hypotheses whose scores differ by 1
