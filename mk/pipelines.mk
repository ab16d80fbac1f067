.PHONY: bench-startup bench-programs

bench: bench-startup bench-programs

# Tiny jobs against `import numpy`. COLD=1 adds eight processes on an empty cache.
bench-startup: $(READY)
	$(BIN)/python -m benchmarks.startup $(if $(COLD),--cold)

bench-programs: $(READY)
	$(BIN)/python -m benchmarks.programs $(DATA)/hmm
