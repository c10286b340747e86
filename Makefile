PYTHON ?= python3
# uv lives in a folder of its own, so Python and make are all that a machine needs.
UV := .tools/uv/bin/uv
BIN := $(CURDIR)/.venv/bin

.PHONY: setup benchmark-setup demo demo-keras demo-workers demo-mirrored test test-long lint record library-calls

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv

setup: $(UV)
	$(UV) sync --quiet --locked --extra tensorflow --python $(PYTHON)

benchmark-setup: $(UV)
	$(UV) sync --quiet --locked --extra tensorflow --group benchmarks --python $(PYTHON)

# `fix --diff` exits 1 when it has a patch to show.
demo: setup
	cd samples/tfrecord_helper && { $(BIN)/tfdata-migrate fix --diff . || test $$? = 1; }
	cd samples/tfrecord_helper && $(BIN)/tfdata-migrate verify train.py

# Rewrites a copy of the sample, and runs a script for TensorFlow 2 on it.
ON_TF2 = copy=$$(mktemp -d) && trap 'rm -rf "$$copy"' EXIT && cp -R samples/keras_fit/legacy/. "$$copy" \
	&& (cd "$$copy" && $(BIN)/tfdata-migrate fix $(1) .) && PYTHONPATH="$$copy" $(BIN)/python samples/keras_fit

demo-keras: setup
	$(call ON_TF2,--tf2)/fit.py

demo-workers: setup
	$(call ON_TF2,--distribute)/serve.py

demo-mirrored: setup
	$(call ON_TF2,--distribute)/mirror.py

test: setup
	$(BIN)/pytest --numprocesses 3 --dist worksteal

# The slowest tests, which are marked `long`.
test-long: setup
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m long

# The calls that the analysis understands are read off TensorFlow 1.15, and slim's names off `tf_slim`.
library-calls:
	$(TFDATA_MIGRATE_TF1_PYTHON) tools/list_library_calls.py > migrate/analysis/tf/library_calls.txt
	$(BIN)/python tools/list_slim_names.py > migrate/rewrite/respell/slim_names.txt

# After a change to what `fix` writes or says. Review the result with `git diff`.
record: setup
	TFDATA_MIGRATE_RECORD=1 $(BIN)/pytest --quiet --numprocesses 2 tests/codemod/test_recorded.py

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
