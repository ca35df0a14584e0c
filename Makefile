# Every target sets up .venv first. `make test TORCH=torch` takes the newest PyTorch instead.
PYTHON ?= python3
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: demo report test lint check benchmarks

demo: .venv/.installed
	$(BIN)/lfir fit --config blocksworld

report: .venv/.installed
	$(BIN)/lfir fit --config table --data.path "$$CSV" --data.episode "$$EPISODE" \
		--data.time "$$TIME" --data.action "$$ACTION"

test: .venv/.installed
	$(BIN)/pytest

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

check: lint test

benchmarks: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[benchmarks]"
	$(BIN)/python -m benchmarks $(ONLY)

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)"
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
