BIN := .venv/bin
RUN := scripts/with-docker.sh $(BIN)/python -m

.PHONY: quickstart test setup lint corpus reproducibility accel resolution applications bench bench-build bench-scale

quickstart:
	scripts/quickstart.sh

test:
	scripts/test.sh

setup:
	scripts/setup.sh --tests

lint:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Each takes options through ARGS, as in `make corpus ARGS=--all`.
corpus reproducibility accel resolution applications: setup
	$(RUN) benchmarks.$@ $(ARGS)

bench: bench-build bench-scale

bench-build: setup
	$(RUN) benchmarks.speed

bench-scale: setup
	$(RUN) benchmarks.scale

.NOTPARALLEL:
