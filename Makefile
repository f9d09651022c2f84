PYTHON ?= python3
PYTEST_ARGS ?=
# A worker that runs out of tests takes some from another, so that all end together.
PYTEST = pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(PYTEST_ARGS)

# Tests start hundreds of processes, and each would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

# Jazzy's libraries cannot change these: long runs of code that its shorter tests run too, and the
# nodes' plumbing, since `make test` has Jazzy's rclpy as well.
NOT_ON_JAZZY = \
	test/estimation/test_pose_age.py \
	test/estimation/test_trust.py \
	test/estimation/test_live.py::test_nothing_accumulates \
	test/grasping/test_on_the_stream.py \
	test/nodes/test_estimator.py \
	test/nodes/test_markerless.py \
	test/nodes/test_pipeline.py \
	test/nodes/test_stamps.py \
	test/nodes/test_transport.py \
	test/workflow/test_bare_objects.py \
	test/workflow/test_field_faults.py \
	test/workflow/test_stream.py::test_the_mesh_follows

.PHONY: setup setup-jazzy setup-kilted demo test test-jazzy test-kilted lint

setup: .venv/installed

setup-jazzy: .venv-jazzy/installed

setup-kilted: .venv-kilted/installed

.venv/installed: setup.py constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -c constraints.txt -e '.[all,dev]'
	touch $@

.venv-%/installed: setup.py .ci/%.txt .ci/noble.txt
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/pip install -r .ci/$*.txt
	.venv-$*/bin/pip install --no-deps -e .
	touch $@

demo: setup
	.venv/bin/deform-estimator demo

test: setup
	.venv/bin/$(PYTEST)

# Running a model, with Jazzy's library versions and without torch or numba.
test-jazzy: setup-jazzy
	.venv-jazzy/bin/$(PYTEST) $(addprefix --deselect ,$(NOT_ON_JAZZY))

# The nodes on Kilted's rclpy and Fast DDS: their messages, QoS, parameters and shared memory.
test-kilted: setup-kilted
	.venv-kilted/bin/$(PYTEST) test/nodes/test_messages.py test/nodes/test_reference.py \
		test/nodes/test_transport.py test/nodes/test_pipeline.py -k 'not benchmark and not without_a_number'

lint: setup
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
