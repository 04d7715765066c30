PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Most installed files are never imported, so Python compiles the rest as it meets them, and must keep the result.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint pytest test-oldest bench

demo: $(VENV)/installed $(VENV)/kernels
	mkdir -p build
	$(BIN)/fisherline example wine -o build/wine.csv
	$(BIN)/fisherline fit build/wine.csv --target cultivar -o build/wine.fl
	$(BIN)/fisherline predict build/wine.fl build/wine.csv --proba -o build/predictions.csv
	head -n 4 build/predictions.csv

test:
	$(MAKE) --no-print-directory --jobs=2 lint pytest

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make pytest ARGS="-k lda"` runs some tests. Those of a file share kernels and fixtures, so one worker takes them.
# Each worker keeps all its threads, but idle ones must sleep: spinning takes the other workers' cores.
pytest: $(VENV)/installed-dev $(VENV)/kernels
	OMP_WAIT_POLICY=PASSIVE OPENBLAS_THREAD_TIMEOUT=4 \
		$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile $(ARGS)

# `make test-python3.13` runs the tests on the interpreter of that name.
test-python%:
	$(MAKE) pytest PYTHON=python$* VENV=.venv-$*

# Every dependency at the lowest version that pyproject.toml allows.
test-oldest:
	$(MAKE) pytest VENV=.venv-oldest PINS="$$($(PYTHON) .ci/floors.py)"

# `make bench ONLY=lda` runs the workloads with that text in their name.
bench: $(VENV)/installed-bench $(VENV)/kernels
	$(BIN)/python -m bench --write "$(ONLY)"

$(VENV)/created:
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) "pip>=25.1"
	touch $@

$(VENV)/installed: pyproject.toml $(VENV)/created
	$(INSTALL) --editable .
	touch $@

$(VENV)/installed-%: pyproject.toml $(VENV)/created
	$(INSTALL) --editable . --group $* $(PINS)
	touch $@ $(VENV)/installed

# Numba notices a change to a kernel's own file, but not to the device functions compiled into it.
$(VENV)/kernels: $(shell grep -rlE '^@(device|inline|intrinsic|nestable)' src --include='*.py') | $(VENV)/created
	find src -name '*.nb[ic]' -delete
	touch $@
