PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# ANTsPy holds NumPy and SciPy back, so the peers have an environment of their own.
PEERS := $(VENV)/peers
# The folder of public images that benchmarks/data.toml lists.
export DATA

.PHONY: demo test benchmark check-data series results paper ablations

demo: $(VENV)/.installed
	$(BIN)/riciannet demo --force

test: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

benchmark: $(VENV)/.installed-benchmark
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/files.py $(DICOM)
	$(BIN)/python benchmarks/batch.py

check-data: $(VENV)/.installed
	$(BIN)/python benchmarks/data.py

series results paper ablations: export PUBLISH = 1

series: $(VENV)/.installed-benchmark
	$(BIN)/python benchmarks/series.py

results: $(VENV)/.installed-train $(PEERS)/.installed
	$(PEERS)/bin/python benchmarks/quality.py
	$(PEERS)/bin/python benchmarks/validation.py
	$(PEERS)/bin/python benchmarks/anatomy.py
	$(PEERS)/bin/python benchmarks/real_noise.py
	$(BIN)/python benchmarks/no_harm.py
	$(BIN)/python benchmarks/fine_tuning.py
	$(BIN)/python benchmarks/report.py
	$(BIN)/python benchmarks/picture.py

paper: $(VENV)/.installed-train
	$(BIN)/python benchmarks/paper_figures.py
	$(BIN)/python benchmarks/paper_scores.py

ablations: $(VENV)/.installed-train
	$(BIN)/python benchmarks/paper_ablations.py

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
