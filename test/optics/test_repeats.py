import numpy as np
import pytest

from deform_estimator.optics.repeats import Repeats


def verdicts(readings):
    repeats = Repeats(ripple=20)
    return [repeats.frozen(each, index / 30) for index, each in enumerate(readings)]


def noisy(count):
    return list(np.random.default_rng(0).normal(100, 2, (count, 500)).round())


def test_noise_that_repeats_has_frozen_until_it_changes_again():
    *live, last, later = noisy(7)
    assert verdicts([*live, *[last] * 5, later]) == [False] * 8 + [True] * 2 + [False]


def test_a_slower_stream_may_fill_in_and_is_still_seen_to_freeze():
    doubled = [each for each in noisy(6) for _ in range(2)]
    assert verdicts(doubled + doubled[-1:] * 2) == [False] * 13 + [True]


@pytest.mark.parametrize("speed", [0.02, 2.5])
def test_motion_without_noise_may_stop(speed):
    moving = [100 + 60 * np.sin(np.arange(500) + speed * step) for step in range(12)]
    assert not any(verdicts(moving + moving[-1:] * 9))
