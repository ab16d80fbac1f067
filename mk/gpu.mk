# The GPU path; see docs/gpu.md.
CUDA_READY := $(VENV)/.cuda-ready

.PHONY: test-cuda gpu-check gpu-wheels

test-cuda: $(CUDA_READY)
	$(BIN)/pytest -q -n 2 -m cuda tests/cuda

$(CUDA_READY): $(READY)
	$(BIN)/pip install -q -c constraints.txt -e '.[test-cuda]'
	touch $@

# With WHEELS, gpu-check needs no network: it uses $(PYTHON)'s own CuPy, Numba, NumPy and xarray, and these.
GPU_WHEELS := backports.zstd biopython click cloudpickle dask distributed donfig execnet fsspec google-crc32c \
	hypothesis importlib_metadata iniconfig isal Jinja2 lazy-loader locket MarkupSafe msgpack numcodecs partd pluggy psutil \
	Pygments pyhmmer pytest pytest-xdist PyYAML scoring-matrices sortedcontainers tblib toolz tornado tqdm \
	typing_extensions xopen zarr zict zipp zlib-ng
WHEEL_PYTHON ?= 3.12
WHEEL_MACHINE ?= x86_64

GPU_DOWNLOAD = $(PYTHON) -m pip download -q --only-binary=:all: -c constraints.txt -d $(or $(WHEELS),build/wheels) \
	--python-version $(WHEEL_PYTHON) $(foreach glibc,2014 _2_17 _2_24 _2_27 _2_28,--platform manylinux$(glibc)_$(WHEEL_MACHINE))

gpu-wheels:
	$(GPU_DOWNLOAD) --no-deps $(GPU_WHEELS)
	$(GPU_DOWNLOAD) hatchling

ifdef WHEELS
GPU_PYTHON := PYTHONPATH=$(CURDIR)/build/gpu-site $(PYTHON)
GPU_PIP := $(GPU_PYTHON) -m pip install -q --no-index --no-deps --no-build-isolation --target build/gpu-site
GPU_INSTALL := rm -rf build/gpu-site && $(GPU_PIP) $(WHEELS)/*.whl && $(GPU_PIP) --upgrade .
else ifdef EMULATE
GPU_PYTHON := $(BIN)/python
gpu-check: $(CUDA_READY)
else
# An environment of its own, because the CuPy that suits the driver may clash with that of test-cuda.
GPU_PYTHON := $(VENV)-gpu/bin/python
GPU_EXTRA := $$(PYTHONPATH=kernels $(PYTHON) -c 'from gpubio_kernels.gpu.driver import survey; print(survey().extra)')
GPU_INSTALL := $(PYTHON) -m venv $(VENV)-gpu && \
	$(GPU_PYTHON) -m pip install -q -c constraints.txt -e ".[dev,$(GPU_EXTRA)]"
endif

# On a card each step has a time limit, and a failure stops no later step: one run shows all that it can.
gpu_step = env PYTHONUNBUFFERED=1 $(if $(EMULATE),,GPUBIO_TEST_DEVICE=card timeout $(1) env) $(GPU_PYTHON) $(2) || failed=1
GPU_JOBS := $$(n=$$(nproc); echo $$((n < 8 ? n : 8)))

gpu-check:
	$(GPU_INSTALL)
	@failed=0; \
	$(call gpu_step,70,-m $(if $(EMULATE),tests.cuda.emulator,gpubio) doctor); \
	$(call gpu_step,140,-m pytest -q --tb=short --maxfail=10 -n $(GPU_JOBS) -m cuda tests/cuda); \
	$(call gpu_step,250,-m benchmarks.gpu $(DATA)/hmm $(if $(EMULATE),--emulate)); \
	exit $$failed
