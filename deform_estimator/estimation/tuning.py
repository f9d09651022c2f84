"""The estimator's tuned numbers, each with its unit and reason.

`size` is the mesh's diagonal, and a `cell` is a pixel of the coarse grid on which a picture is
compared. Other files keep only limits on input, and counts that set how much work a step does.
"""

# What is believed of a camera and a bench before anything is seen, as one deviation.
CALIBRATION = 0.01  # a camera's relative error, unless the user states another
DEPTH_SCALE, FOCAL_LENGTH = 0.01, 0.007  # the errors of such a camera
PLAIN_SCALE = 0.015  # both, without depth: then a gross error cannot show, so sigma must cover it
DEPTH_TILT = 0.008  # the change of its depth's scale over a radian of the image
DEPTH_DELAY = 0.05  # seconds by which its depth lags its colour, if it does
MISJUDGED = 0.3  # of a correction of the scale: how far it may belong to the focal length instead
STUCK_BY_HAND = 0.0015  # metres along the surface, until the markers show how well they were stuck
STICKING_BELIEF = 0.2  # readings that this usual width is worth
OFF_THE_SURFACE = 0.25  # of that width, along the normal
EXACT = 2.0  # log odds that a part of a calibration, or the markers' places, have no error at all
NOT_EXACT = 0.2  # the chance, for sigma, that what was taken as exact is not
CLAMPED = 0.0005  # of the size: play in the clamp
STATED_POSE = 0.0002  # of the size: the fit obeys a stated pose, until that is contradicted
MISSTATED = 0.008  # of the size: the error of such a pose that sigma covers
FOUND = 0.05  # sizes: a pose that a search or the user proposes
AS_PROPOSED = 0.25  # prior deviations: the same for the shape of a slender body
UNKNOWN = 1.0  # sizes: a pose that only the evidence may fix

# The kinds of body.
CHUNKY = 15  # thicknesses in a size, at most
LIMP = 24  # the same, at least: a bottle has 11, a winged figure 20, and a hose 30 or more
SHEET = 0.4  # its area over the size squared, at least: a hose has 0.2, and a mat 0.9
SYMMETRY = 0.007  # of the size: a turned surface that misses by less on average looks the same
NEAR_SYMMETRY = (0.004, 0.025)  # the range in which a search may mistake it
CREASE = 0.3  # the cosine between two faces that meet in a true edge
BY_THE_CLAMP = 0.15  # of the size: what touches the skin so near to the clamp is the clamp
MODEL_ERROR = 0.1  # of RMS strain times the volume's cube root: how far an object is from its FEM

# The rest shape.
SCALE_AT_FIRST = 0.03  # how far each of its lengths may be from the mesh's
RELIEF_AT_FIRST = 0.008  # of the size: the same for its relief
SMOOTH_GUESS = 0.3  # of a guessed surface's variance is smooth enough for the relief to hold
LEAST_SCALE = 0.003  # how far a scale may be off where the picture shows no difference
LENGTH_SEEN = (0.008, 0.02)  # how well the picture must tell a scale for it to shrink, and to grow
LENGTH_BIAS, RELIEF_BIAS = 2.0, 1.1  # times the depth's noise: an error that is the camera's
AT_REST = 0.15  # a load below which the rest shape is learnt
STUDY = 0.3  # seconds at rest in which its relief is learnt
UNCAUSED = 0.25  # seconds of a load without a cause, until other scales or another pose are tried
RESIZE = 0.1  # how far the scales may then be off

