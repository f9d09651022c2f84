"""Users' names in Matplotlib's pictures: as plain text, in any script that a font can draw."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from matplotlib import rc_context
from matplotlib.font_manager import fontManager

logger = logging.getLogger(__name__)

# For the Chinese, Japanese and Korean letters that Matplotlib's own font lacks.
_FALLBACKS = (
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "Source Han Sans",
    "WenQuanYi Zen Hei",
    "Droid Sans Fallback",
    "Arial Unicode MS",
    "Microsoft YaHei",
)


@contextmanager
def lettering() -> Iterator[None]:
    """Draw and save figures within this. Letters that no font has give one notice in all."""
    installed = {font.name for font in fontManager.ttflist}
    families = ["DejaVu Sans", *(name for name in _FALLBACKS if name in installed)]
    with (
        rc_context(
            {
                "font.family": families,
                "text.parse_math": False,
                "text.usetex": False,
                "savefig.bbox": "standard",
            }
        ),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.filterwarnings("always", "Glyph ")
        warnings.filterwarnings("ignore", "Matplotlib currently does not support")
        yield
    others = [warning for warning in caught if not str(warning.message).startswith("Glyph ")]
    for other in others:
        warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)
    if len(others) < len(caught):
        logger.warning(
            "some letters of a name are drawn as boxes, because no font has them. For Chinese, "
            "Japanese or Korean, install fonts-noto-cjk and delete ~/.cache/matplotlib"
        )
