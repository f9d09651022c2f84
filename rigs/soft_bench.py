"""A soft object on a table in MuJoCo, held by friction in grippers that obey twists."""

from itertools import combinations, product

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from deform_estimator.core.gripper import Gripper
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose

RATE, GRIPPER, TABLE_FRICTION = 30, Gripper(), 0.4
LINK = np.array([0, 0, -0.15])  # that a twist is applied about, in the gripper's frame
DOWNWARD = np.diag([1.0, -1, -1])
_STEPS, _SUBSTEPS = 4, 4  # moves of the grippers in a frame, and MuJoCo's steps in each
_HARD = 'solref="0.004 1" solimp=".99 .999 .0005"'


class Bench:
    """The `body` lies on a table with z up, and the `grippers` start open around it."""

    def __init__(self, body, grippers):
        self.grippers, self.nearest = list(grippers), np.full(2, np.inf)
        self._model = model = mujoco.MjModel.from_xml_string(_world(body, self.grippers))
        self._data = mujoco.MjData(model)
        parts = [[model.geom(f"{g}.{p}").id for p in range(3)] for g in range(len(grippers))]
        self._pairs = (
            [(model.geom("table").id, part) for own in parts for part in own],
            [pair for both in combinations(parts, 2) for pair in product(*both)],
        )
        mujoco.mj_forward(model, self._data)

    @property
    def vertices(self):
        return self._data.flexvert_xpos.copy()

    def keep(self):
        """Remember this moment."""
        self._kept = self._data.__copy__(), self.grippers

    def rewind(self):
        """Go back to the moment that was kept."""
        self._data, self.grippers = self._kept[0].__copy__(), self._kept[1]
        self.nearest = np.full(2, np.inf)

    def follow(self, twists):
        """Apply `twists` (g, 6) for one frame. As in MoveIt Servo, each is about the link."""
        for _ in range(_STEPS):
            steps = twists / RATE / _STEPS
            self._go([_about_link(*pair) for pair in zip(self.grippers, steps, strict=True)])

    def move(self, seconds, moves=0.0, turns=0.0, openings=None):
        """Smoothly make `moves` and `turns` (g, 3) about the pads, and close to `openings` (g,)."""
        start, count = self.grippers, len(self.grippers)
        moves, turns = (np.broadcast_to(each, (count, 3)) for each in (moves, turns))
        openings = [jaws.opening for jaws in start] if openings is None else openings
        for share in np.sin(np.linspace(0, np.pi / 2, round(seconds * RATE * _STEPS))) ** 2:
            grippers = []
            for jaws, move, turn, opening in zip(start, moves, turns, openings, strict=True):
                rotation = Rotation.from_rotvec(share * turn).as_matrix() @ jaws.pose.rotation
                pose = Pose(rotation, jaws.pose.translation + share * move)
                grippers.append(
                    Jaws(jaws.name, pose, jaws.opening + share * (opening - jaws.opening))
                )
            self._go(grippers)

    def _go(self, grippers):
        """`nearest` has the least gaps so far: of a gripper to the table, and to the other one."""
        model, data, self.grippers = self._model, self._data, grippers
        for number, jaws in enumerate(grippers):
            own = slice(3 * number, 3 * number + 3)
            data.mocap_pos[own], data.mocap_quat[own] = _parts(jaws)
        mujoco.mj_step(model, data, _SUBSTEPS)
        if data.warning.number.any():
            raise RuntimeError("MuJoCo has diverged")
        for kind, pairs in enumerate(self._pairs):
            gaps = [mujoco.mj_geomDistance(model, data, *pair, 1.0, None) for pair in pairs]
            self.nearest[kind] = min([self.nearest[kind], *gaps])


def _about_link(jaws, step):
    link, turn = jaws.pose.apply(LINK), Rotation.from_rotvec(step[3:]).as_matrix()
    return jaws.moved(Pose(turn, link + step[:3] - turn @ link))


def _parts(jaws):
    """Return the places of both fingers and the palm, and MuJoCo's quaternion of them."""
    quaternion = np.roll(Rotation.from_matrix(jaws.pose.rotation).as_quat(), 1)
    return jaws.pose.apply(GRIPPER.boxes(jaws.opening)[0]), quaternion


def _text(values):
    return " ".join(f"{value:.6g}" for value in np.ravel(values))


def _world(body, grippers):
    """Each finger is welded to a guide, since MuJoCo's friction needs a body with a velocity."""
    mesh, material, bodies, welds = body.mesh, body.material, "", ""
    for number, jaws in enumerate(grippers):
        places, quaternion = _parts(jaws)
        for part, (place, half) in enumerate(zip(places, GRIPPER.boxes(0)[1], strict=True)):
            name, pose = f"{number}.{part}", f'pos="{_text(place)}" quat="{_text(quaternion)}"'
            box = f'<geom name="{name}" type="box" size="{_text(half)}" contype="0" {_HARD}/>'
            if part == 2:
                bodies += f'<body mocap="true" {pose}>{box}</body>'
                continue
            bodies += f"""<body name="guide {name}" mocap="true" {pose}/>
              <body name="{name}" {pose} gravcomp="1"><freejoint/>{box}
                <inertial pos="0 0 0" mass="1" diaginertia=".002 .002 .002"/></body>"""
            welds += f'<weld body1="guide {name}" body2="{name}" {_HARD}/>'
    points = mesh.vertices + np.array([0, 0, 1e-4])
    return f"""<mujoco>
      <option timestep="{1 / RATE / _STEPS / _SUBSTEPS}" integrator="discrete" solver="CG"
        tolerance="1e-7" iterations="60" cone="elliptic" impratio="10"/>
      <size memory="20M"/>
      <worldbody>
        <geom name="table" type="plane" size="1 1 1" friction="{TABLE_FRICTION}" contype="0"
          pos="0 0 {mesh.vertices[:, 2].min()}" {_HARD}/>
        <flexcomp name="object" type="direct" dim="3" radius="0.0001" element="{_text(mesh.tets)}"
          mass="{material.density * mesh.volume}" point="{_text(points)}">
          <elasticity young="{material.young_modulus}" poisson="0.3" damping="0.003"/>
          <contact condim="3" friction="{TABLE_FRICTION}" selfcollide="none" {_HARD}/>
        </flexcomp>
        {bodies}
      </worldbody>
      <equality>{welds}</equality>
    </mujoco>"""
