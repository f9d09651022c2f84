"""Cutting one object from its table and its neighbours."""

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist
from skimage.segmentation import watershed

from deform_estimator.capturing.view import DepthImage, View, blurred, filled
from deform_estimator.core.arrays import Bools, Floats, Ints, Pixels
from deform_estimator.core.loading import Support
from deform_estimator.core.mesh import normalised
from deform_estimator.errors import CaptureError
from deform_estimator.geometry.sampling import axes_across
from deform_estimator.meshing.bodies import linked_nodes

# These lengths are fractions of the distance from the camera.
_AROUND = 0.3  # the reach of the table that counts
_FLATNESS = 0.006  # how far from a trial plane its readings may lie
_LEAST_NOISE = 0.0007
_STEP = 0.06  # between neighbouring pixels: one thing seldom hides itself by more
_JUMP = 0.15  # and never by this
_PEEPING = 0.025  # the mean step along a border that tells which side is in front
_SHADOW = 0.04  # the widest gap in the readings within one thing
_RIM = 0.007  # by which a depth camera may draw a thing too wide
_CREASE_WIDTH = 0.004
_CLOSE = 0.015  # a reading this near to the object's may be its own

_LEAST_TABLE = 0.06  # of the image
_LEAST_PIXELS = 150
_LEAST_MEASURED = 0.5  # of the silhouette
_CREASE = 0.7  # the change of slope across a valley between two things
_OTHER_COLOUR = 18.0  # in CIELAB, with lightness counted at a third since shading changes it
_FOOT = 0.3  # of a thing's height: if it is seen this far down, it stands on the table
_PART = 0.12  # of a thing's area: a smaller neighbour is a part of it, such as a foot
_LIMB = 0.4  # the same for a neighbour of its own colour
_PATCHES = 250


def cut_out(image: DepthImage, near: Floats | None = None, like: View | None = None) -> View:
    """Return the view of the thing in the image's mask, at the pixel `near` (2,), or most `like`
    that of another view. With none of them, it must be alone on its table.
    """
    if image.sound.sum() < _LEAST_PIXELS:
        raise CaptureError(
            "there is too little depth: the depth image is all but empty. Check its unit, and "
            "that the object is within the camera's range"
        )
    if image.mask is not None:
        return _masked(image, image.mask)
    clicked = None if near is None else _clicked(image, near)
    if clicked:
        around = image.points[clicked]
    else:
        around = like.readings.points.mean(axis=0) if like else _middle(image, image.sound)
    table, noise = _table(image, image.sound, around)
    standing = _above(image, table, noise)
    if clicked and not standing[clicked]:
        raise CaptureError(
            f"the pixel {clicked[1]} {clicked[0]} is on the table, or less than "
            f"{3e3 * noise:.1f} mm above it. Click on the object; for a thinner one, give a mask"
        )
    if like is not None:  # The camera keeps it in sight, and the room behind is slow to search.
        standing = standing & (image.depth < 1.5 * around[2] + like.size)
    blobs = _blobs(image, standing)
    if clicked:
        things = _things(image, blobs == blobs[clicked], table, noise)
        own = (things == things[clicked]) & standing
    else:
        own = _chosen(image, blobs, table, noise, like) & standing
    return _checked(_by_colour(image, own, table, noise))


def innermost(pixels: Bools) -> Floats:
    """Return the pixel (u, v) that lies deepest within `pixels` (h, w)."""
    place = np.unravel_index(ndimage.distance_transform_cdt(pixels).argmax(), pixels.shape)
    return np.array(place[::-1], float)


def _masked(image: DepthImage, mask: Bools) -> View:
    """A segmenter's mask spills onto what lies behind, so only its largest blob is believed."""
    if not mask.any():
        raise CaptureError("the mask is empty: it must be white or non-zero on the object")
    if not (inside := mask & image.sound).any():
        raise CaptureError("there is too little depth: none under the mask")
    table, noise = _table(image, image.sound & ~mask, _middle(image, inside))
    standing = inside & _above(image, table, noise)
    if standing.sum() < inside.sum() / 2:  # it is too thin for depth to tell from its table
        standing = inside
    blobs = _blobs(image, standing)
    own = standing & (blobs == np.bincount(blobs[standing]).argmax())
    silhouette = ndimage.binary_propagation(own, mask=own | (mask & ~image.sound))
    return _checked(View(image, silhouette, own, table, noise))


