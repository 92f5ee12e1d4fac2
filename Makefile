PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

# Each server and job process would otherwise compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-thorough kernels check bench constraints

run: .venv/.run
	$(BIN)/betahat serve

test: kernels
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-thorough: kernels
	$(BIN)/pytest --numprocesses 2 --dist worksteal tests/thorough

# Otherwise every process that starts before the cache is filled compiles them for itself.
kernels: .venv/.dev
	$(BIN)/python -c 'from app.training.warm_up import load_kernels; load_kernels()'

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(MAKE) -C benchmarks
	$(BIN)/python -m benchmarks $(NAMES)

# Pins what is installed now.
constraints: .venv/.dev
	$(BIN)/pip freeze --exclude-editable > constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Betahat needs Python 3.11 or later, and $(PYTHON) is $$($(PYTHON) -V 2>&1). Name another: make run PYTHON=python3.11"; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/pip
	$(PIP) --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(PIP) --editable '.[dev]'
	touch $@
