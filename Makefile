# `make demo` and `make test` set up all that they need in .venv. Python 3.11 or newer is required.

PYTHON ?= python3
BIN := .venv/bin
PIP := bin/python -m pip install --quiet --constraint constraints.txt
# On Linux, PyPI's torch is the CUDA build of several GB. The CPU build has an index of its own.
TORCH_CPU_INDEX ?= https://download.pytorch.org/whl/cpu
TORCH := $(shell grep '^torch==' constraints.txt)

.PHONY: install demo test test-long test-windows test-xil lint docs bench suite

install: .venv/master-installed

demo: install
	$(BIN)/xilrl train egr --out runs/demo-$$(date +%Y%m%d-%H%M%S)

test: lint
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not (long or windows or xil)"

test-long: .venv/dev-installed
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "long and not (windows or xil)"

# Needs wine, MinGW and micromamba.
test-windows: .venv/dev-installed .venv/windows/installed
	$(BIN)/pytest -m windows

# Needs micromamba.
test-xil: .venv/dev-installed .venv/mono/bin/mcs
	$(BIN)/pytest -m xil

lint: .venv/dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The key tables of docs/config.md, from the schema.
docs: install
	$(BIN)/python -m docs.config_reference

# Takes about 30 minutes, and needs the machine to itself.
bench: .venv/dev-installed .venv/peers/installed
	$(BIN)/python -m benchmarks.speed .venv/peers/bin/python
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.report
	$(BIN)/python -m benchmarks.sweep

# The peers take about nine hours of one core, unless benchmarks/suite/peers.csv has their results.
# `make suite SUITE=--unseen` adds the two plants that are kept for final defaults.
suite: .venv/peers/suite-installed
	.venv/peers/bin/python -m benchmarks.suite.peers
	.venv/peers/bin/python -m benchmarks.suite runs/suite $(SUITE)

# $(call install-into,FOLDER,REQUIREMENTS)
define install-into
	$(PYTHON) -m venv $1
	@echo "Installing into $1. The first time, this takes a minute or two."
	@$1/$(PIP) --no-deps --no-index '$(TORCH)+cpu' 2>/dev/null \
		|| $1/$(PIP) --no-deps --retries 1 --index-url $(TORCH_CPU_INDEX) '$(TORCH)' \
		|| echo "No CPU build of torch was found, so the default build is used."
	$1/$(PIP) --editable '.[master,xcp]' $2
	touch $@
endef

.venv/master-installed: pyproject.toml constraints.txt
	$(call install-into,.venv)

.venv/peers/installed: pyproject.toml constraints.txt benchmarks/peers.txt
	$(call install-into,.venv/peers,--requirement benchmarks/peers.txt)

.venv/peers/suite-installed: .venv/peers/installed benchmarks/suite.txt benchmarks/suite-models.txt
	.venv/peers/$(PIP) --requirement benchmarks/suite.txt
	.venv/peers/$(PIP) --no-deps --requirement benchmarks/suite-models.txt
	touch $@

.venv/dev-installed: .venv/master-installed
	.venv/$(PIP) --editable '.[dev]'
	touch $@

.venv/windows/installed: pyproject.toml constraints.txt tests/windows/wine.py | .venv/dev-installed
	$(BIN)/python -m tests.windows.wine

# Debian's Mono 6.8 aborts under pythonnet.
.venv/mono/bin/mcs: | .venv/dev-installed
	micromamba create --quiet --yes --override-channels --channel conda-forge --prefix $(CURDIR)/.venv/mono mono=6.12.0.199
