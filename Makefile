PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# ANTsPy holds NumPy and SciPy back, so the peers have an environment of their own.
PEERS := $(VENV)/peers
DATA ?= ../shared
BRAINWEB ?= $(DATA)/data/benchmark
REPEATS ?= $(DATA)/data/repeats
ACCEPTANCE ?= $(DATA)/acceptance
CONTRASTS = $(foreach contrast,t1 t2 pd,$(BRAINWEB)/brainweb_$(contrast).nii.gz)

.PHONY: demo test benchmark results paper ablations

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

results: $(VENV)/.installed-train $(PEERS)/.installed
	$(PEERS)/bin/python benchmarks/quality.py $(ACCEPTANCE)
	$(PEERS)/bin/python benchmarks/anatomy.py $(firstword $(CONTRASTS))
	$(PEERS)/bin/python benchmarks/real_noise.py $(REPEATS)/*.nii.gz
	$(BIN)/python benchmarks/fine_tuning.py $(REPEATS)/*.nii.gz
	$(BIN)/python benchmarks/report.py $(filter-out %_labels.nii.gz %_phase.nii.gz,$(wildcard $(foreach folder,validation repeats series complex train/scans,$(DATA)/data/$(folder)/*.nii.gz)))

paper: $(VENV)/.installed-train
	$(BIN)/python benchmarks/paper_figures.py $(firstword $(CONTRASTS))
	$(BIN)/python benchmarks/paper_scores.py $(CONTRASTS)

ablations: $(VENV)/.installed-train
	$(BIN)/python benchmarks/paper_ablations.py $(BRAINWEB)

$(PEERS)/.installed: pyproject.toml
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet --editable '.[benchmark]' antspyx bm4d
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
