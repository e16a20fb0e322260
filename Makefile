PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test test-gpu lint docs

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: try make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/workbench demo

test: setup
	$(BIN)/pytest

# Every check that needs a GPU. It downloads nothing.
test-gpu: setup
	$(BIN)/python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch sees no GPU")'
	$(BIN)/pytest -m gpu

docs: setup
	$(BIN)/python -m workbench.reference > docs/settings.md

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