# Handling.
DISTURBED = (1.2, 0.4)  # the usual load of an object that is touched, and the spread of its log
CALM = (35.0, 80.0, 2.0)  # the power by which a load with no touch is rare: still, moving, slender
WOBBLE = 0.7  # seconds for which an object may go on moving after it is let go
SWING = 0.06  # seconds: a hidden part may fly on for so long when the rest changes its speed
FLAP = 0.06  # of the size: how far a limp body's hidden end may be while it is handled
TOUCH = 0.035  # of the size: something so near may press on the surface
TOUCHED = 0.3  # the chance of a touch that counts as one
DENT_WIDTH, DENT_DEPTH = 0.07, 0.02  # of the size
UNSEEN_SAG = 0.0025  # of the size: a deformation that a depth camera would not notice
MISBENT = 0.05  # of a slender body's deformation: by so much its few modes smooth it over
FLOPPY = 2.0  # times as far as another may a slender body's hidden part be pushed, or fly on
UNSEEN_DENT = (0.025, 0.2)  # of the size: how far a touch may move the skin unseen, and its reach
TUMBLE = 0.5  # radians: a body that has turned so far, and stays bent, may have a wrong pose
STRETCHED = 0.02  # the deviation of a sheet's strain along its middle
SHORTENED = 0.08  # the same below zero, since a chord across a fold is shorter than its fibre
PULLED = 0.3  # that of a strain which the whole body shares
LAYER_GIVE = 0.1  # of the thickness: how far a fold may sink into itself
LEVEL = 0.98  # the least cosine between a table's normal and the fixed frame's z: 11 degrees
STEEPEST = 50.0  # degrees: nothing stays lying on a steeper table

# How things change between frames.
SHAPE_DRIFT = 0.002  # prior deviations in the root of a second, while all is still
RESTLESS = (1.0, 0.02)  # the same, where a picture is the evidence: without markers, and with them
FREE_DRIFT = 0.02  # sizes in the root of a second, for a free body's pose
DELAY_DRIFT = 0.12  # seconds in the root of a second: real streams are paired unevenly
AGILITY = 2.0  # a block may stray from its last value by this many times its recent step
JITTER = 0.32  # noise alone keeps the square of the mean speed below this share of the mean square
SPEED_MEMORY = 0.1  # seconds over which a velocity is averaged
STILL = 0.003  # of the size: an object that moves less in that time stands still
BENCH_MEMORY = 5.0  # seconds of evidence on the markers' places and the calibration that count
PERSISTENCE = 0.4  # seconds: depth and outlines err alike for so long, and count once in that time

# What may suddenly happen in a frame: its log odds, and its deviations.
SHAPE_JUMP = (-3.0, (0.03, 0.2, 1.0))  # prior deviations
CAMERA_JUMP = (-7.5, (0.004, 0.04, 0.4))  # sizes
SLIP = (-8.0, (0.004, 0.04, 0.4))  # sizes
SLIP_WITHOUT_PAST = -9.0  # in a single set of markers, only the prior speaks against one
WRONG_MARKER = (-4.0, (0.025, 0.2))  # sizes
CALM_INNOVATION = 0.5  # chi-square a reading: markers that surprise less are not tested
CALM_SURPRISE = 2.0  # chi-square: unless the network's prior adds more than this
DOUBTFUL = -4.0  # log odds above which a marker that is kept may still be wrong
LOAD = 1.4  # times the load's square, in prior variances: the width of the prior in these tests

# When a fit is done.
LINEAR = 0.002  # of the size: a smaller turn is as good as linear
SETTLED = 0.008  # of the size: after a smaller step, new correspondences would change little
STRIDE = 0.025  # of the size: the longest step in which a slender body's slopes hold
STALE = 0.005  # of the size: after a smaller bend, those slopes are not worked out again
ASIDE = 0.1  # of the mesh: if more is missing or extra, the whole object has moved
JERK = 0.1  # sizes that a step is expected to go, when the pose follows such a move

# Which cells of a picture are the object.
CELL = 0.57  # of the skin's spacing: about 55 cells across a chunky object
MARGIN = 0.3  # of the size: how much is looked at around the mesh
GATE = 0.04  # of the size, beside the noise: a reading farther from the mesh is something else
DRAWN_ASIDE = 2  # cells by which the mesh may be drawn aside
BEYOND_THE_MESH = 16  # cells for which the object is followed beyond the mesh
HALO = 0.03  # radians by which a depth camera smears an object
SURE_COLOUR = 2.5  # log odds at which a colour alone says what a cell is
MASK = 3.0  # log odds that a segmenter's mask is right at a cell