def _clicked(image: DepthImage, near: Floats) -> tuple[int, int]:
    """Return the row and column of the reading at the pixel `near`."""
    height, width = image.depth.shape
    if not (0 <= near[0] < width and 0 <= near[1] < height):
        raise CaptureError(f"the pixel {near[0]:g} {near[1]:g} is outside the image")
    rows, columns = np.nonzero(image.sound)
    gaps = np.hypot(columns - near[0], rows - near[1])
    if gaps.min() > 0.01 * width:
        raise CaptureError(
            f"there is too little depth: none at the pixel {near[0]:g} {near[1]:g}. The object "
            "may be too near, black, shiny or clear"
        )
    return int(rows[gaps.argmin()]), int(columns[gaps.argmin()])


def _middle(image: DepthImage, pixels: Bools) -> Floats:
    return np.asarray(np.median(image.points[::2, ::2][pixels[::2, ::2]], axis=0))


def _table(image: DepthImage, pixels: Bools, around: Floats) -> tuple[Support | None, float]:
    """Return the plane that carries what is `around` (3,), and the noise of its readings.

    It has many readings nearby and few beneath it. A floor is likelier than a wall.
    """
    distance, random = float(around[2]), np.random.default_rng(0)
    none = None, 2 * _LEAST_NOISE * distance
    if pixels.mean() < _LEAST_TABLE:
        return none
    places = random.choice(np.argwhere(pixels), 20_000)
    points = image.points[tuple(places.T)].astype(float)
    weights = np.exp(-(((points - around) / (_AROUND * distance)) ** 2).sum(axis=1) / 2)
    weights = weights * points[:, 2] ** 3 + 1e-30  # a far pixel covers more of a plane
    chosen = random.choice(len(points), 2000, p=weights / weights.sum())
    nearby, reach = points[chosen], len(pixels) // 8
    # A trial plane's corners are close in the image, or clutter would spoil most of them.
    corners = places[chosen[:600]] + random.integers(-reach, reach + 1, (2, 600, 2))
    a, (b, c) = (
        nearby[:600],
        image.points[tuple(corners.clip(0, np.array(pixels.shape) - 1).T)].swapaxes(0, 1),
    )
    ups = np.nan_to_num(normalised(np.cross(b - a, c - a)))
    ups *= -np.sign((ups * a).sum(axis=1, keepdims=True))
    levels = (ups * a).sum(axis=1, keepdims=True)
    shares = (np.abs(ups @ points[:1000].T - levels) < _FLATNESS * points[:1000, 2]).mean(axis=1)
    wide = np.flatnonzero((shares * pixels.mean() > _LEAST_TABLE) & ups.any(axis=1))
    if not len(wide):
        return none
    heights = (ups[wide] @ nearby.T - levels[wide]) / (_FLATNESS * distance)
    scores = (np.abs(heights) < 1).sum(axis=1) - 2 * (heights < -2).sum(axis=1)
    best = wide[(scores * (1.5 - ups[wide, 1])).argmax()]
    up, centre, noise = ups[best], a[best], _FLATNESS * distance / 2.5
    for _ in range(3):
        own = nearby[np.abs((nearby - centre) @ up) < 2.5 * noise]
        if len(own) < 50:
            return none
        centre = own.mean(axis=0)
        variances, axes = np.linalg.eigh(np.cov(own.T))
        up = -np.sign(axes[:, 0] @ centre) * axes[:, 0]
        noise = max(1.1 * abs(variances[0]) ** 0.5, _LEAST_NOISE * distance)
    return Support(up, float(up @ centre)), noise


def _above(image: DepthImage, table: Support | None, noise: float) -> Bools:
    if table is None:
        return image.sound
    return np.asarray(image.sound & (image.points @ table.up - table.height > 3 * noise))


def _bridged(image: DepthImage, pixels: Bools) -> Bools:
    """Return `pixels`, with the narrow gaps between them that have no reading."""
    gap = np.ones((1 + 2 * round(_SHADOW * image.camera.focal / 2),) * 2, np.uint8)
    closed = cv2.morphologyEx(pixels.astype(np.uint8), cv2.MORPH_CLOSE, gap) > 0
    return np.asarray(pixels | (closed & ~image.sound))


