"""The paper's four data sets, and how each is trained."""

from dataclasses import dataclass, replace

import numpy as np

from deform_estimator.core.body import Body, BoxReach, Contact
from deform_estimator.core.resources import shipped
from deform_estimator.errors import DeformError
from deform_estimator.learning.paper import Schedule
from deform_estimator.workflow.recipes.recipe import Recipe, load_recipe

LENGTH = 0.256  # the paper scales both objects so that this counts as 1


@dataclass(frozen=True)
class WidthStudy:
    """The paper's Fig. 8: both hidden widths, from `least` to `most`, on a short schedule."""

    least: int
    most: int
    epochs: int

    def widths(self, count: int) -> list[int]:
        """Return `count` widths in even ratios."""
        return sorted({round(width) for width in np.geomspace(self.least, self.most, count)})


@dataclass(frozen=True)
class PaperSet:
    """One row of the paper's Table I."""

    name: str
    schedule: Schedule
    sweep: WidthStudy | None = None

    def recipe(self) -> Recipe:
        """Read the set's shipped recipe."""
        return load_recipe(shipped("config", "paper", f"{self.name.lower()}.yaml"))


SETS = (
    PaperSet("RPP1", Schedule(1000, 10, 100, length=LENGTH), WidthStudy(2, 150, 5)),
    PaperSet("Liver1", Schedule(500, 40, 100, length=LENGTH), WidthStudy(5, 400, 20)),
    PaperSet("RPP6", Schedule(1000, 15, 100, length=LENGTH)),
    PaperSet("Liver6", Schedule(500, 10, 100, active=(0.03, 0.1), length=LENGTH)),
)


def find_set(name: str) -> PaperSet:
    """Return the set called `name`, in any letter case."""
    for candidate in SETS:
        if candidate.name.lower() == name.lower():
            return candidate
    raise DeformError(f"unknown set {name!r}; use {', '.join(each.name for each in SETS)}")


def thinned(body: Body, targets: int) -> Body:
    """Return `body` with its contacts' grids so coarse that they hold about `targets` moves."""
    contacts = []
    for contact in body.contacts:
        spacing = (_volume(contact) * len(body.contacts) / targets) ** (1 / 3)
        contacts.append(replace(contact, reach=replace(contact.reach, spacing=spacing)))
    return replace(body, contacts=tuple(contacts))


def _volume(contact: Contact) -> float:
    reach = contact.reach
    if isinstance(reach, BoxReach):
        return float(np.prod(reach.upper - reach.lower))
    return (4 if reach.towards is None else 2) / 3 * np.pi * reach.along * reach.across**2
