"""Rows of plain numbers, as programs print them and people type them."""

import io
import re

import numpy as np

from deform_estimator.core.arrays import Floats

_NUMBER = r"[+-]?(?:\.?\d[\d.]*(?:e[+-]?\d+)?|nan|inf)"
_BETWEEN = r"[ \t,;|]+"
_DECORATION = str.maketrans(dict.fromkeys("\"'[]()\xa0", " ") | {"\u2212": "-"})
_SEPARATORS = str.maketrans(dict.fromkeys(",;|", " "))


def number_rows(text: str) -> Floats:
    """Return the rows (r, c) of three numbers or more that follow any heading.

    Quotes, brackets, blank lines and comments are passed over. A ValueError names a bad line.
    """
    text = re.sub(r'"([+-]?\d+),(\d+)"', r"\1.\2", text) if '"' in text else text
    text = text.translate(_DECORATION)
    first = re.search(rf"(?mi)^[ \t,;|]*({_NUMBER}{_BETWEEN}){{2}}{_NUMBER}(?![\w-]).*", text)
    if first is None:
        return np.empty((0, 3))
    body = re.sub(r"(#|//).*", "", text[first.start() :])
    # Commas mark decimals where something else already separates three numbers.
    if "." not in body and len(re.findall(r"(?<=[^\s,;|])[\s;|]+(?=[^\s,;|])", first[0])) >= 2:
        body = body.replace(",", ".")
    body = body.translate(_SEPARATORS)
    try:
        return np.loadtxt(io.StringIO(body), ndmin=2)
    except ValueError:
        width = len(body.partition("\n")[0].split())
        row = re.compile(rf"(?i)\s*({_NUMBER}(\s+|$)){{{width}}}")
        lines = enumerate(body.split("\n"), 1 + text.count("\n", 0, first.start()))
        bad = (f"line {n}" for n, line in lines if line.strip() and not row.fullmatch(line))
        raise ValueError(f"{next(bad, 'a line')} is not a row of {width} numbers") from None
