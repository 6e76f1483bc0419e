PYTHON ?= python3
BIN := .venv/bin
RECENT := 'import sys; sys.exit(sys.version_info < (3, 11))'

.PHONY: run test lint bench

run: .venv/.ready
	$(BIN)/python train.py planner=default

test: .venv/.ready
	$(BIN)/python -m pytest -n 2 --dist worksteal

lint: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: .venv/.ready
	$(BIN)/python -m benchmarks

.venv/.ready: pyproject.toml constraints.txt
	@$(BIN)/python -c $(RECENT) 2>/dev/null || $(PYTHON) -c $(RECENT) || { \
	  echo "Redraft needs Python 3.11 or later. Name one, as in: make run PYTHON=python3.12"; exit 1; }
	$(BIN)/python -c $(RECENT) 2>/dev/null || $(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
