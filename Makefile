PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-bounds lint docs benchmark

demo: .venv/installed
	$(BIN)/bagwood fit examples/penguins.csv --target species

test: .venv/installed-test .venv/installed-docs
	$(BIN)/pytest

# The tests of the layers that call kernels, with every index in compiled code checked.
KERNEL_TESTS := analysis formats models resampling runtime tables trees test_pinned_fits.py test_properties.py test_sampling.py
test-bounds: .venv/installed-test
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=.venv/bounds-cache $(BIN)/pytest -m "not process" \
		$(addprefix tests/,$(KERNEL_TESTS)) --ignore tests/tables/files

lint: .venv/installed-lint docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual and the API reference, in site/. A broken link or docstring fails it.
docs: .venv/installed-docs
	$(BIN)/mkdocs build --strict

benchmark: .venv/installed-benchmark
	$(BIN)/python -m benchmarks $(DATA)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@
