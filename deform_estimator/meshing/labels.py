"""Label volumes, such as a segmented CT scan, and the surfaces of their labels."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import nrrd
import numpy as np
import scipy  # which loads ndimage only when it is used
from skimage import measure

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.core.mesh import Surface, vertex_normals
from deform_estimator.errors import ShapeError
from deform_estimator.meshing.formats.reading import parsing
from deform_estimator.meshing.limits import MAX_VOXELS, check_count
from deform_estimator.meshing.solid import area_of, enclosed_volume

LABEL_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr")

Label = int | str  # a voxel's value, or a segment's name

_CROP = "Crop or resample the volume."
_MOST_SURFACE_VOXELS = 1_500_000
_BLUR_VOXELS = 0.8
_MARGIN = 0.1  # of an organ's size: how far around it other labels are looked at
_ANATOMY = {
    "right-anterior-superior": "RAS",
    "left-anterior-superior": "LAS",
    "left-posterior-superior": "LPS",
}


@dataclass(frozen=True)
class Segment:
    """A named label of 3D Slicer. Segments that overlap lie in different layers."""

    name: str
    layer: int
    value: int


@dataclass(frozen=True, eq=False)
class LabelVolume:
    """Layers of labels (l, i, j, k), and the affine (4, 4) from indices to world coordinates.

    `space` is "RAS", "LAS" or "LPS", if the file says how its world lies in the patient.
    """

    layers: Ints
    world_from_voxel: Floats
    space: str | None = None
    segments: tuple[Segment, ...] = ()

    @property
    def spacing(self) -> Floats:
        """The sides (3,) of a voxel."""
        sides: Floats = np.linalg.norm(self.world_from_voxel[:3, :3], axis=0)
        return sides

    def cropped(self, labels: Sequence[Label], margin: float = 0.0) -> tuple[Bools, Ints]:
        """Return the mask of `labels` within its bounds, and the index (3,) of its first corner."""
        mask = np.zeros_like(self.layers[0], dtype=bool)
        for label in labels:
            mask |= self._mask(label)
        plan = np.asarray(mask.any(axis=2))
        lines = plan.any(axis=1), plan.any(axis=0), mask.any(axis=(0, 1))
        first, last = np.array([np.flatnonzero(line)[[0, -1]] for line in lines]).T
        around = np.ceil(margin * (last - first)).astype(int)
        corner = np.maximum(first - around, 0)
        return mask[tuple(map(slice, corner, last + around + 1))].copy(), corner

    def chosen(self, labels: Sequence[Label]) -> Sequence[Label]:
        """Return `labels`, or if there are none, the volume's only label."""
        if not labels and len(labels := self.present()) != 1:
            raise ShapeError(f"say which `label` is meant (with init, --label). {self.listing()}")
        return labels

    def present(self) -> list[Label]:
        """Return the segments' names, or else the values that occur, without the background."""
        names: list[Label] = [segment.name for segment in self.segments]
        return names or [int(value) for value in np.unique(self.layers[self.layers != 0])]

    def listing(self) -> str:
        """Name the labels that occur."""
        if self.segments:
            named = (f"{segment.name!r} (label {segment.value})" for segment in self.segments)
            return f"Its segments are: {', '.join(named)}."
        if len(present := self.present()) > 255:
            return f"It has {len(present):,} values, so it is an image: segment it first."
        return f"Its labels are: {', '.join(map(str, present)) or 'none'}."

    def world(self, indices: Floats | Ints) -> Floats:
        """Return the world coordinates (n, 3) of voxel indices (n, 3)."""
        return indices @ self.world_from_voxel[:3, :3].T + self.world_from_voxel[:3, 3]

    def points(self, labels: Sequence[Label]) -> Floats:
        """Return the centres (n, 3) of the voxels that hold any of `labels`."""
        mask, corner = self.cropped(labels)
        return self.world(np.argwhere(mask) + corner)

    def _mask(self, label: Label) -> Bools:
        if isinstance(label, str):
            places = [(s.layer, s.value) for s in self.segments if s.name.lower() == label.lower()]
        else:
            places = [(layer, label) for layer in range(len(self.layers))]
        masks = [mask for layer, value in places if (mask := self.layers[layer] == value).any()]
        if not masks:
            raise ShapeError(f"the volume has no label {label!r}, or it is empty. {self.listing()}")
        if len(masks) > 1 and not isinstance(label, str):
            raise ShapeError(f"label {label} is in several layers; give a name. {self.listing()}")
        union: Bools = masks[0] if len(masks) == 1 else np.any(masks, axis=0)
        return union


def read_labels(path: Path) -> LabelVolume:
    """Read a NIfTI or NRRD file."""
    read = _read_nrrd if path.suffix.lower() in (".nrrd", ".nhdr") else _read_nifti
    with parsing("label volume", "Open it in 3D Slicer, and save it as .seg.nrrd."):
        volume = read(path)
    affine = volume.world_from_voxel
    if not np.isfinite(affine).all() or np.linalg.det(affine) == 0:
        raise ShapeError("its header gives no size for the voxels.")
    return volume


