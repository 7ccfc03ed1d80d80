# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint docs bench

demo: .venv/has-base
	$(BIN)/ptokit demo

test: .venv/has-test
	$(BIN)/pytest -q -n auto

test-slow: .venv/has-test
	$(BIN)/pytest -q -n auto -m slow

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python tools/gen_reference.py --check

docs: .venv/has-docs
	$(BIN)/mkdocs build --strict

bench: .venv/has-bench .venv/has-torchao
	$(BIN)/python benchmarks/selection.py
	$(BIN)/python benchmarks/drawn.py
	$(BIN)/python benchmarks/latency.py
	$(BIN)/python benchmarks/kernels.py
	$(BIN)/python benchmarks/matrices.py
	$(BIN)/python benchmarks/formats.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

# torchao is only an oracle for the MX formats, and needs nothing that the extras lack.
.venv/has-torchao: | $(BIN)/python
	$(BIN)/pip install -q --no-deps torchao==0.18.0
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[$*]'
	touch $@
