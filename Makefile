PYTHON ?= python3
TESTS ?= not slow
BIN := .venv/bin

.PHONY: install demo test accelerator

install: .venv/.installed

.venv/.installed: setup.py constraints.txt
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "maintlog needs Python 3.11 or later")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/maintlog demo

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup -m '$(TESTS)'

accelerator: install
	$(BIN)/python benchmarks/accelerator.py
