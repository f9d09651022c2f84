"""The search alone, without the filter that follows it."""

import numpy as np
import pytest

pytest.importorskip("skimage")

from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from deform_estimator.core.mesh import Surface
from deform_estimator.core.pose import Pose
from deform_estimator.core.storage import load_model
from deform_estimator.estimation.finding.search import Cloud, Standing, Template
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.estimation.tracking.frame import Frame
from deform_estimator.vision.tracker import Tracker
from rigs.things import CAMERA, drawn, filmed, looking

VIEW = looking(25, 45, 0.55)
SPONGE = Subject(load_model("sponge"))
SURFACE = Surface(SPONGE.mesh.vertices, SPONGE.mesh.triangles)


def lying(x, y, yaw):
    return Pose(Rotation.from_euler("z", yaw, degrees=True).as_matrix(), np.array([x, y, 0.02]))


def cloud_of(poses, scale=1.0):
    shapes = [Surface(scale * SURFACE.vertices, SURFACE.triangles)] * len(poses)
    image, depth = next(iter(filmed(*drawn(shapes, VIEW, poses), 1)))
    seen = Tracker(SPONGE.model.markers, mesh=SPONGE.mesh).track(image, CAMERA, depth).observation
    return Cloud(Standing(Frame(SPONGE, seen, None)))


def miss(candidate, pose):
    """The mean distance between two placings of the surface, which is zero for its twins."""
    places = SPONGE.skin.places
    return cKDTree((VIEW @ pose).apply(places)).query(candidate.pose.apply(places))[0].mean()


@pytest.mark.parametrize("yaw", [0, 35, 110])
def test_the_best_candidate_lies_on_the_object(yaw):
    pose = lying(0.03, -0.02, yaw)
    best = Template(SPONGE, SPONGE.rest).find(cloud_of([pose]), None, 1)[0]
    assert miss(best, pose) < SPONGE.skin.spacing


def test_a_ray_chooses_between_two_alike():
    poses = [lying(-0.09, 0, 80), lying(0.09, 0, 20)]
    template, cloud = Template(SPONGE, SPONGE.rest), cloud_of(poses)
    for pose in poses:
        best = template.find(cloud, VIEW.apply(pose.translation), 1)[0]
        assert miss(best, pose) < SPONGE.skin.spacing


def test_a_thing_of_its_shape_is_measured_at_another_size():
    score, size, _ = Template(SPONGE, SPONGE.rest).resized(cloud_of([lying(0, 0, 30)], 0.7))
    assert score > 0.7
    assert size == pytest.approx(0.7, rel=0.1)


def test_the_ripples_of_an_empty_table_give_no_good_candidate():
    found = Template(SPONGE, SPONGE.rest).find(cloud_of([lying(0, 0, 0)], 1e-3), None, 1)
    assert max((each.score for each in found), default=0) < 0.3
