.PHONY: test-notebooks notebooks test-guards

test-notebooks: $(READY)
	$(BIN)/pytest -q -n 2 tests/notebooks/check_notebooks.py

# Runs the notebooks in place, to renew the outputs that they are committed with.
notebooks: $(READY)
	$(BIN)/python -m tests.notebooks.running notebooks/*.ipynb

# Runs the CPU kernels between guard pages. 0 is this CPU's vector width; WIDTHS="16 32 64" compiles for each, in minutes.
WIDTHS ?= 0
test-guards: $(READY)
	for bytes in $(WIDTHS); do GPUBIO_VECTOR_BYTES=$$bytes $(BIN)/pytest -q -n 2 tests/guards/check_guards.py || exit 1; done
