from dataclasses import replace

import numpy as np
import pytest

from deform_estimator.core.body import BoxReach, Contact
from deform_estimator.core.dataset import Action, Dataset
from deform_estimator.errors import DeformError
from deform_estimator.learning.splits import paths_to_keep, split
from rigs.toy import toy_body, toy_samples

BODY = toy_body()
SAMPLES = toy_samples(BODY, paths=120, steps=4)
REST = np.zeros((99, 3))


def assert_disjoint(parts, column):
    groups = [set(getattr(part, column)) for part in (parts.training, parts.validation, parts.test)]
    assert all(groups)
    assert sum(map(len, groups)) == len(set.union(*groups))
    assert len(parts.training) + len(parts.validation) + len(parts.test) == len(SAMPLES)


def test_a_body_touched_anywhere_is_tested_at_places_that_training_never_saw():
    assert_disjoint(split(Dataset(BODY, replace(SAMPLES, patch=SAMPLES.path // 3), REST)), "patch")


def test_named_contacts_are_all_trained_on_and_split_by_path():
    tip = Contact("tip", np.arange(90, 99), BoxReach(np.zeros(3), np.ones(3)))
    samples = replace(SAMPLES, patch=SAMPLES.path % 12)
    parts = split(Dataset(replace(BODY, contacts=(tip,)), samples, REST))
    assert_disjoint(parts, "path")
    assert len(set(parts.training.patch)) == 12


def test_too_few_paths_are_refused():
    with pytest.raises(DeformError, match="has 2 paths"):
        split(Dataset(BODY, toy_samples(BODY, paths=2), REST))


def test_a_model_carries_whole_grasps():
    action = np.where(SAMPLES.path % 2, Action.GRASP, Action.PINCH)
    kept = paths_to_keep(replace(SAMPLES, action=action))
    assert set(kept.action) == {Action.GRASP}
    assert set(np.unique(kept.path, return_counts=True)[1]) == {4}