def _read_nifti(path: Path) -> LabelVolume:
    import nibabel  # Slow to import, and few shapes need it.

    image: Any = nibabel.load(path)
    check_count(math.prod(map(int, image.shape)), MAX_VOXELS, "voxels", _CROP)
    placed = image.header["sform_code"] or image.header["qform_code"]
    return LabelVolume(_layers(np.asarray(image.dataobj)), image.affine, "RAS" if placed else None)


def _read_nrrd(path: Path) -> LabelVolume:
    header = nrrd.read_header(str(path))
    detached = header.get("data file", header.get("datafile"))
    if detached and not (path.parent / detached).is_file():
        raise ShapeError(f"its voxels are in {path.parent / detached}, which is missing.")
    check_count(math.prod(map(int, header["sizes"])), MAX_VOXELS, "voxels", _CROP)
    steps = header.get("space directions", np.diag(header.get("spacings", np.zeros(3))))
    spatial = np.isfinite(steps).all(axis=1)
    voxels = nrrd.read(str(path))[0]
    if voxels.ndim == 4 and spatial.sum() == 3:
        voxels = np.moveaxis(voxels, int(spatial.argmin()), -1)
    layers, affine = _layers(voxels), np.eye(4)
    affine[:3, :3], affine[:3, 3] = steps[spatial].T, header.get("space origin", 0)
    # Before Slicer 4.11, each segment was a layer of its own, with the value 1.
    segments = tuple(
        Segment(
            name,
            int(header.get(f"Segment{number}_Layer", number if len(layers) > 1 else 0)),
            int(header.get(f"Segment{number}_LabelValue", 1)),
        )
        for number, name in sorted(_segment_names(path).items())
    )
    if any(segment.layer >= len(layers) for segment in segments):
        raise ShapeError("it is damaged: a segment lies in a layer that does not exist.")
    space = header.get("space", "").lower().removesuffix("-time")
    space = space.upper() if space.upper() in _ANATOMY.values() else _ANATOMY.get(space)
    return LabelVolume(layers, affine, space, segments)


def _segment_names(path: Path) -> dict[int, str]:
    """pynrrd drops every letter that is not ASCII, so names are read from the header's text."""
    with path.open(encoding="utf-8", errors="replace") as file:
        header = "".join(takewhile(str.strip, file))
    found = re.findall(r"(?m)^Segment(\d+)_Name:=(.*)$", header)
    return {int(number): name.strip() for number, name in found}


def _layers(voxels: Any) -> Ints:
    """Return voxels (i, j, k) or (i, j, k, layers) as whole numbers (layers, i, j, k)."""
    if voxels.ndim < 3:
        raise ShapeError(f"its size is {voxels.shape}; export a three-dimensional label map.")
    if voxels.dtype.kind == "f":
        voxels = np.rint(np.nan_to_num(voxels))
    layers: Ints = np.moveaxis(voxels.reshape(*voxels.shape[:3], -1), -1, 0)
    return layers


def organ_surface(volume: LabelVolume, labels: Sequence[Label]) -> tuple[Surface, list[str]]:
    """Return the boundary of `labels` and of the labels within them, and notices about it."""
    mask, corner = volume.cropped(labels, _MARGIN)
    notices = _cuts(volume, mask, corner)
    if volume.space:
        sides = {"R": "right", "L": "left", "A": "front", "P": "back"}
        x, y = (sides[letter] for letter in volume.space[:2])
        notices.append(
            f"coordinates are {volume.space}, as in the file: x to the patient's {x}, "
            f"y to the {y}, z to the head. Give regions, scans and targets in the same."
        )
    strides = _strides(mask, volume.spacing)
    coarse = tuple(slice(None, None, stride) for stride in strides)
    blocks = np.ix_(
        *(np.arange(size) // stride for size, stride in zip(mask.shape, strides, strict=True))
    )
    for layer in volume.layers[:, *map(slice, corner, corner + mask.shape)]:
        others = np.where(mask[coarse], 0, layer[coarse]).astype(np.int32)
        if others.any():
            embedded = _embedded(mask[coarse], others, strides * volume.spacing)
            grown = scipy.ndimage.maximum_filter(embedded, 2 * np.minimum(strides, 2) - 1)
            mask |= grown[blocks] & (layer != 0)
    return _smooth_boundary(volume, labels, mask, corner), notices


def label_surface(volume: LabelVolume, labels: Sequence[Label]) -> Surface:
    """Return the boundary of `labels` alone, in world coordinates."""
    return _smooth_boundary(volume, labels, *volume.cropped(labels))


def _embedded(organ: Bools, others: Ints, spacing: Floats) -> Bools:
    """Return the voxels of other labels that would leave a tunnel or a pit in the organ.

    They are those that the organ surrounds in some slice, as it does a vessel, and the pieces
    that have most of their boundary against it, as a tumour at its surface has.
    """
    embedded = np.zeros(organ.shape, dtype=bool)
    for axis in range(3):
        embedded |= _enclosed(organ, axis)
    pieces = measure.label(others, connectivity=1)
    faces, shared = np.zeros((2, pieces.max() + 1))
    padded = np.pad(np.where(organ, -1, pieces), 1)
    for axis in range(3):
        sides = np.moveaxis(padded, axis, 0)
        differ = sides[1:] != sides[:-1]
        one, other = sides[1:][differ], sides[:-1][differ]
        own, beyond = np.append(one, other), np.append(other, one)
        faces += np.bincount(own[own > 0], minlength=len(faces)) / spacing[axis]
        shared += np.bincount(own[(own > 0) & (beyond < 0)], minlength=len(faces)) / spacing[axis]
    boxes = scipy.ndimage.find_objects(pieces)
    for number in np.flatnonzero(shared > faces / 2):
        box = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in boxes[number - 1])
        piece = pieces[box] == number
        # A tumour's cap is taken, but not the length of vessel that runs on outside.
        thickness = 2 * scipy.ndimage.distance_transform_edt(piece, spacing).max()
        embedded[box] |= piece & (
            scipy.ndimage.distance_transform_edt(~organ[box], spacing) <= thickness
        )
    embedded[others == 0] = False
    return embedded


