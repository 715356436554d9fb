PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo console kafka lint test versions lowest newest gpu generate pins

install: .venv/installed

PIP_INSTALL := $(BIN)/pip install --disable-pip-version-check --no-compile --constraint constraints.txt

# pip compiles nothing, so Python has to keep the byte code of what it imports.
unexport PYTHONDONTWRITEBYTECODE

# Without an NVIDIA GPU, torch's CPU build saves gigabytes. If this index is out of reach, or is set
# to nothing, the next step installs the ordinary build.
TORCH_CPU_INDEX ?= https://download.pytorch.org/whl/cpu

.venv/created: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
ifneq ($(TORCH_CPU_INDEX),)
	@nvidia-smi -L >/dev/null 2>&1 || { \
		echo "No NVIDIA GPU: fetching torch's CPU build, if it can be had"; \
		$(PIP_INSTALL) --index-url '$(TORCH_CPU_INDEX)' --retries 0 --timeout 5 --no-deps torch \
			>/dev/null 2>&1 || true; }
endif
	touch $@

.venv/runnable: .venv/created
	$(PIP_INSTALL) --editable '.[fast]'
	touch $@

.venv/console: .venv/created
	$(PIP_INSTALL) --editable '.[console,fast]'
	touch .venv/runnable $@

.venv/installed: .venv/created
	$(PIP_INSTALL) --editable '.[console,fast,msk,postgres,registry,s3,baselines,plots,benchmarks,dev]'
	touch .venv/runnable .venv/console $@

demo: .venv/runnable
	$(BIN)/ringfence demo $(ARGS)

console: .venv/console
	$(BIN)/ringfence console --demo $(ARGS)

kafka: .venv/runnable
	$(BIN)/python -m deploy.local_kafka

lint: install
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Many tests wait for a broker, so four at a time suit even two cores.
JOBS ?= 4
test: lint
	$(BIN)/pytest --numprocesses=$(JOBS) --dist=loadfile $(ARGS)

# A quick part of the tests, in temporary environments at both ends of what pyproject.toml allows.
LOWEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= python3.15
versions: lowest newest

lowest: install
	$(BIN)/python -m scripts.check_versions lowest $(LOWEST_PYTHON) $(ARGS)

newest: install
	$(BIN)/python -m scripts.check_versions newest $(NEWEST_PYTHON) $(ARGS)

# For a machine that has its own torch: make gpu GPU_PYTHON=python3
GPU_PYTHON ?= $(BIN)/python
gpu: export PYTHONPATH = .:cases:console:core:schemas:trainer:worker
gpu: $(if $(filter $(BIN)/python,$(GPU_PYTHON)),install)
	$(GPU_PYTHON) -m pytest tests/detector
	$(GPU_PYTHON) -m benchmarks.gpu

generate: install
	$(BIN)/python -m scripts.generate_schemas
	$(BIN)/python -m scripts.generate_settings_page

# torch pins its own CUDA packages, and which they are depends on the platform. Four of the pinned
# releases have no wheels for Python 3.15, which takes their newest.
pins:
	$(BIN)/pip list --format=freeze --exclude-editable | grep -viE '^(pip|nvidia|cuda|triton)' \
		| sed -E -e 's/\+cpu$$//' -e '/^(contourpy|numpy|scipy|torch)==/s/$$/; python_version < "3.15"/' \
		> constraints.txt