# The look. A colour is its log brightness and two log ratios of its channels.
MARKED = 1.0  # of a marker's size: so near to its centre, a colour may be the marker's
RARE_COLOUR = 1e-4  # the share of a histogram's bin below which a colour is unknown
LIGHT = (0.9, 0.3, 0.3)  # how far one point's colour changes with the light
PLAIN_SURFACE = 0.05  # how far noise and shade vary a plain surface's colour
TABLE_GRAIN, OFF_THE_TABLE = (0.08, 0.025, 0.025), 3.0  # a table's least spread, and times that
LESSONS = 0.09  # seconds between two frames from which the look and the ties are learnt
LOOK_MEMORY = 12  # lessons over which a point's colour is averaged
SURROUNDINGS_RATES = (0.15, 0.3)  # a lesson, for the colours of the neighbours and the backdrop

# Depth, outlines and corners. Their noise is learnt from the residuals, down to these floors.
NOISE_RATE = 0.1  # a frame
DEPTH_NOISE = 0.007  # metres at 1 m, growing with the distance squared: a stereo camera, at first
FINEST_DEPTH = 0.002  # of the size
FINEST_OUTLINE = 0.0008  # radians
DEPTH_PATCH = 0.015  # radians: the side of a patch of depth that errs as one
ALIKE = 2.0  # deviations: the least width of such a patch, and of a stretch of the outline
GRAZING = 0.35  # of the depth's noise stays in a residual however the surface is tilted
MATCHED = 2  # gates within which a reading is matched
AVERTED = -0.15  # the cosine at which a point faces away too far to have been read
BLUR = 0.0005  # radians by which a whole outline may read too wide or too narrow
EDGE_REACH = 3.5  # cells, either way, in which an edge is sought
EDGE_SIDE = 3  # pixels on each side of it that must look like the object, and unlike it
BLEED = 4  # pixels by which a depth camera fattens an object
INNER_EDGE = 3  # gates by which a part must stand before another, for the depth to show its edge
CORNER_PATCH = 6  # pixels around a corner, by which it is followed
CORNER_FACING = 0.35  # the least cosine at which a corner is tied to the mesh
STRAYED = 0.025  # of the size: a corner that is farther from its point has slid off it
ENOUGH_TEXTURE = 12  # rows, two for each corner, that show a rigid motion
FACETS = 0.14  # radians by which a mesh's normals err; a slide that they show less is not seen
AN_END = 4  # readings that face a slide squarely show it all the same
UNFORESEEN = 0.03  # of the size: a residual within this may be a new bend, and is no outlier
LED = 0.15  # of that is left where markers lead the fit
FINE_RANGE = 0.002  # of the distance: a tracker that states a finer range is taken at its word
RANGE_BY_SIZE = 0.015  # of the distance: a marker's size never tells its range so well

# How many independent readings each kind of evidence is worth as a whole.
INDEPENDENT_OUTLINE = INDEPENDENT_FEATURES = 60
INDEPENDENT_PULLS = 100  # were the whole side that faces the camera to be off
INDEPENDENT_SUPPORT, INDEPENDENT_LAYERS, INDEPENDENT_GRIP = 4, 8, 12

# Glances.
GLANCES = 0.12  # seconds between whole frames, while the object keeps its shape
STEADY = 0.012  # of the size: it does so if no vertex strays farther in that time
GLANCE_VAGUEST = 0.005  # of the size: a step that is known less well needs the filter
GLANCE_OUTLIER, GLANCE_OUTLIERS = 3.0, 0.08  # deviations, and the share that may be off by them
GLANCE_AROUND, GLANCE_COVERED = 6, 0.01  # cells about the mesh, and the share that may be covered
GLANCE_TRAVEL = 0.25  # sizes from the last whole frame

