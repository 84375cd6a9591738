PYTHON ?= python3
BIN := .venv/bin
# The peers pin SciPy, so they get an environment of their own.
PEERS := .venv/peers/bin

# The tests import few of the modules that they install, so each is compiled on first use, and kept.
unexport PYTHONDONTWRITEBYTECODE
# glibc then reuses the memory of large arrays, and does not map and clear it for each.
export MALLOC_MMAP_THRESHOLD_ := 268435456
export MALLOC_TRIM_THRESHOLD_ := 1073741824

.PHONY: demo test test-all lint pytest site oldest benchmarks experiments factors speed

demo: .venv/.core
	mkdir -p demo
	$(BIN)/condquad run examples/sir.py --budget 256 --seed 0 --store demo/sir.db --plot demo/sir.png

site: .venv/.test
	$(BIN)/mkdocs build --strict

# Side by side, since the manual and mypy leave a core idle.
test: .venv/.test
	$(MAKE) --no-print-directory -j 2 lint pytest

lint: site
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

pytest: .venv/.test
	$(BIN)/pytest -n 2 -m "not slow"

# With the real solvers, where they are installed, and the long checks.
test-all: test
	$(BIN)/pytest -n 2 -m slow

oldest: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(PYTHON) -m venv --clear .venv/oldest
	$(BIN)/uv pip install --quiet --python .venv/oldest --resolution lowest-direct --editable ".[test]"
	.venv/oldest/bin/pytest -n 2 -W ignore::DeprecationWarning -W ignore::FutureWarning

REPORT := $(PEERS)/python -m benchmarks.reports
REPORTS := accuracy applications tails pictures gallery experiments calibration questions ablation

# Every table and figure but the timings. Once the hunt's seeds have shown a fault, move to new ones.
benchmarks: .venv/.peers
	$(REPORT).hunt --start 23000 --count 500 --publish
	$(REPORT).hunt --questions --start 33000 --count 200 --publish
	for name in $(REPORTS); do $(REPORT).$$name || exit; done

experiments: .venv/.peers
	$(REPORT).experiments

factors: .venv/.test
	$(BIN)/python -m benchmarks.reports.factors

# On an idle machine.
speed: .venv/.peers
	$(REPORT).speed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv  # which saves a minute on a fresh machine
	$(BIN)/uv pip install --quiet --python .venv --editable ".[test,lint,docs]"
	touch $@

.venv/.peers: pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv .venv/peers
	$(PEERS)/python -m pip install --quiet --editable ".[peers]"
	$(PEERS)/python -m pip install --quiet --no-deps otbenchmark==0.2.1  # it asks for NumPy 1
	touch $@
