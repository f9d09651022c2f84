"""Rows of plain numbers, as programs print them and people type them."""

import io
import re
import unicodedata

import numpy as np

from deform_estimator.core.arrays import Floats

_COMMA = "\x01"  # stands for a comma within a number, while those between numbers are removed
_NUMBER = rf"[+-]?(?:\.?\d[\d.{_COMMA}]*(?:e[+-]?\d+)?|nan|inf)"
_FIRST_ROW = re.compile(rf"(?mi)^[ \t,;|]*({_NUMBER}[ \t,;|]+){{2}}{_NUMBER}(?![\w-]).*")
_REMARK = r"(?i)(?<=\d)[ \t]+(?!nan\b|inf\b)[^\W\d].*"  # words after the numbers
_DECORATION = str.maketrans(dict.fromkeys("\"'[]()", " ") | {"\u2212": "-"})
_SEPARATORS = str.maketrans(dict.fromkeys(",;|", " ") | {_COMMA: "."})


def number_rows(text: str) -> Floats:
    """Return the rows (r, c) of three numbers or more that follow any heading.

    Quotes, brackets, blank lines and comments are passed over. A ValueError names a bad line.
    """
    text = re.sub(r"(#|//|```).*", "", unicodedata.normalize("NFKC", text))
    text = re.sub(r'"([+-]?[\d.]+),([\d.eE+-]+)"', rf"\1{_COMMA}\2", text)
    text = re.sub(r"\(([\d.]+)\)", r"-\1", text)  # as a spreadsheet may write a negative number
    text = text.translate(_DECORATION)
    if (first := _FIRST_ROW.search(text)) is None:
        return np.empty((0, 3))
    body, above = text[first.start() :], text.count("\n", 0, first.start())
    # A comma is within a number where something else already separates three of them.
    if len(re.findall(r"(?<=[^\s,;|])[\s;|]+(?=[^\s,;|])", first[0])) >= 2:
        body = re.sub(r",(?<=\d,)(?=\d)", _COMMA, body)
    if _COMMA in body and "." in body:
        line = 1 + above + body.count("\n", 0, body.index(_COMMA))
        raise ValueError(f"a comma in line {line} may mark decimals or thousands")
    body = body.translate(_SEPARATORS)
    if re.search(_REMARK, first[0].translate(_SEPARATORS)):
        body = re.sub(_REMARK, "", body)
    try:
        return np.loadtxt(io.StringIO(body), ndmin=2)
    except ValueError:
        width = len(body.partition("\n")[0].split())
        row = re.compile(rf"(?i)\s*({_NUMBER}(\s+|$)){{{width}}}")
        lines = enumerate(body.split("\n"), 1 + above)
        bad = (f"line {n}" for n, line in lines if line.strip() and not row.fullmatch(line))
        raise ValueError(f"{next(bad, 'a line')} is not a row of {width} numbers") from None
