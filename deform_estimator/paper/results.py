"""Everything that was measured on one data set."""

from dataclasses import dataclass

import numpy as np

from deform_estimator.core.dataset import Dataset
from deform_estimator.core.markers import MarkerLayout
from deform_estimator.paper.plan import Experiment, Study
from deform_estimator.paper.scoring import FoldErrors


@dataclass(frozen=True, eq=False)
class Results:
    """A set's data and scores. `schemes` holds the same few targets, solved by each scheme."""

    name: str
    dataset: Dataset
    layout: MarkerLayout
    schemes: dict[str, Dataset]
    scores: dict[Experiment, FoldErrors]

    @property
    def largest_move(self) -> float:
        """The contact's largest move in metres, of which percentages are shares."""
        return float(np.linalg.norm(self.dataset.samples.motion[:, :3], axis=1).max())

    def of(self, study: Study, network: str) -> list[FoldErrors]:
        """Return one network's scores in one study, in the order of the folds."""
        wanted = (study, network)
        return [score for key, score in self.scores.items() if (key.study, key.network) == wanted]
