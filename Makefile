PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo kafka lint test gpu generate pins

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --no-compile --constraint constraints.txt --editable '.[fast,s3,baselines,plots,benchmarks,dev]'
	touch $@

demo: install
	$(BIN)/ringfence demo $(ARGS)

kafka: install
	$(BIN)/python -m deploy.local_kafka

lint: install
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Many tests wait for a broker, so three at a time suit even two cores.
JOBS ?= 3
test: lint
	$(BIN)/pytest --numprocesses=$(JOBS) --dist=loadfile $(ARGS)

# For a machine that has its own torch: make gpu GPU_PYTHON=python3
GPU_PYTHON ?= $(BIN)/python
gpu: export PYTHONPATH = .:core:schemas:trainer:worker
gpu: $(if $(filter $(BIN)/python,$(GPU_PYTHON)),install)
	$(GPU_PYTHON) -m pytest tests/detector
	$(GPU_PYTHON) -m benchmarks.detector gpu

generate: install
	$(BIN)/python -m scripts.generate_schemas
	$(BIN)/python -m scripts.generate_settings_page

# torch pins its own CUDA packages, and which they are depends on the platform.
pins:
	$(BIN)/pip list --format=freeze --exclude-editable | grep -viE '^(pip|nvidia|cuda|triton)' > constraints.txt
