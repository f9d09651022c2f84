"""Reading options of several numbers that may be repeated, of which typer keeps only the last."""

from collections import Counter
from collections.abc import Sequence

from deform_estimator.errors import DeformError

Triple = tuple[float, float, float] | None
Vector = list[float]


def triples(arguments: Sequence[str], option: str, count: int = 3) -> list[Vector]:
    """Return the `count` numbers of each use of `option`."""
    words = _words(arguments)
    return [_numbers(words, at, count) for at, word in enumerate(words) if word == option]


def grouped(
    arguments: Sequence[str], leader: str, options: Sequence[str]
) -> list[dict[str, Vector]]:
    """Return the `options` of each `leader`: in turn if all have the same, else those after it."""
    words = _words(arguments)
    groups: list[dict[str, Vector]] = [{} for _ in range(words.count(leader))]
    given = [(word, at) for at, word in enumerate(words) if word in options]
    in_turn = set(Counter(option for option, _ in given).values()) == {len(groups)}
    for option, at in given:
        index = words[:at].count(option) if in_turn else words[:at].count(leader) - 1
        if index < 0 or option in groups[index]:
            raise DeformError(f"each {leader} goes together with its own {', '.join(options)}")
        groups[index][option] = _numbers(words, at)
    return groups


def _words(arguments: Sequence[str]) -> list[str]:
    return [word for argument in arguments for word in argument.split("=", 1)]


def _numbers(words: list[str], at: int, count: int = 3) -> Vector:
    try:
        return [float(words[at + place]) for place in range(1, count + 1)]
    except (IndexError, ValueError):
        raise DeformError(f"{words[at]} takes {'three' if count == 3 else count} numbers") from None
