PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/installed $(VENV)/kernels
	mkdir -p build
	$(BIN)/fisherline example wine -o build/wine.csv
	$(BIN)/fisherline fit build/wine.csv --target cultivar -o build/wine.fl
	$(BIN)/fisherline predict build/wine.fl build/wine.csv --proba -o build/predictions.csv
	head -n 4 build/predictions.csv

test: lint $(VENV)/kernels
	$(BIN)/pytest

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make bench ONLY=lda` runs the workloads with that text in their name.
bench: $(VENV)/installed-bench $(VENV)/kernels
	$(BIN)/python -m bench --write "$(ONLY)"

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/installed-%: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

# Numba notices a change to a kernel's own file, but not to the device functions compiled into it.
$(VENV)/kernels: $(shell grep -rlE '^@(device|inline|intrinsic)' src --include='*.py') | $(VENV)/installed
	find src -name '*.nb[ic]' -delete
	touch $@
