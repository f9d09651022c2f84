"""Searches in a thread of their own, so that they hold up no frame of what is being followed."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from deform_estimator.nodes.base import BaseNode


class Search(NamedTuple):
    """`run` is called in the thread, and then `finish` in the node's, with its outcome."""

    run: Callable[[], Any]
    finish: Callable[[Future[Any]], None]


class Searches:
    """Runs one at a time, so that each knows what the last found: no thing is found twice."""

    def __init__(self, owner: BaseNode) -> None:
        self._thread = ThreadPoolExecutor(1)
        owner.at_end(self._thread.shutdown)
        self._ended = owner.node.create_guard_condition(self._finish)
        self._running: tuple[Search, Future[Any]] | None = None
        self._waiting: dict[tuple[int, str], Callable[[], Search | None]] = {}

    def ask(self, number: int, camera: str, begin: Callable[[], Search | None]) -> None:
        """Call `begin` in its turn. It replaces one that waits for this object and camera."""
        self._waiting[number, camera] = begin
        self._begin_next()

    def cancel(self, number: int, camera: str | None = None) -> None:
        """Drop the searches for an object that have not begun: one camera's, or else all."""
        for key in [key for key in self._waiting if key[0] == number and camera in (None, key[1])]:
            del self._waiting[key]

    def _begin_next(self) -> None:
        while self._waiting and self._running is None:
            if search := self._waiting.pop(next(iter(self._waiting)))():
                self._running = search, (outcome := self._thread.submit(search.run))
                outcome.add_done_callback(lambda _: self._ended.trigger())

    def _finish(self) -> None:
        if self._running and self._running[1].done():
            (search, outcome), self._running = self._running, None
            search.finish(outcome)
            self._begin_next()
