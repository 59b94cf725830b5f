# Every target sets up what it needs in .venv. All that it takes is Python 3.11 or later.

PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --quiet --constraint constraints.txt

.PHONY: help setup demo test test-image lint chaos soak fuzz bench constraints

help: ## List the targets. Most pass ARGS on, as in: make demo ARGS="--seconds 60"
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

setup: .venv/installed ## Install the project and its tools in .venv

demo: setup ## Label a live stream on a local Kafka
	@$(BIN)/stream-cluster demo $(ARGS)

# Much of the tests' time is spent waiting for a broker, so three files run at once, in tests/conftest.py's order.
test: setup ## Run the tests, on a local Kafka
	$(BIN)/python -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

test-image: setup ## Run the Dockerfile's steps without Docker, and start the result read-only
	STREAM_CLUSTER_TEST_IMAGE=1 $(BIN)/python -m pytest tests/deploy/test_image.py $(ARGS)

lint: setup ## Check style, types and the layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: setup ## Strike a fleet of workers with faults, at length
	$(BIN)/python -m tests.chaos $(ARGS)

soak: setup ## Watch a long run for leaks
	$(BIN)/python -m tests.soak $(ARGS)

# Numba's cache ignores NUMBA_BOUNDSCHECK, so the checked kernels get an empty cache of their own.
fuzz: setup ## Feed the parsers 10 million mutated inputs each, with bounds checks on
	rm -rf .venv/fuzz-kernels
	STREAM_CLUSTER_FUZZ=10000000 NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR="$(CURDIR)/.venv/fuzz-kernels" \
		$(BIN)/python -m pytest -m fuzz --timeout=0 $(ARGS)

bench: .venv/installed-bench ## Run the benchmarks beside their peers
	$(BIN)/python -m benchmarks $(ARGS)

constraints: | $(BIN)/pip ## Pin the dependencies again. ARGS=--upgrade moves to the newest versions
	$(BIN)/python -m pip install --disable-pip-version-check --quiet uv
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt $(ARGS)

$(BIN)/pip:
	$(or $(PYTHON),$(error Python 3.11 or later is needed: install it, or pass PYTHON=/path/to/python)) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv, which takes a minute or two the first time"
	$(INSTALL) --editable ".[all,dev]"
	@$(BIN)/python -m compileall -q stream_cluster
	@touch $@

.venv/installed-bench: .venv/installed
	$(INSTALL) --editable ".[all,dev,bench]"
	@touch $@
