"""The ament_python package, which pip installs too."""

from pathlib import Path

from setuptools import find_packages, setup

NAME = "deform_estimator"
NODES = (
    "vision_node",
    "estimator_node",
    "simulator_node",
    "steering_node",
    "steering_demo",
    "capture_node",
    "viewer",
)

EXTRAS = {
    "build": [
        "dask[distributed]",
        "c3d",
        "fast-simplification",
        "jinja2",
        "loky",
        "lz4",
        "manifold3d>=4",
        "matplotlib",
        "meshio",
        "nibabel",
        "pandas",
        "pydantic>=2",
        "pynrrd",
        "python-neo-lzf",
        "pytetwild",
        "rosbags",
        "scikit-image",
        "torch",
        "trimesh>=4.6",
        "typer>=0.15",
        "zstandard",
    ],
    "steer": ["numba>=0.60,<0.69", "threadpoolctl"],
    "rerun": ["rerun-sdk"],
    "ros": ["ros-jazzy-rclpy[fastrtps]", "ros-jazzy-common-interfaces"],
    "dev": [
        "colcon-core",
        "colcon-python-setup-py",
        "colcon-ros",
        "import-linter",
        "mujoco==4.2.0",
        "mypy",
        "pycpd",
        "pypcd4",
        "pytest",
        "pytest-xdist",
        "pypdfium2",
        "ruff",
        "setuptools>=77,<80",
    ],
}
EXTRAS["build"] += EXTRAS["steer"]
EXTRAS["all"] = EXTRAS["build"] + EXTRAS["rerun"] + EXTRAS["ros"]


def shared_files(*folders: str) -> list[tuple[str, list[str]]]:
    """Return data_files entries that mirror `folders` under share/."""
    return [
        (f"share/{NAME}/{path.parent}", [str(path)])
        for folder in folders
        for path in sorted(Path(folder).rglob("*"))
        if path.is_file() and not any(part.startswith((".", "__")) for part in path.parts)
    ]


setup(
    name=NAME,
    version="0.2.0",
    description="Estimate the whole shape of a soft object from a few observed points",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={"": ["py.typed", "*.html", "*.js", "*.css", "*.yaml", "*.xml"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        *shared_files("launch", "config", "models"),
    ],
    install_requires=[
        "numpy>=1.26",
        "opencv-python-headless>=4.6",
        "pillow",
        "pyyaml",
        "rich",
        "scipy>=1.11",
        "typer>=0.9",
    ],
    extras_require=EXTRAS,
    entry_points={
        "console_scripts": [
            f"deform-estimator = {NAME}.cli.main:main",
            *(f"{node} = {NAME}.nodes.{node}:main" for node in NODES),
        ]
    },
)
