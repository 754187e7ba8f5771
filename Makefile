PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
TREE := build/tree

.PHONY: run test lint tree bench mutants deep soak track-record repeat

run: $(READY)
	$(BIN)/aftercrash run $(ARGS)

test: $(READY)
	$(BIN)/pytest -n 2 $(ARGS)

lint: tree
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd $(TREE) && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache \
		-p aftercrash -p aftercrash_reference -p benchmarks
	cd $(TREE) && ../../$(BIN)/lint-imports --no-cache --no-logo ../../pyproject.toml

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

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

# The folders as they stand once installed: mypy and import-linter can't see through package-dir.
tree: $(READY)
	rm -rf $(TREE) && mkdir -p $(TREE)
	cp -Rp harness $(TREE)/aftercrash
	cp -Rp adapters counterexamples model scenarios $(TREE)/aftercrash
	cp -Rp reference $(TREE)/aftercrash_reference
	cp -Rp benchmarks $(TREE)

$(READY): pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
