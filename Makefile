# Each target creates the environment that it needs in .venv.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check install --quiet --no-compile -c constraints.txt
UV := $(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt
# Most of what is installed is never imported, and the rest is imported by hundreds of processes.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint proof bench

demo: .venv/installed
	@$(BIN)/python examples/handoff.py $(if $(FILE),"$(FILE)")

test: .venv/installed-dev $(if $(shell command -v npm),tests/node/node_modules)
	$(BIN)/python -m pytest -n 3 --dist worksteal $(if $(ALL),,-m 'not slow')

proof: .venv/installed-dev
	PROOF=long $(BIN)/python -m pytest -s --timeout 0 tests/proof tests/web/test_every_page.py

bench: .venv/installed-bench
	for name in peers shares crowds history review growth lost context clients views serving remote bucket memory search teams sync hooks pages; do \
		echo && echo "## $$name" && $(BIN)/python benchmarks/$$name.py || exit; \
	done

# mypy and import-linter cannot follow the mapping of cli/ and mcp_adapter/ into the package, so they check the built wheel.
lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(UV) --no-deps --target build/wheel .
	cd build/wheel && $(BIN)/mypy --config-file ../../pyproject.toml --strict -p workspace
	cd build/wheel && $(BIN)/lint-imports --no-cache --no-logo ../../pyproject.toml

tests/node/node_modules: tests/node/package.json
	cd tests/node && npm install --silent --no-package-lock --no-audit --no-fund --no-update-notifier --ignore-scripts
	@touch $@

.venv/made:
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	@touch $@

.venv/installed: .venv/made pyproject.toml constraints.txt
	$(PIP) -e .
	@touch $@

# The frameworks are many, and uv installs them in a fraction of pip's time.
.venv/installed-%: .venv/made pyproject.toml constraints.txt
	$(PIP) uv
	$(UV) -e '.[$*]'
	@touch $@