# Several cameras, and time.
TIMEOUT = 0.5  # seconds: a longer step back in time starts a new scene, and older news is none
LONG_GAP = 5.0  # seconds without input, after which only a stated pose is kept
A_FRAME = 0.04  # seconds by which a camera's frame may be older than another's and still count
TOGETHER = 0.1  # seconds within which one camera's view speaks for another's
OVERLAP = 0.25  # seconds within which two cameras' fits are compared
FORGIVEN = 1.0  # seconds after which a disagreement that has not come back is forgotten
SEEN_FOR_POSE = 0.3  # of the side that faces a camera confirms that camera's pose
UNCONFIRMED = 3.0  # seconds after which a camera's pose, with nothing to confirm it, is unreliable
POSE_DRIFT = 0.01  # of the size a second, by which such a pose may be off

# Grippers.
HAND_EYE = (0.02, 0.003)  # radians and metres
PAD = 0.002  # of the size: how far the surface under a pad strays from it
PAD_FACING = 0.5  # the least cosine between a finger and a surface that it can press
TOUCHING = 0.008  # of the size: an opening this much wider than the mesh may still hold the object
TIGHTEST = 0.4  # of its width: a gripper that closes further has something else, or nothing
GRASP = (0.005, 0.012)  # radians and metres: how well a hold on an unstrained object is known
DENT = 0.25  # of the dent that linear elasticity gives: how far a real one strays from it
DENT_STEP = 0.04  # of the size: about the error of a pad's place, over which its slope is taken
DENT_GIVE = 0.01  # of the body's compliance, so that lines in one triangle share their force
LATENCY = 0.01  # seconds by which a robot's clock and a camera's may differ
FORGOTTEN = 0.3  # seconds without a report, after which a grasp is no longer known
SETTLING = 0.09  # seconds after the object is found, in which its estimate may still slide
DISCREDITED = 0.4  # seconds of contradiction, after which a gripper must let go to be heard
FALSE_GRIP_ALARMS = (1e-3, 1e-2)  # the chances that a good grip seems to slip, or contradicted

# Sigma, beyond the filter's covariance.
FALLIBLE, FALLIBLE_UNSEEN = 0.12, 0.4  # the chance that the network errs; more, were nothing seen
USUAL_MOVE, OVERREACH = 4.0, 5.0  # prior variances of a move; and times what goes beyond that
LOCAL_LOAD = 0.15  # of the size: how far a local load can move one marker alone
DOUBT_REACH = 0.15  # of the size: how far from a contradicted part sigma is widened

# The status.
WORST_OK = 0.0375  # of the size: `ok` promises that no vertex is farther off
SURE_BY_CAMERA, SURE = 3.0, 3.5  # sigmas that `ok` allows for; a shape's error has long tails
GUESSED = 0.35  # of a vertex's prior deviation; if more is left, it is hardly observed
LOADED = 2.0  # times the load widens the variance of such a part
VAGUEST = 0.05  # of the size: an RMS sigma beyond which a shape is of no use
FALSE_MARKER_ALARM = 1e-6  # the chance that good markers miss their fit by more than is allowed
FEWEST_TO_OUTVOTE = 4  # markers that must agree before another is left out, without depth
TOLERATED = 0.005  # of the size: an RMS error that a doubtful marker may cause
SLIPPED = 0.011  # of the size: a smaller slip is followed, but may be only the markers' misplacing
TORN = 0.15  # of the size: more than a slip, so the fixture is not where it was planned
LEAST_SEEN = 0.08  # of the side that faces the camera; with less, the object is lost
MOST_HIDDEN = 0.08  # of that side may be hidden from a frame that is `ok`
MOST_SPILL = 0.25  # of that side may lie where the depth shows empty space
SMALLEST_PART, PART_WRONG = 0.015, 0.4  # of that side; and of such a part may be missing
MOST_EXTRA = 0.04  # of the mesh's area may be extra
RESIZED = 0.035  # a larger difference of the rest shape's scale is named
MOST_STRAIN = 0.2  # RMS, of a slender body that is only bent
ROUGHEST = 0.025  # of the size, beside the noise: a larger depth residual means a mesh that misfits
GAP = 0.22  # seconds without any evidence, after which the object is looked for anew
PATIENCE = 0.09  # seconds for which the depth may contradict the mesh before it is looked for anew

