import numpy as np
from scipy.spatial.distance import pdist

from deform_estimator.geometry.labels import place_labels

FRAME = np.array([[0, 0], [200, 200]])


def test_labels_of_one_spot_in_a_corner_stay_apart_and_inside():
    centres = place_labels(np.full((4, 2), 5.0), np.full((4, 2), 10.0), 8, FRAME)
    assert pdist(centres, "chebyshev").min() >= 10
    assert centres.min() >= 5


def test_a_label_without_room_has_no_place():
    assert np.isnan(place_labels(np.full((1, 2), 100.0), np.full((1, 2), 300.0), 8, FRAME)).all()
