PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint brokers lowest faults benchmark pins

demo: .venv/installed
	$(BIN)/stream-detector demo

# By default xdist leaves the files with the fewest tests for last, and those are the slowest.
IN_PARALLEL := --numprocesses 2 --dist loadfile --no-loadscope-reorder
test: .venv/installed-dev
	$(BIN)/pytest $(IN_PARALLEL)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Kafka 2.8 as the broker, and then the long tests on the local one, which is the newest.
ON_ANY_BROKER := tests/bus/test_worker.py tests/bus/test_topics.py tests/bus/test_salvage.py tests/bus/test_recovery.py \
	tests/cli/test_produce.py tests/cli/test_up.py
brokers: .venv/installed-dev
	$(BIN)/pytest --oldest-kafka -k 'not outlive and not own_broker' $(ON_ANY_BROKER)
	$(BIN)/pytest -m long

# The tests, with the lowest version of each dependency that pyproject.toml allows.
lowest: .venv/installed-dev
	$(BIN)/uv pip compile --quiet --resolution lowest-direct --python-version 3.11 pyproject.toml > .venv/lowest.txt
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install --quiet --python .venv/lowest --constraint .venv/lowest.txt --editable '.[dev]'
	.venv/lowest/bin/pytest $(IN_PARALLEL)

# The long run of the fault harness: 300 faults, half on one broker and half on three.
faults: .venv/installed-dev
	$(BIN)/python -m tests.faults

benchmark: .venv/installed-dev
	$(BIN)/pip install --quiet --constraint pins.txt --editable '.[benchmarks]'
	$(BIN)/python -m benchmarks.accuracy
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.pipeline

# Rewrites pins.txt with the newest versions that pyproject.toml allows.
pins: .venv/installed-dev
	$(BIN)/uv pip compile --quiet --upgrade --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		pyproject.toml --output-file pins.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml pins.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint pins.txt --editable .
	touch $@

.venv/installed-dev: pyproject.toml pins.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint pins.txt --editable '.[dev]'
	touch $@ .venv/installed
