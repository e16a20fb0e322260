PYTHON ?= $(shell command -v python3.15 || echo python3)
BIN := .venv/bin
NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 15))'

.PHONY: setup demo test test-gpu lint docs

setup: .venv/installed

# A .venv that is missing, half made or from an older Python is made afresh.
ifneq ($(shell $(BIN)/python $(NEW_ENOUGH) 2>/dev/null && test -x $(BIN)/pip && echo usable),usable)
.PHONY: .venv/pyvenv.cfg
.venv/pyvenv.cfg:
	@$(PYTHON) $(NEW_ENOUGH) || { echo "Python 3.15 or newer is needed: try make PYTHON=/path/to/python3.15" >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv
endif

.venv/installed: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/workbench demo

test: setup
	$(BIN)/pytest -n 2

# Every check and benchmark that needs a GPU. It downloads nothing.
test-gpu: setup
	$(BIN)/python -m benchmarks.gpu

docs: setup
	$(BIN)/python -m workbench.reference > docs/settings.md

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
