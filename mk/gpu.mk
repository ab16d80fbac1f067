# The GPU path; see docs/gpu.md.
CUDA_READY := $(VENV)/.cuda-ready

.PHONY: test-cuda test-opencl test-opencl-slow bench-host gpu-check gpu-pack

test-cuda: $(CUDA_READY)
	$(BIN)/pytest -q -n 2 -m cuda tests/gpu

# PoCL calls its CPU device "pthread" before version 4, and "cpu" since. It skips the name that it does not know.
test-opencl: $(READY)
	POCL_DEVICES="pthread pthread cpu cpu" $(BIN)/pytest -q -n 2 --dist loadfile -m opencl tests/gpu

# Needs Debian's mesa-opencl-icd and oclgrind.
ONE_DEVICE := -q -m opencl -k 'not amd and not test_opencl' tests/gpu
test-opencl-slow: $(READY)
	OCL_ICD_VENDORS=rusticl.icd RUSTICL_ENABLE=llvmpipe $(BIN)/pytest $(ONE_DEVICE)
	$(BIN)/python -m tests.gpu.races

$(CUDA_READY): $(READY)
	$(BIN)/pip install -q -c constraints.txt -e '.[test-cuda]'
	touch $@

bench-host: $(CUDA_READY)
	$(BIN)/python -m benchmarks.gpu_host $(DATA)

# The wheels and data for a machine with no network.
gpu-pack: $(CUDA_READY)
	$(BIN)/python -m benchmarks.gpu_check --pack build/gpu-pack --data $(DATA)

ifdef EMULATE
gpu-check: $(CUDA_READY)
	$(BIN)/python -m benchmarks.gpu_check --emulate
else ifdef WHEELS
gpu-check:
	$(PYTHON) -m benchmarks.gpu_check --data $(DATA) --wheels $(WHEELS)
else
# An environment of its own, because the NVRTC that suits the driver may not be that of test-cuda.
GPU_EXTRA := $$(PYTHONPATH=kernels $(PYTHON) -c 'from gpubio_kernels.gpu.cuda import driver; print(driver.extra())')
gpu-check:
	$(PYTHON) -m venv $(VENV)-gpu
	$(VENV)-gpu/bin/pip install -q -c constraints.txt -e ".[dev,$(GPU_EXTRA)]"
	$(VENV)-gpu/bin/python -m benchmarks.gpu_check --data $(DATA)
endif
