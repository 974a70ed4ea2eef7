PYTHON ?= python3
VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
export PATH := $(BIN):$(CURDIR)/.tools/eda/bin:$(CURDIR)/.tools/cuda/bin:$(PATH)

.PHONY: demo test lint tools lock

# Explores, generates and classifies a photograph that scikit-image ships.
demo: $(VENV)/installed
	$(BIN)/codesign explore --workload resnet --out runs/resnet
	$(BIN)/codesign generate runs/resnet --out build/resnet
	$(BIN)/python -c "import skimage.data, PIL.Image; \
	    PIL.Image.fromarray(skimage.data.chelsea()).save('build/cat.jpg', quality=95)"
	$(BIN)/codesign run build/resnet --input build/cat.jpg

test: $(VENV)/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal $(PYTEST_FLAGS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Without one of these programs, its tests skip and say so.
tools: $(VENV)/installed
	PYTHON=$(BIN)/python scripts/install_tools.sh

# Records the newest versions that pyproject.toml allows. Run the tests before committing them.
lock:
	$(PYTHON) -m venv --clear .venv-lock
	.venv-lock/bin/pip install --quiet --editable ".[dev]"
	.venv-lock/bin/pip freeze --exclude-editable > requirements.lock

$(VENV)/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.lock --editable ".[dev]"
	touch $@
