# Every target builds the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
# The folder of real data that benchmarks read; see docs/benchmarks.md.
DATA ?= ../shared/data

.PHONY: demo test lint bench bench-search agreement

demo: $(READY)
	$(BIN)/gpubio demo

test: $(READY)
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: bench-search

bench-search: $(READY)
	$(BIN)/python -m benchmarks.search $(DATA)/hmm

agreement: $(READY)
	$(BIN)/python -m benchmarks.search_agreement $(DATA)/hmm

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@

include $(wildcard mk/*.mk)
