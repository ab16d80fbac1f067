.PHONY: wheel test-package

wheel: $(READY)
	$(BIN)/uv build -q --wheel

# Installs gpubio as users do. It needs the package index, and Python 3.11 and 3.13 on PATH or under pyenv.
test-package: $(READY)
	$(BIN)/pytest -q -n 2 --dist loadgroup tests/package/check_package.py
