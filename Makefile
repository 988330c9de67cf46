# Asked from outside this folder, where a version manager does not insist on .python-version.
PYTHON ?= $(shell cd / && for name in python3.14 python3.15 python3; do \
	$$name -c 'import sys; print(sys.executable)' 2>/dev/null && break; done)
BIN := .venv/bin
INSTALLED := .venv/.installed
# Small networks share cores badly, so each core takes test files of its own.
# httpcore2 overflows on a time-out of over 24 days, which a machine behind a slow mirror may have set.
PYTEST := HF_HUB_ETAG_TIMEOUT=86400 OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: bench demo label test test-all lint

demo: $(INSTALLED)
	test -f demo/phantoms/data_list.json || $(BIN)/thyroid-us phantoms --output demo/phantoms --patients 1
	$(BIN)/thyroid-us analyze demo/phantoms/studies --output demo/report --overwrite

test: lint
	$(PYTEST) -m "not slow"

test-all: lint label
	$(PYTEST)

label: .venv/.label

bench: label
	$(BIN)/pip install --quiet -e ".[bench]"
	$(BIN)/python benchmarks/speed.py "$${THYROID_DATA:?set it to the folder of the public sets}"
	$(BIN)/python benchmarks/workflow.py "$$THYROID_DATA"
	$(BIN)/python benchmarks/race.py "$$THYROID_DATA"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.label: $(INSTALLED) thyroid_us/label/pinned.py
	$(BIN)/thyroid-us install-label
	touch $@

$(INSTALLED): pyproject.toml requirements.txt .python-version
	"$(PYTHON)" -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt
	touch $@
