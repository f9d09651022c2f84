"""Errors against two measured objects, from models built with their recipes."""

import argparse
from collections import Counter
from pathlib import Path

from deform_estimator import Estimator
from rigs.measured import beam_misses, cube_misses


def show(name, misses):
    print(
        f"{name}: {1000 * misses.rms:.2f} mm RMS, at most {1000 * misses.distances.max():.2f} mm, "
        f"error / sigma {misses.sigma_ratio:.2f}, {dict(Counter(misses.statuses))}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of truth_cube and eth_silicone_beam")
    parser.add_argument("--cube", help="the model of truth_cube.yaml")
    parser.add_argument("--beam", help="the model of silicone_beam.yaml")
    arguments = parser.parse_args()
    if arguments.cube:
        estimator = Estimator.load(arguments.cube)
        for frame, strain in ((1, "5 %"), (2, "12.5 %")):
            show(f"cube at {strain}", cube_misses(estimator, arguments.data / "truth_cube", frame))
    if arguments.beam:
        estimator, folder = Estimator.load(arguments.beam), arguments.data / "eth_silicone_beam"
        for load in ("gravity", "load52", "load101"):
            show(f"beam, {load}", beam_misses(estimator, folder, load))


if __name__ == "__main__":
    main()
