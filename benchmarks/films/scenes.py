"""A random scene from a seed: the object, its surroundings, the camera and what is done to it."""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.films.solids import solid
from deform_estimator.core.mesh import Surface, TetMesh
from deform_estimator.core.pose import Pose
from deform_estimator.geometry.rays import cast
from deform_estimator.simulation.settings import BENCH_FOCAL, BENCH_SCALE, BENCH_TILT

ACTIONS = ("lift", "poke", "squeeze", "bend", "drop", "shove")
SCENES_PER_SOLID = 3  # a model takes far longer to build than a film does
START = 0.7  # seconds before anything touches the object


@dataclass(frozen=True, eq=False)
class Thing:
    """A soft body. `name` is that of its model, and `tied` are vertices fixed to a finger."""

    name: str
    mesh: TetMesh
    young_modulus: float
    colour: np.ndarray
    contrast: float
    pose: Pose = field(default_factory=Pose)
    density: float = 400
    friction: float = 0.4
    tied: tuple = ()


@dataclass(frozen=True, eq=False)
class Scene:
    """Lengths are in metres in the table's frame, and colours are RGB from 0 to 1."""

    seed: int
    things: list
    table_colour: np.ndarray
    table_contrast: float
    clutter: list  # of (type, half sides, place, yaw, colour)
    light: np.ndarray  # where it stands
    brightness: float
    eye: np.ndarray
    target: np.ndarray
    errors: np.ndarray  # relative: the focal length, the depth's scale, its tilt across and down
    rate: int
    action: str
    grippers: list  # of key rows: time, x, y, z, pitch and yaw in degrees, opening

    @property
    def mesh(self):
        return self.things[0].mesh

    @property
    def seconds(self):
        return max(keys[-1][0] for keys in self.grippers) + 0.3


def solid_of(seed):
    """Return the number of a scene's solid. Seeds that are 1,000 apart share one."""
    return seed % 1000 // SCENES_PER_SOLID


