PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test benchmark

demo: $(VENV)/.installed
	$(BIN)/riciannet demo --force

test: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

benchmark: $(VENV)/.installed-benchmark
	$(BIN)/python benchmarks/speed.py $(HEAD)
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/files.py $(DICOM)
	$(BIN)/python benchmarks/batch.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
