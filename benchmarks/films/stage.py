"""Films a scene in MuJoCo, with a stereo camera's noise, as a folder that `estimate` reads."""

import json

import cv2
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.films.scenes import gripper_at
from deform_estimator.core.mesh import normalised
from deform_estimator.geometry.raster import rasterise
from deform_estimator.optics.camera import Camera

WIDTH, HEIGHT, FIELD_OF_VIEW = 640, 480, 42.5
FOCAL = HEIGHT / 2 / np.tan(np.radians(FIELD_OF_VIEW / 2))
BASELINE, RIPPLE, SPECKLE = 0.05, 0.06, 0.02  # metres, and pixels of disparity
_STEP = 1e-3
_HARD = 'solref="0.002 1" solimp=".99 .999 .0005"'
_UNTOUCHABLE = 'contype="0" conaffinity="0"'


def film(scene, folder):
    """Write colour/, depth/, camera.yaml, grippers.npy and at last truth.npz.

    All are in the camera's frame. Further things have truth1.npz and so on.
    """
    for name in ("colour", "depth"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng([scene.seed, 3])
    forward = normalised(scene.target - scene.eye)
    right = normalised(np.cross(forward, [0, 0, 1]))
    axes = np.array([right, np.cross(forward, right), forward])
    model = mujoco.MjModel.from_xml_string(_world(scene, axes), _textures(scene, random))
    data, options = mujoco.MjData(model), mujoco.MjvOption()
    options.flags[mujoco.mjtVisFlag.mjVIS_FLEXEDGE] = 0
    fingers = [model.geom(f"{g}{side}").id for g in range(len(scene.grippers)) for side in "+-"]
    camera, lasting, grippers = _camera(FOCAL), _ripples(random, 16), []
    truths, splits = [[] for _ in scene.things], model.flex_vertadr[1:]
    with mujoco.Renderer(model, HEIGHT, WIDTH) as renderer:
        for index in range(int(scene.seconds * scene.rate)):
            while data.time < index / scene.rate + 1e-9:
                _move(scene, model, data)
                mujoco.mj_step(model, data, 4)
            if data.warning.number.any():  # MuJoCo has diverged, so the film ends here
                break
            renderer.disable_depth_rendering()
            renderer.update_scene(data, "eye", options)
            colour = cv2.GaussianBlur(renderer.render()[..., ::-1], (0, 0), 0.7)
            colour = colour + 2 * random.standard_normal(colour.shape, np.float32)
            renderer.enable_depth_rendering()
            depth = renderer.render()
            plain = [cv2.IMWRITE_PNG_COMPRESSION, 0]
            cv2.imwrite(
                str(folder / f"colour/{index}.png"), colour.clip(0, 255).astype("u1"), plain
            )
            read = _stereo(depth, scene.errors[1:], lasting, random)
            cv2.imwrite(str(folder / f"depth/{index}.png"), read, plain)
            touched = np.isin(data.contact.geom, fingers).any() or len(scene.things) > 1
            every = np.split((data.flexvert_xpos - scene.eye) @ axes.T, splits)
            for thing, vertices, truth in zip(scene.things, every, truths, strict=True):
                in_view = _in_view(camera, depth, vertices, thing.mesh.triangles)
                truth.append((vertices, in_view, touched or bool(thing.tied)))
            grippers.append([_reported(scene, axes, keys, data.time) for keys in scene.grippers])
    matrix = _camera(FOCAL * (1 + scene.errors[0])).matrix.ravel().tolist()
    (folder / "camera.yaml").write_text(json.dumps({"width": WIDTH, "height": HEIGHT, "k": matrix}))
    np.save(folder / "grippers.npy", grippers)
    for number, (thing, truth) in reversed(list(enumerate(zip(scene.things, truths, strict=True)))):
        names, mesh = ("vertices", "in_view", "touched"), thing.mesh
        columns = dict(zip(names, map(np.array, zip(*truth, strict=True)), strict=True))
        path = folder / f"truth{number or ''}.npz"
        np.savez(path, rest=mesh.vertices, tets=mesh.tets, rate=scene.rate, **columns)


def _reported(scene, axes, keys, time):
    """Return a gripper's x y z qx qy qz qw in the camera's frame, and its opening."""
    place, turn, opening = gripper_at(keys, time)
    return [*axes @ (place - scene.eye), *(Rotation.from_matrix(axes) * turn).as_quat(), opening]


def _camera(focal):
    matrix = [[focal, 0, WIDTH / 2 - 0.5], [0, focal, HEIGHT / 2 - 0.5], [0, 0, 1]]
    return Camera(WIDTH, HEIGHT, np.array(matrix))


def _in_view(camera, depth, vertices, triangles):
    """Return the share of the object's silhouette that is in the image, and not hidden."""
    pixels, shape = camera.project(vertices) / 4 + 200, (520, 560)
    drawn = rasterise(pixels, vertices[:, 2], triangles, shape)[1]
    inside = drawn[200 : 200 + HEIGHT // 4, 200 : 200 + WIDTH // 4]
    return (depth[::4, ::4] > inside - 0.003).sum() / max(np.isfinite(drawn).sum(), 1)


def _ripples(random, width):
    coarse = random.standard_normal((HEIGHT // width, WIDTH // width), np.float32)
    return cv2.resize(coarse, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)


def _stereo(depth, errors, lasting, random):
    """Return millimetres as a stereo camera reads them, with shadows to the left of edges."""
    disparity = FOCAL * BASELINE / depth
    other = np.arange(WIDTH, dtype=np.float32) - disparity
    shadow = other > np.minimum.accumulate(other[:, ::-1], axis=1)[:, ::-1] + 0.5
    disparity += RIPPLE * (lasting + _ripples(random, 8))
    disparity += SPECKLE * random.standard_normal(depth.shape, np.float32)
    scale, across, down = errors
    scale = scale + across * np.linspace(-1, 1, WIDTH) + down * np.linspace(-1, 1, HEIGHT)[:, None]
    read = 1e3 * FOCAL * BASELINE / disparity * (1 + scale)
    return np.rint(np.where(shadow | (depth > 2), 0, read)).astype("u2")


def _fingers(keys, time):
    """Return a gripper's quaternion, and the places of its two fingers and its palm."""
    place, turn, opening = gripper_at(keys, time)
    own = [[0, opening / 2 + 0.005, -0.015], [0, -opening / 2 - 0.005, -0.015], [0, 0, 0]]
    return np.roll(turn.as_quat(), 1), place + turn.apply(own)


def _move(scene, model, data):
    for number, keys in enumerate(scene.grippers):
        quaternion, places = _fingers(keys, data.time)
        data.mocap_pos[3 * number : 3 * number + 3] = places
        data.mocap_quat[3 * number : 3 * number + 3] = quaternion


def _textures(scene, random):
    files = {}
    for name, colour, contrast, cells in (
        *(
            (name, thing.colour, thing.contrast, random.integers(25, 60))
            for name, thing in zip(_names(scene), scene.things, strict=True)
        ),
        ("table", scene.table_colour, scene.table_contrast, random.integers(30, 120)),
    ):
        noise = random.normal(size=(cells, cells))
        blotches = np.tanh(1.5 * cv2.resize(noise, (512, 512), interpolation=cv2.INTER_CUBIC))
        image = (255 * (1 + contrast * blotches)[..., None] * colour[::-1]).clip(0, 255)
        files[f"{name}.png"] = cv2.imencode(".png", image.astype("u1"))[1].tobytes()
    return files


def _names(scene):
    return [f"object{number or ''}" for number in range(len(scene.things))]


def _flex(name, thing):
    mesh = thing.mesh
    texture = mesh.vertices @ [[1, 0], [0, 1], [0.6, 0.75]] / max(0.2, mesh.size) + 0.5
    points = thing.pose.apply(mesh.vertices) + np.array([0, 0, 0.0005])
    return f"""<flexcomp name="{name}" type="direct" dim="3" radius="0.0003" material="{name}"
      rgba="1 1 1 1" mass="{thing.density * mesh.volume}" element="{_text(mesh.tets)}"
      point="{_text(points)}" texcoord="{_text(texture)}">
      <elasticity young="{thing.young_modulus}" poisson="0.3" damping="0.003"/>
      <contact condim="3" friction="{thing.friction}" {_HARD}
        selfcollide="{"auto" if thing.tied else "none"}"/></flexcomp>"""


def _text(values):
    return " ".join(f"{value:.6g}" for value in np.ravel(values))


def _world(scene, axes):
    bodies, welds = "".join(map(_flex, _names(scene), scene.things)), ""
    for vertex in scene.things[0].tied:
        welds += f'<connect body1="object_{vertex}" body2="to0+" anchor="0 0 0" solref=".004 1"/>'
    for number, keys in enumerate(scene.grippers):
        quaternion, places = _fingers(keys, 0)
        for side, place in zip("+-", places, strict=False):
            name, pose = f"{number}{side}", f'pos="{_text(place)}" quat="{_text(quaternion)}"'
            welds += f'<weld body1="to{name}" body2="{name}" solref="0.003 1" solimp=".99 .999"/>'
            bodies += f"""<body name="to{name}" mocap="true" {pose}/>
              <body name="{name}" {pose}><freejoint/>
                <inertial pos="0 0 0" mass="1" diaginertia=".002 .002 .002"/>
                <geom name="{name}" type="box" size=".01 .005 .025" {_HARD} contype="0"
                  rgba=".2 .2 .22 1"/></body>"""
        bodies += f"""<body mocap="true">
            <geom type="box" size=".015 .045 .012" pos="0 0 -.052" {_UNTOUCHABLE}
              rgba=".3 .3 .35 1"/>
            <geom type="cylinder" size=".022 .12" pos="0 0 -.18" {_UNTOUCHABLE} rgba=".7 .7 .7 1"/>
          </body>"""
    for kind, halves, place, yaw, colour in scene.clutter:
        size = halves[1:] if kind == "cylinder" else halves
        bodies += f"""<geom type="{kind}" size="{_text(size)}" pos="{_text(place)}"
          euler="0 0 {yaw}" rgba="{_text(colour)} 1" contype="0" {_HARD}/>"""
    assets = "".join(
        f'<texture name="{name}" type="2d" file="{name}.png"/>'
        f'<material name="{name}" texture="{name}" specular="0"/>'
        for name in (*_names(scene), "table")
    )
    glow = _text([0.4 * scene.brightness] * 3)
    return f"""<mujoco>
      <option timestep="{_STEP}" integrator="discrete" solver="CG" tolerance="1e-7"
        iterations="60" cone="elliptic" impratio="10"/>
      <size memory="200M"/><statistic extent="1"/>
      <visual><global offwidth="{WIDTH}" offheight="{HEIGHT}"/><quality offsamples="0"/>
        <map znear=".05" zfar="3"/>
        <headlight ambient="{glow}" diffuse=".25 .25 .25" specular="0 0 0"/></visual>
      <asset>{assets}</asset>
      <worldbody>
        <light pos="{_text(scene.light)}" dir="{_text(-scene.light)}" diffuse="{glow}"
          castshadow="false"/>
        <camera name="eye" pos="{_text(scene.eye)}" xyaxes="{_text([axes[0], -axes[1]])}"
          fovy="{FIELD_OF_VIEW}"/>
        <geom type="plane" size=".9 .9 .1" material="table" friction=".4" contype="0" {_HARD}/>
        {bodies}
      </worldbody>
      <equality>{welds}</equality>
    </mujoco>"""
