# Every target builds what it needs in .venv, and uses no network but the package index.
PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
BUILD_INPUTS := pyproject.toml setup.py $(shell find feat_core -name '*.px[di]' -o -name '*.pyx' -o -name '*.h')
# In the files' own order: sorted by their number of tests, the wheel's long build would come last.
WORKERS := -n auto --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-floors lint bench sanitize clean

demo: .venv/with-plot
	@mkdir -p build
	$(BIN)/feat compare adult --models ht,feat,fairtree --seeds 3 --report build/demo.html
	@echo "ht is a plain tree. The page with the figures is $(CURDIR)/build/demo.html"

test: .venv/with-dev
	$(BIN)/pytest $(WORKERS) $(ARGS)

# The oldest versions that pyproject.toml allows, which need Python 3.11. river would pull in a newer SciPy.
FLOORS := .venv-floors
test-floors:
	$(PYTHON) -m venv --clear $(FLOORS)
	sed -n '/^dependencies/,/^dev =/p' pyproject.toml | grep -oE '"[^"]+>=[0-9.]+"' \
		| sed -E 's/"//g; s/\[.*\]//; s/>=/==/' > $(FLOORS)/floors.txt
	$(FLOORS)/bin/pip install --quiet --constraint $(FLOORS)/floors.txt --editable ".[plot,sklearn,dask,excel]" \
		build Cython fairlearn hypothesis openpyxl pandas polars pytest pytest-xdist "setuptools>=77"
	$(FLOORS)/bin/pip install --quiet --constraint $(FLOORS)/floors.txt --no-deps river
	PATH="$(CURDIR)/$(FLOORS)/bin:$$PATH" $(FLOORS)/bin/pytest $(WORKERS) \
		-W ignore -W error::feat.FeatWarning $(ARGS)

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint feat_core tests
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

bench: .venv/with-bench
	$(BIN)/python -m bench $(ARGS)

# A copy is built, so that the checkout keeps its fast engine. Python itself leaks at exit, by design.
sanitize: .venv/with-dev
	rm -rf build/sanitize && mkdir -p build/sanitize
	cp -R README.md LICENSE pyproject.toml setup.py bench docs examples feat feat_core tests build/sanitize
	cd build/sanitize && FEAT_SANITIZE=1 ../../$(BIN)/python setup.py -q build_ext --inplace --force
	cd build/sanitize && PYTHONPATH=$$PWD PYTHONMALLOC=malloc FEAT_SANITIZE=1 \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
		LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
		../../$(BIN)/python -m pytest $(WORKERS) $(ARGS)

clean:
	rm -rf .venv .venv-floors build dist *.egg-info feat_core/*.so feat_core/*/*.so

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-%: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