def _enclosed(mask: Bools, across: int | None = None) -> Bools:
    """Return the voxels with no way out: in space, or within their slice `across` an axis."""
    neighbours = scipy.ndimage.generate_binary_structure(3, 1)
    if across is not None:
        np.moveaxis(neighbours, across, 0)[[0, 2]] = False
    voids = scipy.ndimage.label(np.pad(~mask, 1, constant_values=True), neighbours)[0]
    outside = np.zeros(voids.max() + 1, dtype=bool)
    outside[0] = outside[voids[:, 0, 0]] = outside[voids[0, :, 0]] = outside[voids[0, 0]] = True
    enclosed: Bools = ~outside[voids[1:-1, 1:-1, 1:-1]]
    return enclosed


def _strides(mask: Bools, spacing: Floats) -> Ints:
    """Return the sides (3,) of the nearly cubic blocks of voxels that a large mask is taken in."""
    strides = np.ones(3, dtype=np.int64)
    while mask.size > _MOST_SURFACE_VOXELS * strides.prod():
        strides[(strides * spacing).argmin()] += 1
    return strides


def _smooth_boundary(
    volume: LabelVolume, labels: Sequence[Label], mask: Bools, corner: Ints
) -> Surface:
    """Return the surface of a mask with its cavities filled, free of the voxels' steps."""
    spacing, strides = volume.spacing, _strides(mask, volume.spacing)
    filled = mask | _enclosed(mask)
    shares = measure.block_reduce(
        filled, tuple(strides), np.mean, func_kwargs={"dtype": np.float32}
    )
    field = np.pad(shares, 4)
    # Thick slices leave terraces, which a blur of equal width in every direction removes.
    blur = _BLUR_VOXELS * np.minimum((strides * spacing).max() / (strides * spacing), 2.5)
    once = scipy.ndimage.gaussian_filter(field, blur, mode="constant")
    # A blur shrinks whatever is convex. Taking away a second blur's change undoes that.
    field = 2 * once - scipy.ndimage.gaussian_filter(once, blur, mode="constant")
    if field.max() <= 0.5:
        raise ShapeError(f"label {labels[0]!r} is too small or thin to mesh: {mask.sum()} voxels.")
    indices, triangles, _, _ = measure.marching_cubes(field, 0.4999, gradient_direction="ascent")
    vertices = volume.world((indices.astype(float) - 4) * strides + (strides - 1) / 2 + corner)
    mirrored = np.linalg.det(volume.world_from_voxel) < 0
    surface = Surface(vertices, triangles[:, :: -1 if mirrored else 1].astype(np.int64))
    # Flat triangles still cut it short, so it is grown to the voxels' volume, by a part of a voxel.
    voxels = np.count_nonzero(filled) * abs(np.linalg.det(volume.world_from_voxel))
    growth = min((voxels - enclosed_volume(surface)) / area_of(surface), spacing.min() / 4)
    return Surface(
        vertices + growth * vertex_normals(vertices, surface.triangles), surface.triangles
    )


def _cuts(volume: LabelVolume, mask: Bools, corner: Ints) -> list[str]:
    """Say where the label touches a face of the volume."""
    voxels = np.argwhere(mask) + corner
    notices = []
    for axis in range(3):
        across = int(np.abs(volume.world_from_voxel[:3, axis]).argmax())
        for end in {0, volume.layers.shape[axis + 1] - 1}:
            if len(cut := voxels[voxels[:, axis] == end]):
                level = volume.world(cut)[:, across].mean()
                notices.append(
                    f"the label is cut off by the edge of the volume at {'xyz'[across]} = "
                    f"{level:.5g} ({len(cut):,} voxels); the mesh has a flat face there."
                )
    return notices
