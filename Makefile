PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PACKAGES := conf jobs report storage training udfs
KERNEL_TESTS := tests/unit tests/integration/tables tests/integration/methods/test_tp2e.py \
	tests/integration/runs/test_reprocessing.py

.PHONY: setup demo test test-quick test-kernels test-acceptance evaluate bench dist cluster-test lint lock

setup: $(READY)

# Compiled bytecode halves the start of every Spark worker. System certificates let uv work behind a mirror.
$(READY): requirements.lock pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	UV_NATIVE_TLS=1 $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.lock -e .
	$(BIN)/citytide prepare
	touch $@

demo: $(READY)
	$(BIN)/citytide demo out/demo

test: $(READY)
	$(BIN)/python -m pytest

test-quick: $(READY)
	$(BIN)/python -m pytest tests/unit

# numba's cache doesn't tell checked code from unchecked, so this has one of its own, made afresh.
test-kernels: $(READY)
	rm -rf build/checked-kernels
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(abspath build/checked-kernels) $(BIN)/python -m pytest $(KERNEL_TESTS)

test-acceptance: $(READY)
	$(BIN)/python -m pytest tests/acceptance

evaluate: $(READY)
	$(BIN)/python benchmarks/evaluate.py out/evaluate

bench: $(READY)
	$(BIN)/python benchmarks/stages.py out/bench

dist: $(READY)
	$(BIN)/python cluster/pack.py

cluster-test: dist
	$(BIN)/python -m pytest tests/cluster

# mypy doesn't follow the package-dir mapping, so it reads a tree of links shaped like the installed package.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf .mypy-tree && mkdir -p .mypy-tree/citytide
	ln -s $(abspath $(wildcard citytide/*.py) citytide/planning $(PACKAGES)) .mypy-tree/citytide/
	cd .mypy-tree && ../$(BIN)/mypy --config-file ../pyproject.toml --cache-dir ../.mypy_cache -p citytide

lock:
	UV_NATIVE_TLS=1 $(BIN)/uv pip compile --quiet --universal --upgrade --python-version 3.15 --no-header --no-annotate \
		--extra dev --extra bench pyproject.toml -o requirements.lock