def _blobs(image: DepthImage, pixels: Bools) -> Ints:
    """Number (h, w) from 1 the sets of `pixels`, and gaps between them, that no jump parts."""
    bridged = _bridged(image, pixels)
    depth = np.where(bridged, filled(image.depth, pixels), np.nan)
    index = np.cumsum(bridged).reshape(pixels.shape) * bridged
    links = []
    for one, other in _NEIGHBOURS:
        joined = np.abs(depth[one] - depth[other]) < _JUMP * depth[one]
        links.append(np.column_stack([index[one][joined], index[other][joined]]))
    return np.asarray(linked_nodes(np.vstack(links), index.max() + 1)[index])


_NEIGHBOURS = ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1]))


def _things(image: DepthImage, blob: Bools, table: Support | None, noise: float) -> Ints:
    """Number (h, w) the things that touch within a `blob`, from 1.

    Two things meet in a valley where the colour changes, and each stands on the table by itself.
    Either sign alone is common within one thing: a neck, or a patch of paint.
    """
    things = blob.astype(np.int64)
    (box,) = ndimage.find_objects(things)
    own, lab = blob[box], _lab(image.colour[box])
    if table is None or min(own.shape) < 8:
        return things
    depth = filled(image.depth[box], own & image.sound[box])
    seams = _seams(lab, depth, own, image.camera.focal)
    step = max(round((own.sum() / _PATCHES) ** 0.5), 3)
    seeds = np.zeros(own.shape, int)
    seeds[::step, ::step] = own[::step, ::step] & (seams[::step, ::step] < 0.5)
    seeds[seeds > 0] = 1 + np.arange(seeds.sum())
    patches = watershed(seams, seeds, mask=own, compactness=0.01 / step)
    count = seeds.max() + 1
    borders, strengths, behind = np.zeros((3, count, count))
    for one, other in (*_NEIGHBOURS, *(pair[::-1] for pair in _NEIGHBOURS)):
        meet = (patches[one] != patches[other]) & (patches[one] * patches[other] > 0)
        pairs = patches[one][meet], patches[other][meet]
        np.add.at(borders, pairs, 1)
        np.add.at(strengths, pairs, np.maximum(seams[one], seams[other])[meet])
        np.add.at(behind, pairs, np.log(depth[one] / depth[other])[meet])
    heights = np.where(image.sound, image.points @ table.up - table.height - 3 * noise, np.nan)
    heights[:2] = heights[-2:] = heights[:, :2] = heights[:, -2:] = 0  # it may stand out of view
    lows, highs = np.full(count, np.inf), np.zeros(count)
    np.fmin.at(lows, patches, heights[box])
    np.fmax.at(highs, patches, heights[box])
    areas, *sums = (
        np.bincount(patches.ravel(), values.ravel(), count)
        for values in (own, *lab.transpose(2, 0, 1))
    )
    colours, names = np.column_stack(sums), np.arange(count)
    read, moments = image.sound[box], np.zeros((count, 3, 3))
    plan = np.insert(image.points[box][read] @ axes_across(table.up).T, 2, 1, axis=1)
    np.add.at(moments, patches[read], plan[:, :, None] * plan[:, None])

    def join(kept: int, gone: int) -> None:
        names[names == gone] = kept
        lows[kept], highs[kept] = lows[[kept, gone]].min(), highs[[kept, gone]].max()
        pairwise = borders, strengths, behind
        for array in (areas, colours, moments, *pairwise, *(each.T for each in pairwise)):
            array[kept] += array[gone]
            array[gone] = 0
        borders[kept, kept] = 0

    while borders.any():
        means = np.where(borders > 0, strengths / np.maximum(borders, 1), np.inf)
        if means.min() < 0.5:
            join(*divmod(int(means.argmin()), count))
            continue
        # What peeps out from behind a thing of another colour may have a foot that is hidden.
        shades = colours / np.maximum(areas, 1)[:, None]
        unlike = cdist(shades, shades) > _OTHER_COLOUR
        hidden = (behind > _PEEPING * borders) & unlike
        parts = (lows > _FOOT * highs)[:, None] | (areas[:, None] < _PART * areas)
        if not (borders * ~hidden * parts).any():
            parts = ~unlike & (_share_ground(moments) | (areas[:, None] < _LIMB * areas))
        leans = borders * ~hidden * parts
        if not leans.any():
            break
        part = int(np.where(leans.any(axis=1), areas, np.inf).argmin())
        join(int(leans[part].argmax()), part)
    things[box] = (names[patches] + 1) * own
    return things


