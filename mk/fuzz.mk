# None is part of CI. FUZZ is the number of new examples for each property and format.
FUZZ ?= 500

.PHONY: fuzz bench-scaling bench-readers
bench: bench-scaling bench-readers

fuzz: $(READY)
	GPUBIO_FUZZ=$(FUZZ) $(BIN)/pytest -q -n 2 tests/inputs/test_properties.py

bench-scaling: $(READY)
	$(BIN)/python -m benchmarks.scaling $(DATA)

bench-readers: $(READY)
	$(BIN)/python -m benchmarks.readers
