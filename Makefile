# Each target sets up .venv by itself. Pass options with ARGS, as in `make serve ARGS="--port 9000"`.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable

.PHONY: serve test test-slow lint training

serve: .venv/.serving
	$(BIN)/tilehalo serve $(ARGS)

test: .venv/.developing
	$(BIN)/pytest --numprocesses 2 --dist loadfile -k "not firefox" $(ARGS)

# The tests that install the product into clean environments, and those that are repeated in Firefox.
test-slow: .venv/.developing
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "install and not cuda_install" $(ARGS)
	$(BIN)/pytest tests/service/api/test_playground.py -k firefox

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

training: .venv/.training

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.serving: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.training: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[training]'
	touch $@ .venv/.serving

.venv/.developing: pyproject.toml constraints.txt tests/package.json | $(BIN)/python
	$(INSTALL) '.[training,dev]'
	if command -v npm >/dev/null; then npm install --prefix tests --no-package-lock --no-audit --no-fund; fi
	touch $@ .venv/.training .venv/.serving
