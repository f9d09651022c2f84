"""The topic `modulus`: a measured Young's modulus and its sigma, in Pa. It is latched."""

from collections.abc import Callable

from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Float64MultiArray

from deform_estimator.errors import ObservationError
from deform_estimator.nodes.inputs import Input
from deform_estimator.nodes.scope import Scope

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def on_modulus(scope: Scope, receive: Callable[[float, float], None]) -> None:
    """Pass each modulus and its sigma to `receive`."""

    def take(message: Float64MultiArray) -> None:
        values = list(message.data)
        if len(values) != 2 or not (10 <= values[0] < 1e12 and 0 <= values[1] < 1e12):
            raise ObservationError(f"`modulus` is {values}; it takes a modulus and its sigma in Pa")
        receive(*values)

    Input(scope.owner, scope.topic("modulus"), [Float64MultiArray], take, history=True)