def _share_ground(moments: Floats) -> Bools:
    """Say which (n, n) pairs of pieces lie over or around each other, as a head and its body do.

    `moments` (n, 3, 3) sum the products of each reading's place (x, y, 1) on the table. Two things
    side by side have their centres about twice as far apart as their deviations along that line.
    """
    means = moments / np.maximum(moments[:, 2:, 2:], 1)
    centres = means[:, :2, 2]
    spreads = means[:, :2, :2] - centres[:, :, None] * centres[:, None]
    lines = centres[:, None] - centres
    reaches = np.sqrt(np.einsum("abi,aij,abj->ab", lines, spreads, lines).clip(0))
    return np.asarray((lines**2).sum(axis=2) < reaches + reaches.T)


def _seams(lab: Floats, depth: Floats, own: Bools, focal: float) -> Floats:
    """Rate (h, w) from 0 to 1 how much each pixel lies both in a valley and between colours."""
    sigma = max(_CREASE_WIDTH * focal, 1.0)
    widths = (focal * np.log(depth)).astype(np.float32)  # depth, in pixels
    xx, yy, xy = (
        ndimage.gaussian_filter(widths, sigma, order) for order in ((0, 2), (2, 0), (1, 1))
    )
    step = sigma * (2 * np.pi) ** 0.5  # a blurred step's height over its slope
    valleys = step * (np.hypot((xx - yy) / 2, xy) - (xx + yy) / 2)
    valleys = ndimage.maximum_filter(valleys, 2 * round(sigma) + 1)
    smooth = blurred(lab, own, sigma)
    changes = step * np.sqrt(np.square(np.gradient(smooth, axis=(0, 1))).sum(axis=(0, 3)))
    steps = ndimage.morphological_gradient(widths, 3) > _STEP * focal
    return np.where(steps, 1, np.minimum(valleys / _CREASE, changes / _OTHER_COLOUR).clip(0, 2) / 2)


def _lab(colour: Pixels) -> Floats:
    lab = cv2.cvtColor(colour.astype(np.float32) / 255, cv2.COLOR_BGR2Lab)
    return np.asarray(lab * [1 / 3, 1, 1])


def _chosen(
    image: DepthImage, blobs: Ints, table: Support | None, noise: float, like: View | None
) -> Bools:
    """Return the pixels of the only thing on the table, or of the one most `like` a view."""
    areas = np.bincount(blobs.ravel())
    found: list[Bools] = []
    for number in 1 + np.argsort(-areas[1:])[:8]:
        blob = blobs == number
        points = image.points[blob & image.sound]
        if areas[number] < _LEAST_PIXELS:
            break
        if table is None or (points @ table.up - table.height < _JUMP * points[:, 2]).any():
            things = _things(image, blob, table, noise)
            found += [(things == name) & image.sound for name in np.unique(things[blob])]
    found = sorted((own for own in found if own.sum() >= _LEAST_PIXELS), key=lambda own: -own.sum())
    if not found:
        raise CaptureError(
            "nothing stands on the table, or there is too little depth on it. The object may be "
            "too near, thin, black, shiny or clear"
        )
    if like is not None:
        wanted = _traits(like.image, like.measured)
        return min(found, key=lambda own: float(np.linalg.norm(_traits(image, own) - wanted)))
    # What the image's edge cuts is scenery, such as a wall or an arm, unless it is the largest by
    # far: then the rest may be crumbs beside the object.
    whole = [own for own in found if not _is_cut(own) and own.sum() > 0.03 * found[0].sum()]
    rivals = [own for own in whole if own.sum() > _PART * whole[0].sum()]
    if len(rivals) > 1:
        places = map(innermost, rivals)
        raise CaptureError(
            f"{len(rivals)} things stand on the table. Say which with --near U V, or a mask; "
            f"they are at the pixels {', '.join(f'{u:g} {v:g}' for u, v in places)}"
        )
    return (rivals or found)[0]


