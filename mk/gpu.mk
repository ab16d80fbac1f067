# The GPU path; see docs/gpu.md.
CUDA_READY := $(VENV)/.cuda-ready

.PHONY: test-cuda

test-cuda: $(CUDA_READY)
	$(BIN)/pytest -q -n 2 -m cuda tests/cuda

$(CUDA_READY): $(READY)
	$(BIN)/pip install -q -c constraints.txt -e '.[test-cuda]'
	touch $@
