CATALOGUE_MAKER ?= $(DATA)/../tools/make_catalogue.py
# The path of canopy2's cc.bin, to time it too.
CANOPY ?=

.PHONY: bench-coabundance
bench: bench-coabundance

bench-coabundance: $(READY)
	$(BIN)/python -m benchmarks.coabundance $(DATA)/coabundance $(CATALOGUE_MAKER) $(if $(CANOPY),--canopy $(CANOPY))
