PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
FLOORS := .venv/floors

.PHONY: run test floors lint bench detection mutants deep soak track-record repeat

run: $(READY)
	$(BIN)/aftercrash run $(ARGS)

test: $(READY)
	$(BIN)/pytest -n 2 --dist worksteal $(ARGS)

floors: $(READY)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(FLOORS)
	$(BIN)/uv pip install --python $(FLOORS) --resolution lowest-direct --editable .
	$(FLOORS)/bin/pytest -n 2 --dist worksteal $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

detection: $(READY)
	$(BIN)/python -m benchmarks.detection $(ARGS)

mutants: $(READY)
	$(BIN)/aftercrash mutants --profile ci $(or $(ARGS),loopx reference)

deep: $(READY)
	$(BIN)/aftercrash run --profile deep $(ARGS)

track-record: $(READY)
	$(BIN)/python -m benchmarks.track_record $(ARGS)

repeat: $(READY)
	$(BIN)/python -m benchmarks.track_record --times 20 $(ARGS)

soak: $(READY)
	$(BIN)/python -m benchmarks.soak $(or $(ARGS),loopx --profile ci --out out)

$(READY): pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
