# Each target sets up its own environment in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# One process a core, so each keeps to one thread.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto

.PHONY: arm64 demo test test-toolchain

demo: $(VENV)/.installed
	$(BIN)/hwrc train -o runs/demo.hwrc
	$(BIN)/hwrc export runs/demo.hwrc --onnx -o runs/demo.onnx
	$(BIN)/hwrc verify runs/demo.hwrc runs/demo.onnx --data digits
	$(BIN)/hwrc profile runs/demo.hwrc --against vit-1

test: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(PYTEST) -m "not toolchain"

# Emulators, synthesis and other runtimes. A test whose tool is missing skips, and names it.
test-toolchain: $(VENV)/.installed-all
	$(PYTEST) -m toolchain

# An emulated ARM64 Python, for `hwrc verify --runtime arm64` and its tests.
arm64: $(VENV)/.installed
	$(BIN)/python -m hwrc.targets.onnx.arm64

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q torch==2.13.0

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
