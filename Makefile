PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# dbt pins libraries that Slotwise uses too, so it has an environment of its own.
DBT_VENV := .venv-dbt
# More than a small machine has cores, since many tests wait on real processes.
WORKERS ?= 4

# The tests start many processes, and without bytecode each would compile Slotwise again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-quick test-slow test-spark test-dbt lint bench

run: $(VENV)/installed
	SLOTWISE_HOME=$${SLOTWISE_HOME:-.slotwise} $(BIN)/slotwise serve examples/quickstart.yaml

test: $(VENV)/installed-dev
	$(BIN)/pytest -n $(WORKERS) -m 'not slow'

test-quick: $(VENV)/installed-dev
	$(BIN)/pytest -n 2 --dist worksteal -p no:schemathesis -m 'not slow' tests/core tests/engine

test-slow: $(VENV)/installed-dev
	$(BIN)/pytest -n 3 -m slow

test-spark: $(VENV)/installed-spark
	$(BIN)/pytest tests/spark

test-dbt: $(VENV)/installed-dev $(DBT_VENV)/installed
	$(BIN)/pytest -n 2 tests/dbt

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/installed
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ $(VENV)/installed

$(VENV)/installed-spark: $(VENV)/installed-dev
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,spark]'
	touch $@

$(DBT_VENV)/installed: tests/dbt/constraints.txt
	$(PYTHON) -m venv $(DBT_VENV)
	$(DBT_VENV)/bin/pip install --quiet --constraint $< dbt-core dbt-duckdb
	touch $@
