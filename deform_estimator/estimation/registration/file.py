"""A saved registration, tied to one model, to its cameras' frames and to its fixed frame."""

import hashlib
from pathlib import Path

import numpy as np

from deform_estimator.core.model import Model
from deform_estimator.core.pose import Pose
from deform_estimator.errors import FileError, RegistrationError
from deform_estimator.estimation.registration.at_rest import PER_CAMERA, Registration
from deform_estimator.estimation.shape.format_1 import registration_evidence
from deform_estimator.storage.archive import damage_named, read_archive, write_archive

_KIND = "registration"


def save_registration(path: Path, model: Model, found: Registration, fixed_frame: str) -> None:
    """Write a registration."""
    poses = list(found.cameras.values())
    header = {
        "model": model.name,
        "fingerprint": _fingerprint(model),
        "frames": list(found.cameras),
        "fixed_frame": fixed_frame,
    }
    arrays = {
        "rotations": np.array([[pose.rotation for pose in pair] for pair in poses]),
        "translations": np.array([[pose.translation for pose in pair] for pair in poses]),
        "offsets": found.offsets,
        "information": found.information,
        "gradient": found.gradient,
    }
    write_archive(path, _KIND, header, arrays)


def load_registration(path: Path, model: Model, fixed_frame: str) -> Registration:
    """Return what `save_registration` wrote, if it is whole and fits `model` and `fixed_frame`."""
    header, arrays = read_archive(path, _KIND)
    if header.get("fingerprint") != _fingerprint(model):
        raise RegistrationError(
            f"{path} was made for another model ({header.get('model')!r}): its mesh or markers "
            f"differ from those of {model.name!r}. Register again."
        )
    if (made_in := header.get("fixed_frame", "")) != fixed_frame:
        made, used = (
            f"the fixed frame {name!r}" if name else "no fixed frame"
            for name in (made_in, fixed_frame)
        )
        raise RegistrationError(
            f"{path} was made with {made}, but is opened with {used}. "
            "Use the same, or register again into a new file."
        )
    frames = header.get("frames")
    if not isinstance(frames, list) or not all(isinstance(frame, str) for frame in frames):
        raise FileError(f"{path} is damaged: it lists no frames")
    unknowns = 3 * len(model.markers.all) + PER_CAMERA * len(frames)
    if "covariances" in arrays:
        with damage_named(path, _KIND):
            arrays |= registration_evidence(model, arrays["covariances"])
    shapes = {
        "rotations": (len(frames), 2, 3, 3),
        "translations": (len(frames), 2, 3),
        "information": (unknowns, unknowns),
        "gradient": (unknowns,),
        "offsets": (len(model.markers.all), 3),
    }
    for name, shape in shapes.items():
        array = arrays.get(name, np.empty(0))
        if array.shape != shape or array.dtype.kind != "f" or not np.isfinite(array).all():
            raise FileError(f"{path} is damaged: its {name} are not numbers of shape {shape}")
    cameras = {}
    for index, frame in enumerate(frames):
        pose, anchor = map(Pose, arrays["rotations"][index], arrays["translations"][index])
        if not (pose.is_rigid and anchor.is_rigid):
            raise FileError(f"{path} is damaged: the pose of {frame!r} is not rigid")
        cameras[frame] = pose, anchor
    return Registration(arrays["offsets"], cameras, arrays["information"], arrays["gradient"])


def _fingerprint(model: Model) -> str:
    """It leaves the weights out, so a registration outlives retraining."""
    digest = hashlib.sha256(repr([(m.name, m.tag) for m in model.markers.all]).encode())
    for points in (model.body.mesh.vertices, model.markers.positions):
        digest.update(np.round(points * 1e6).astype("<i8").tobytes())
    return digest.hexdigest()
