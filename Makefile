# Every target sets up what it needs in .venv. `make PYTHON=python3.12 ...` chooses the interpreter.
PYTHON ?= python3
VENV ?= .venv
FRAMEWORKS_VENV ?= .venv-frameworks
BIN := $(VENV)/bin
PACKAGES := dialects frontend lowering passes reference runtime simulator support targets tools tuning
INSTALLED := build/installed

# The tests start hundreds of Python processes, each of which would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint lit pytest wheel sweep conformance frameworks bench bench-matmul bench-vta docs format clean

demo: $(VENV)/demo.stamp
	$(BIN)/python -m examples.classify

test: lint lit pytest wheel

# mypy and import-linter cannot follow pyproject's package-dir, so they get links in that shape.
lint: $(VENV)/test.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf $(INSTALLED) && mkdir -p $(INSTALLED)/stepwell
	cd $(INSTALLED)/stepwell && ln -s ../../../api/* $(addprefix ../../../,$(PACKAGES)) .
	MYPYPATH=$(INSTALLED) $(BIN)/mypy -p stepwell
	PYTHONPATH=$(INSTALLED) $(BIN)/lint-imports --no-cache

lit: $(VENV)/test.stamp
	$(BIN)/lit --succinct --verbose tests/filecheck

pytest: $(VENV)/test.stamp
	$(BIN)/pytest -q -n auto

wheel: $(VENV)/test.stamp
	$(BIN)/pytest -q -m wheel tests/test_wheel.py

sweep: $(VENV)/test.stamp
	$(BIN)/pytest -q -n auto -m sweep

conformance: $(VENV)/test.stamp
	$(BIN)/python -m tests.conformance $(ARGS)

# PyTorch and TensorFlow take gigabytes, and would constrain the versions that the other tests get.
frameworks:
	$(MAKE) VENV=$(FRAMEWORKS_VENV) $(FRAMEWORKS_VENV)/test-frameworks.stamp
	$(FRAMEWORKS_VENV)/bin/pytest -q tests/frameworks/test_*.py

# Without its dependencies, OpenVINO comes without its telemetry package.
bench: $(VENV)/bench.stamp
	$(BIN)/python -m pip install --quiet --no-deps openvino==2026.5.1
	$(BIN)/python -m benchmarks $(ARGS)

bench-matmul: $(VENV)/bench.stamp
	$(BIN)/python -m benchmarks.matmul

bench-vta: $(VENV)/bench.stamp
	$(BIN)/python -m benchmarks.vta_tiling
	$(BIN)/python -m benchmarks.vta_simulation
	$(BIN)/python -m benchmarks.quantization

docs: $(VENV)/test.stamp
	$(BIN)/python -m docs.generate

format: $(VENV)/test.stamp
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

clean:
	rm -rf build $(VENV) $(FRAMEWORKS_VENV) *.egg-info

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Stepwell needs Python 3.11 or newer; try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/%.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

.PRECIOUS: $(VENV)/%.stamp
