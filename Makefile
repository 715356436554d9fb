PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo kafka lint test pins

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[fast,baselines,plots,benchmarks,dev]'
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

test: lint
	$(BIN)/pytest $(ARGS)

# torch pins its own CUDA packages, and which they are depends on the platform.
pins:
	$(BIN)/pip list --format=freeze --exclude-editable | grep -viE '^(pip|nvidia|cuda|triton)' > constraints.txt
