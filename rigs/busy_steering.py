"""The steering node, whose servo goes on solving the FEM for as long as a file exists."""

import sys
from pathlib import Path

from deform_estimator.nodes.steering_node import main
from deform_estimator.steering.servo import Servo

update = Servo.update


def slow_update(servo, *arguments, **options):
    command = update(servo, *arguments, **options)
    while Path(sys.argv[1]).exists():
        servo.predictor.predict([0, 0, 0.04])
    return command


if __name__ == "__main__":
    Servo.update = slow_update
    main()
