.PHONY: bench-startup

bench: bench-startup

# Tiny jobs against `import numpy`. COLD=1 adds eight processes on an empty cache.
bench-startup: $(READY)
	$(BIN)/python -m benchmarks.startup $(if $(COLD),--cold)
