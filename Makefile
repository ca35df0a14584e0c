# Every target sets up .venv first. `make test TORCH=torch` takes the newest PyTorch instead.
PYTHON ?= python3
ifeq ($(shell uname -s),Darwin)
# Older macOS has no build of the tested release, so pip takes the newest that it has.
TORCH ?= torch>=2.6,<=2.13.0
else
TORCH ?= torch==2.13.0
endif
# Each worker takes a stretch of the tests, so that neighbours share their fits, and both end together.
PYTEST_FLAGS ?= -n auto --maxprocesses 4 --dist worksteal
BIN := .venv/bin

.PHONY: demo report test test-gpu test-lowest lint check benchmarks

demo: .venv/.installed
	$(BIN)/lfir fit --config blocksworld

report: .venv/.installed
	$(BIN)/lfir fit --config table --data.path "$$CSV" --data.episode "$$EPISODE" \
		--data.time "$$TIME" --data.action "$$ACTION"

test: .venv/.installed
	$(BIN)/pytest $(PYTEST_FLAGS)

test-gpu: .venv/.installed
	$(BIN)/python -m benchmarks.devices

# Each `name>=X.Y` of pyproject.toml is held at X.Y. PyTorch is $(TORCH), and comes first as below.
test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	sed -nE '/^dependencies/,/^]/s/^ *"([a-z0-9-]+)[^>]*>=([0-9.]+).*/\1==\2.*/p' pyproject.toml \
		| grep -v '^torch==' > .venv-lowest/lowest.txt
	.venv-lowest/bin/pip install --quiet "$(TORCH)"
	.venv-lowest/bin/pip install --quiet --constraint .venv-lowest/lowest.txt --editable ".[dev]"
	.venv-lowest/bin/pytest $(PYTEST_FLAGS)

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check: lint test

benchmarks: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[benchmarks]"
	$(BIN)/python -m benchmarks $(ONLY)

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)"
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
