# Every target builds the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
# The folder of real data that benchmarks read; see docs/benchmarks.md.
DATA ?= ../shared/data

.PHONY: demo test lint api bench bench-search bench-serial agreement

demo: $(READY)
	$(BIN)/gpubio demo

test: $(READY)
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

api: $(READY)
	$(BIN)/python docs/api.py

bench: bench-search bench-serial

bench-serial: $(READY)
	$(BIN)/python -m benchmarks.serial $(DATA) $(CATALOGUE_MAKER)

bench-search: $(READY)
	$(BIN)/python -m benchmarks.search $(DATA)/hmm

agreement: $(READY)
	$(BIN)/python -m benchmarks.search_agreement $(DATA)/hmm

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	$(BIN)/python -m compileall -q gpubio kernels flows
	touch $@

include $(wildcard mk/*.mk)