def _traits(image: DepthImage, own: Bools) -> Floats:
    """Return numbers (4,) that change by about 1 between views of one thing: colour and size."""
    colour = _lab(image.colour[own][None])[0].mean(axis=0)
    return np.append(colour / 5, 4 * np.log(np.linalg.norm(image.points[own].std(axis=0))))


def _by_colour(image: DepthImage, own: Bools, table: Support | None, noise: float) -> View:
    """Return the view of the readings `own`, letting colour decide where depth cannot.

    Pixels without depth, or hardly above the table, may be the object's. And a depth camera draws
    things too wide, most of all over a plain table.
    """
    focal, standing = image.camera.focal, _above(image, table, noise)
    outside, inside = (ndimage.distance_transform_cdt(side) for side in (~own, own))
    around = ~_bridged(image, own) & (outside < 0.3 * own.sum() ** 0.5)
    bins = (image.colour // 16).astype(np.intp) @ [256, 16, 1]

    shares = []
    for pixels in (own, around):
        counts = np.bincount(bins[pixels], minlength=16**3).reshape(16, 16, 16)
        shares.append(ndimage.gaussian_filter(counts / max(counts.sum(), 1), 0.6) + 1e-5)
    likely = cv2.medianBlur(np.log(shares[0] / shares[1], dtype="f4").take(bins), 3)  # log odds
    kept = own & ((inside > _RIM * focal) | (likely > -1))
    if table is not None and (bare := around & image.sound & ~standing).any():
        smeared = own & (image.points @ table.up - table.height < _STEP * image.depth)
        to_table, to_core = (
            _unlike(image, smeared, of) for of in (bare, 2 * inside > inside.max())
        )
        smeared[smeared] = to_core > np.maximum(2 * to_table, _OTHER_COLOUR / 2)
        kept &= ~ndimage.binary_propagation(~kept, mask=~kept | smeared)
    if not kept.any():
        kept = own
    close = np.abs(image.depth - filled(image.depth, kept)) < _CLOSE * image.depth
    lifted = close & _above(image, table, noise / 3)
    doubtful = (~image.sound | (lifted & ~standing)) & (outside < 0.15 * own.sum() ** 0.5)
    grown = ndimage.binary_propagation(kept, mask=kept | (doubtful & (likely > 1)))
    pieces = _blobs(image, kept)
    grown &= filled(pieces, kept) == np.bincount(pieces[kept]).argmax()
    silhouette = grown | (ndimage.binary_fill_holes(ndimage.binary_closing(grown)) & ~image.sound)
    return View(image, silhouette, silhouette & lifted, table, noise)


def _unlike(image: DepthImage, pixels: Bools, others: Bools) -> Floats:
    """Return how far (n,) the colour of each of `pixels` is from the nearest tenth of `others`."""
    if not pixels.any():
        return np.empty(0)
    some = np.random.default_rng(0).choice(image.colour[others], 100)
    own, sample = (_lab(colours[None])[0] for colours in (image.colour[pixels], some))
    return np.asarray(np.partition(cdist(own, sample), 10, axis=1)[:, 10])


def _is_cut(pixels: Bools) -> bool:
    return bool(pixels[2:-2, 2:-2].sum() < pixels.sum())


def _checked(view: View) -> View:
    if _is_cut(view.silhouette):
        raise CaptureError(
            "the object is cut by the image's edge, or touches something that is, such as a hand. "
            "Bring all of it into view, and let go of it"
        )
    share = view.measured.sum() / view.silhouette.sum()
    if share < _LEAST_MEASURED:
        raise CaptureError(
            f"there is too little depth: only {share:.0%} of the object has any. It may be too "
            "near, black, shiny or clear"
        )
    if view.measured.sum() < _LEAST_PIXELS:
        raise CaptureError(
            f"there is too little depth: the object has only {view.measured.sum()} readings, and "
            f"needs {_LEAST_PIXELS}. It may be too far, too near, black, shiny or clear"
        )
    return view
