# `make demo` and `make test` set up all that they need in .venv. Python 3.11 or newer is required.

PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# On Linux, PyPI's torch is the CUDA build of several GB. The CPU build has an index of its own.
TORCH_CPU_INDEX ?= https://download.pytorch.org/whl/cpu
TORCH := $(shell grep '^torch==' constraints.txt)

.PHONY: install demo test lint

install: .venv/master-installed

demo: install
	$(BIN)/xilrl train egr --out runs/demo-$$(date +%Y%m%d-%H%M%S)

test: lint
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: .venv/dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/master-installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	@echo "Installing into .venv. The first time, this takes a minute or two."
	@$(PIP) --no-deps --no-index '$(TORCH)+cpu' 2>/dev/null \
		|| $(PIP) --no-deps --retries 1 --index-url $(TORCH_CPU_INDEX) '$(TORCH)' \
		|| echo "No CPU build of torch was found, so the default build is used."
	$(PIP) --editable '.[master]'
	touch $@

.venv/dev-installed: .venv/master-installed
	$(PIP) --editable '.[dev]'
	touch $@
