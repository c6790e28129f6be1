BIN := .venv/bin
RUN := scripts/with-docker.sh $(BIN)/python -m

.PHONY: quickstart test test-all test-fast setup lint compatibility corpus popular reproducibility accel resolution applications projects boards on-demand own-image locks hosts bench bench-build bench-host bench-scale bench-first-run

quickstart:
	scripts/quickstart.sh

test:
	scripts/test.sh

# With the tests marked `extended`, which CI has no time for.
test-all:
	scripts/test.sh -m "" $(ARGS)

# The quick tests, which need neither Docker nor a network.
test-fast:
	@test -x $(BIN)/pytest || scripts/setup.sh --tests
	env -u PYTHONDONTWRITEBYTECODE $(BIN)/pytest -m "not slow and not long" --numprocesses=3 $(ARGS)

setup:
	scripts/setup.sh --tests --benchmarks

lint:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Each takes options through ARGS, as in `make corpus ARGS=--all`.
compatibility corpus popular reproducibility accel resolution applications projects boards locks hosts: setup
	$(RUN) benchmarks.$@ $(ARGS)

on-demand: setup
	$(RUN) benchmarks.on_demand $(ARGS)

own-image: setup
	$(RUN) benchmarks.own_image $(ARGS)

bench: bench-build bench-host bench-scale

bench-build: setup
	$(RUN) benchmarks.speed

bench-host: setup
	$(RUN) benchmarks.host $(ARGS)

bench-scale: setup
	$(RUN) benchmarks.scale

# Deletes builder's images, so `bench` leaves it out.
bench-first-run: setup
	$(RUN) benchmarks.first_run

.NOTPARALLEL:
