import numpy as np
import pytest

from deform_estimator.errors import CameraError
from deform_estimator.optics.given import given_mask

IMAGE = np.zeros((24, 32, 3), "u1")
MARKED = np.pad(np.ones((8, 12), bool), ((4, 12), (6, 14)))


@pytest.mark.parametrize(
    "mask",
    [
        MARKED,
        MARKED[None],
        MARKED[::2, ::2, None],
        MARKED[..., None] * np.array([0, 0, 200], "u1"),
        np.where(MARKED, 0.97, 0.02),
        np.where(MARKED, 1.0, np.nan),
        np.where(MARKED, np.linspace(0.1, 20, 32), -8),
    ],
)
def test_a_mask_is_taken_as_segmenters_give_it(mask):
    assert np.array_equal(given_mask(mask, IMAGE), MARKED)


@pytest.mark.parametrize("mask", ["mask.png", MARKED.T, [MARKED] * 3, MARKED.ravel(), []])
def test_what_is_not_one_mask_of_this_image_is_refused(mask):
    with pytest.raises(CameraError, match="the mask"):
        given_mask(mask, IMAGE)