# A first pose from known points.
FIRST_POSE_SLACK = 0.001  # metres by which they may miss it
FIXTURE_MISS = 0.03  # of the size: if the fixture's miss by more, they are not in their layout
DISTINCT_TURN, CLEARLY_WORSE = 0.15, 6.0  # radians between two poses; the chi-square that decides

# The search.
EAGER_SEARCHES, SEARCH_PERIOD = 3, 0.3  # so many in a row, and then seconds between them
SAME_SIZE, ANY_SIZE = 0.45, 1.0  # logs of a thing's size over the mesh's, for it to be tried
STRICT, LENIENT = 2.0, 0.3  # a point in empty space costs so many confirmed ones: at rest, and bent
HOPELESS_AT_A_GLANCE, BEHIND_THE_BEST = -0.5, 0.4  # such a candidate's score gets no fit
FITS_OF_A_CANDIDATE = 3
HOPELESS = -0.15  # a first fit that scores less is not refined
OTHER_SIZE = 0.7  # the search's score that shows a thing to be the mesh at another size
SAME_POSE = 0.12  # of the size: the RMS distance within which two fits are one hypothesis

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
NATS = 60.0  # log odds between two hypotheses whose scores differ by 1

# Registration.
FROM_PLAN = 0.010  # metres along the surface, within which a marker may be stuck
BY_HAND = 0.003  # metres: how far a careful person misses, and how far a marker may stand off
MOST_AVERAGED = 9  # frames; more would claim to average out what is a bias
SPILL_AT_REST = 0.08  # of the side that faces the camera may lie in empty space
SCALE_TOLERANCE = 0.04  # by which the markers may seem farther apart than planned
BENT, SURELY_BENT = 0.03, 0.1  # of the size: bends that it warns of, and refuses

# The loads that a scanned body may bear, on patches of its surface.
LOAD_STRAIN = 0.05  # RMS, before a scan shows how strained the body is
PATCH_RADIUS = 0.7  # of the distance between patches
FRICTION = 0.5  # the force along the surface, over that across it
EVENNESS = 0.75  # of a patch's stiffness, as a power: 0 gives equal forces, and 1 equal dents
STIFF_CLAMP = 10.0  # times as stiff is an element at the clamp
TRAINED_SHARE = 0.7  # of the trained modes' deviations
SEEN_LOAD = 0.5  # the load on a patch that is seen, over that on a hidden one
OWN_BELIEF, COMMON_BELIEF = 3.0, 8.0  # readings that a patch's usual load is worth, and all's

# A scan. Lengths are shares of the size.
SCAN_START = (0.3, 0.08)  # radians and length: one deviation of the stated pose, about each axis
PICKED = 0.01  # one deviation of a landmark
SCAN_CELL = 0.006  # over which the scan is smoothed
SCAN_PATCH = 0.07  # the side of a piece of it that errs as one, while searching
RIPPLE = 0.04  # the distance over which its errors are alike
WHITE = 2.0  # the variance that each point has alone, mostly from being matched with a sample
FINEST_SCAN = 0.0025  # the least noise: two scans of one surface never agree better
SCAN_NEAR = 0.03  # a part of the mesh this near to the scan is seen
SCAN_SLIDING = 2.0  # the error along the surface that goes with each unit of misfit across it
SCAN_WIDER = 1.1  # the likeliest factor on sigma in simulation, where the stiffness is uneven
SCAN_DISTINCT = 0.015  # the mean distance between two fits that are rivals
# Beyond these, the scan is not one of this object.
SCAN_SPAN = (0.08, 1.6)
SCAN_SEEN, SCAN_MATCHED = 0.07, 0.75  # of the surface, and of the scan
SCAN_ROUGHEST, SCAN_STRAIN = 0.006, 2 * LOAD_STRAIN
SCAN_SUSPECT = 0.04  # a larger RMS deformation may be that of a scan of another size
OTHER_SIZES, ODDS_OF_SIZE = (0.7, 0.8, 0.9, 1.1, 1.25), 8.0  # and the log odds against each