def scene(seed, mesh=None, action=None):
    """Draw a scene. Its solid and its action follow from the `seed` unless they are given."""
    random = np.random.default_rng([seed, 2])
    mesh = mesh or solid(solid_of(seed))
    action = action or ACTIONS[(seed + seed // len(ACTIONS)) % len(ACTIONS)]
    heading, height = random.uniform(0, 2 * np.pi), np.radians(random.uniform(30, 60))
    towards = np.array([np.cos(heading), np.sin(heading), np.tan(height)]) * np.cos(height)
    target = random.uniform([-0.04, -0.04, 0.03], [0.04, 0.04, 0.06])
    clutter = []
    for turn in random.uniform(0, 2 * np.pi, random.integers(0, 6)):
        halves = random.uniform(0.012, [0.05, 0.035, 0.03])
        away = mesh.size / 2 + 1.3 * halves[:2].max() + random.uniform(0, 0.1)
        place = away * np.cos(turn), away * np.sin(turn), halves[2]
        kind = random.choice(["box", "ellipsoid", "cylinder"])
        clutter.append((kind, halves, place, random.uniform(0, 180), random.uniform(0.1, 0.9, 3)))
    return Scene(
        seed=seed,
        things=[thing(f"solid{solid_of(seed)}", mesh, random)],
        table_colour=random.uniform(0.25, 0.75) * random.uniform(0.75, 1.15, 3),
        table_contrast=random.uniform(0, 0.25),
        clutter=clutter,
        light=random.uniform([-0.7, -0.7, 0.7], [0.7, 0.7, 1.2]),
        brightness=random.uniform(0.65, 1.15),
        eye=target + random.uniform(0.38, 0.65) * towards,
        target=target,
        errors=random.normal(size=4) * [BENCH_FOCAL, BENCH_SCALE, BENCH_TILT, BENCH_TILT],
        rate=int(random.choice([10, 15, 15, 30])),
        action=action,
        grippers=_grippers(mesh, action, random),
    )


def thing(name, mesh, random):
    """Draw a solid's stiffness and look."""
    modulus = float(np.exp(random.uniform(np.log(5e3), np.log(2e4))))
    colour, contrast = random.uniform(0.12, 0.85, 3), float(random.choice([0, 0.12, 0.3]))
    return Thing(name, mesh, modulus, colour, contrast)


def _grippers(mesh, action, random):
    end = random.choice([-1, 1])
    far = random.uniform(0.1, 0.5) if action in ("poke", "squeeze") else random.uniform(0.65, 0.8)
    x, y, top, width = _section(mesh, end * far)
    grip, wide = max(top - 0.028, 0.013), width + 0.03
    squeeze = random.uniform(0.007, 0.01)  # any more, and MuJoCo's coarse elements invert
    shut = width - squeeze

    def taking(x, y, grip, wide, shut):
        return [
            (0, x, y, 0.17, 0, 0, wide),
            (START - 0.3, x, y, 0.15, 0, 0, wide),
            (START + 0.2, x, y, grip, 0, 0, wide),
            (START + 0.8, x, y, grip, 0, 0, shut),
        ]

    keys = taking(x, y, grip, wide, shut)
    if action == "poke":
        deep = top - 0.8 * squeeze + 0.01
        heights = {0: 0.17, START: top + 0.015, 1.5: deep, 2.1: deep, 2.6: top + 0.02, 3: 0.15}
        return [[(time, x, y, z, 0, 0, 0) for time, z in heights.items()]]
    if action == "shove":
        start, finish = y - width / 2 - 0.025, y + random.uniform(0, 0.04)
        path = {0: (start, 0.17), START: (start, 0.02), 1.8: (finish, 0.02), 2.4: (finish, 0.16)}
        return [[(time, x, *place, 0, 0, 0) for time, place in path.items()]]
    if action == "squeeze":
        keys += [(2, x, y, grip, 0, 0, shut), (2.6, x, y, 0.06, 0, 0, shut)]
        return [[*keys, (3.1, x, y, grip, 0, 0, shut), (3.4, x, y, grip, 0, 0, wide)]]
    if action == "bend":
        a, b, other_top, other = _section(mesh, -end * far)
        held = taking(a, b, max(other_top - 0.028, 0.013), other + 0.03, other - squeeze)
        side, rise = random.choice([-1, 1]) * random.uniform(0.01, 0.025), random.uniform(0, 0.03)
        bent = x - end * 0.008, y + side, grip + rise, -end * 600 * rise, end * 1600 * side, shut
        return [[*keys, (2.7, *bent), (3, *bent)], held]
    pitch, swing = -end * random.uniform(20, 70), random.uniform(-0.06, 0.06, 2)
    keys += [(2.5, x, y, 0.11, pitch, 0, shut)]
    if action == "lift":
        return [[*keys, (3.3, x + swing[0], y + swing[1], 0.11, pitch, 500 * swing[0], shut)]]
    return [[*keys, (2.7, x, y, 0.11, pitch, 0, wide), (3.5, x, y, 0.25, pitch, 0, wide)]]


def _section(mesh, share):
    """Return x, the middle y, the top and the width of the solid, a `share` along its half."""
    x, surface = share * mesh.vertices[:, 0].max(), Surface(mesh.vertices, mesh.triangles)
    starts = np.array([(x + pad, y, 1) for pad in (-0.01, 0.01) for y in np.arange(-60, 61) / 1e3])
    tops = 1 - cast(surface, starts, np.array([0, 0, -1.0])).distances
    across = starts[tops > 0, 1]
    return x, (across.min() + across.max()) / 2, tops.max(), np.ptp(across)


def gripper_at(keys, time):
    """Return a gripper's place, its rotation and its opening, smoothly between its `keys`."""
    keys = np.array(keys, float)
    index, share = divmod(np.interp(time, keys[:, 0], np.arange(len(keys))), 1)
    first, second = keys[int(index)], keys[min(int(index) + 1, len(keys) - 1)]
    _, *place, pitch, yaw, opening = first + share**2 * (3 - 2 * share) * (second - first)
    return np.array(place), Rotation.from_euler("xyz", [180, pitch, yaw], degrees=True), opening
