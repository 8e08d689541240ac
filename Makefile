PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock

.PHONY: demo test lint lock

demo: .venv/runs
	$(BIN)/rater-monitor demo

# The long acceptance tests go first, so that both workers end together. Each worker has one core for its arithmetic.
test: .venv/tests
	$(BIN)/python -m compileall -q monitor plugins/rater_monitor_plugins
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

lock:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --no-header --no-annotate \
		--quiet --output-file requirements.lock

.venv/runs: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/tests: .venv/runs
	$(INSTALL) --editable ".[dev]"
	touch $@
