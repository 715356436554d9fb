PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo kafka lint test generate pins

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[fast,s3,baselines,plots,benchmarks,dev]'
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

generate: install
	$(BIN)/python -m schemas.generate
	$(BIN)/python -m docs.generate

# torch pins its own CUDA packages, and which they are depends on the platform.
pins:
	$(BIN)/pip list --format=freeze --exclude-editable | grep -viE '^(pip|nvidia|cuda|triton)' > constraints.txt
