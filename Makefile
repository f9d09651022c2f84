PYTHON ?= python3
PYTEST_ARGS ?=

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
	.venv/bin/pytest $(PYTEST_ARGS)

# Everything that runs a model, with Jazzy's library versions and without torch or numba.
test-jazzy: setup-jazzy
	.venv-jazzy/bin/pytest $(PYTEST_ARGS)

# The nodes on Kilted's rclpy and Fast DDS: their messages, QoS, parameters and shared memory.
test-kilted: setup-kilted
	.venv-kilted/bin/pytest $(PYTEST_ARGS) test/nodes/test_messages.py test/nodes/test_reference.py \
		test/nodes/test_transport.py test/nodes/test_pipeline.py -k 'not benchmark and not without_a_number'

lint: setup
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
