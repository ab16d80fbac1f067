# Neither is part of CI. FUZZ is the number of new examples for each property and format.
FUZZ ?= 500

.PHONY: fuzz bench-scaling
bench: bench-scaling

fuzz: $(READY)
	GPUBIO_FUZZ=$(FUZZ) $(BIN)/pytest -q -n 2 tests/inputs/test_properties.py

bench-scaling: $(READY)
	$(BIN)/python -m benchmarks.scaling $(DATA)
