"""What all nodes share: start-up, health, and surviving bad input."""

import gc
import logging
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, ClassVar

import cv2
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.clock import Clock, ClockType
from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
from rclpy.exceptions import ParameterException
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import Header
from std_srvs.srv import SetBool, Trigger

from deform_estimator.errors import DeformError
from deform_estimator.nodes.messages.conversions import report
from deform_estimator.nodes.parameters import Parameter, declare, overrides
from deform_estimator.nodes.process import enlarge_shared_memory, slow_start
from deform_estimator.nodes.transforms import Frames

QUEUE = 5
_REPEAT_LOG_S = 5.0
_PROBLEM_LASTS_S = 2.5
_MOST_DRAINED = 200  # turns of the executor that may put off a deferred call


class BaseNode:
    """A ROS node whose `start` is tried again until it works, as when a model is still built.

    rclpy's executor lists all timers, subscriptions and event handlers anew for every message, and
    that is most of a message's cost. So calls of one period share a timer, and no handler is made.
    """

    NAME: ClassVar[str]
    PARAMETERS: ClassVar[tuple[Parameter, ...]]

    def __init__(self, node: Any) -> None:
        self.node = node
        self.log = node.get_logger()
        self.settings = declare(node, self.PARAMETERS)
        self._ending = ExitStack()
        self.tf = Frames(node)
        self.at_end(self.tf.close)
        self.frames = 0
        self._work = 0.0  # CPU seconds
        self._started = False
        self._steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._logged: dict[object, float] = {}
        self._problem = ("", -_PROBLEM_LASTS_S)
        self._counted = (0, 0.0, time.monotonic())
        self._periodic: dict[float, list[Callable[[], None]]] = {}
        self._deferred: list[Callable[[], None]] = []
        self._calls = 0  # of subscriptions and timers
        self._health = self.publisher(DiagnosticArray, "/diagnostics")
        self.every(1.0, self.check_in)

    def start(self) -> None:
        """Load what the node needs, and only then connect it."""
        raise NotImplementedError

    def at_end(self, call: Callable[[], None]) -> None:
        """Call when the node ends, before what was given earlier."""
        self._ending.callback(call)

    def health(self) -> tuple[bytes, str]:
        """Return the diagnostic level and text that hold while no input is refused."""
        return DiagnosticStatus.OK, "running"

    def publisher(self, kind: type, topic: str, qos: Any = QUEUE) -> Any:
        """Return a reliable publisher that drops old messages rather than wait for a reader."""
        silent = PublisherEventCallbacks(use_default_callbacks=False)
        return self.node.create_publisher(kind, topic, qos, event_callbacks=silent)

    def subscribe(
        self, kind: type, topic: str, receive: Callable[[Any], None], qos: Any = QUEUE
    ) -> Any:
        """Return a subscription. `Input` is one that adapts to its publisher."""

        def take(message: Any) -> None:
            self._calls += 1
            receive(message)

        silent = SubscriptionEventCallbacks(use_default_callbacks=False)
        return self.node.create_subscription(kind, topic, take, qos, event_callbacks=silent)

    def every(self, seconds: float, call: Callable[[], None]) -> None:
        """Call on a steady clock, which runs even when simulated time does not."""

        def tick() -> None:
            self._calls += 1
            for each in tuple(self._periodic[seconds]):
                self.survive(each)

        if seconds not in self._periodic:
            self.node.create_timer(seconds, tick, clock=self._steady)
        self._periodic.setdefault(seconds, []).append(call)

    def defer(self, call: Callable[[], None]) -> None:
        """Call once, in its turn, when the messages that wait have been received."""
        if call not in self._deferred:
            self._deferred.append(call)

    def remapped(self, topic: str) -> bool:
        """Whether the user has named another topic in its place."""
        resolve = self.node.resolve_topic_name
        return bool(resolve(topic) != resolve(topic, only_expand=True))

    def count_frame(self, started: float) -> None:
        """Count a frame, on which work began when `time.thread_time` read `started`."""
        self.frames += 1
        self._work += time.thread_time() - started

    def service(self, name: str, call: Callable[..., str], kind: type = Trigger) -> None:
        """Answer a Trigger with `call()` or a SetBool with `call(data)`, or fail with its error."""

        def answer(request: Any, response: Any) -> Any:
            try:
                response.message = call(request.data) if kind is SetBool else call()
                response.success = True
            except DeformError as error:
                response.message = str(error)
                self.log.warning(f"{name}: {error}")
            return response

        self.node.create_service(kind, name, answer)

    def header(self, frame: str = "") -> Header:
        """Return a header for the present moment."""
        return Header(stamp=self.node.get_clock().now().to_msg(), frame_id=frame)

    def survive(self, call: Callable[[], None]) -> None:
        """Call, and complain of an error in place of raising it."""
        try:
            call()
        except DeformError as error:
            self.complain(str(error))
        except Exception:  # one message must not take the mesh from a running robot
            self.complain(traceback.format_exc())

    def complain(self, problem: str) -> None:
        """Show a problem in the diagnostics, and log it unless its like was just logged."""
        self._problem = (problem, time.monotonic())
        if self._is_news(problem):
            self.log.error(problem)

    def warn(self, notice: str) -> None:
        """Log something that the node works without, unless its like was just logged."""
        if self._is_news(notice):
            self.log.warning(notice)

    def _is_news(self, text: str) -> bool:
        now, kind = time.monotonic(), "".join(filter(str.isalpha, text))
        self._logged = {key: at for key, at in self._logged.items() if now - at < _REPEAT_LOG_S}
        return self._logged.setdefault(kind, now) is now

    def check_in(self) -> None:
        """Start if that is still to do, and publish the node's health."""
        if not self._started:
            try:
                with slow_start(self.log.info):
                    self.start()
                self._started = True
                gc.freeze()  # a full collection would otherwise hold up a frame
            except DeformError as error:
                self.cannot_start(str(error))
        now, (frames, work, then) = time.monotonic(), self._counted
        self._counted = (self.frames, self._work, now)
        problem, when = self._problem
        recent = now - when < _PROBLEM_LASTS_S or not self._started
        level, text = (DiagnosticStatus.ERROR, problem) if recent else self.health()
        values = {"rate_hz": f"{(self.frames - frames) / (now - then):.1f}"}
        if self._work > work:
            values["work_ms"] = f"{1e3 * (self._work - work) / (self.frames - frames):.2f}"
        name = self.node.get_fully_qualified_name()
        self._health.publish(report(self.header(), name, level, text, values))

    def cannot_start(self, problem: str) -> None:
        """Say why `start` failed."""
        self.complain(problem)

    @classmethod
    def run(cls, stopping: Callable[[], bool]) -> None:
        """Be the process's one node until `stopping`. A wrong parameter exits with 2."""
        cv2.setNumThreads(1)  # on pictures this small, more threads only spin
        enlarge_shared_memory()
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        node = rclpy.create_node(cls.NAME, parameter_overrides=overrides())
        try:
            cls(node)._spin(stopping)
        except ParameterException as error:
            node.get_logger().fatal(str(error.args[0]))
            sys.exit(2)
        finally:
            node.destroy_node()
            rclpy.try_shutdown()

    def _spin(self, stopping: Callable[[], bool]) -> None:
        logging.getLogger("deform_estimator").addHandler(_ToRosLog(self.log))
        executor = SingleThreadedExecutor()
        executor.add_node(self.node)
        with self._ending:
            if not stopping():
                self.check_in()
            while not stopping():
                self.survive(partial(self._turn, executor))

    def _turn(self, executor: SingleThreadedExecutor) -> None:
        if not self._deferred:
            executor.spin_once(timeout_sec=0.2)
            return
        busy = False  # the executor also returns without a call at the end of each batch
        for _ in range(_MOST_DRAINED):
            before = self._calls
            self.survive(partial(executor.spin_once, timeout_sec=0))
            if self._calls == before and not busy:
                break
            busy = self._calls != before
        self._deferred.pop(0)()


class _ToRosLog(logging.Handler):
    """Passes the library's notices to the node's log."""

    def __init__(self, log: Any) -> None:
        super().__init__(logging.WARNING)
        self._log = log

    def emit(self, record: logging.LogRecord) -> None:
        self._log.warning(record.getMessage())
