PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: app demo test test-quick test-browser lint bench

demo: $(VENV)/.dev
	$(BIN)/calibrate run bls

app: $(VENV)/.base
	$(BIN)/calibrate serve

test: $(VENV)/.dev
	$(BIN)/pytest -q -n 2 --dist loadfile

# These call the most libraries in the least time.
QUICK := test_imports.py core/test_programs.py data/test_ordinary_files.py data/test_workbook_faults.py \
	inference/test_sampler_parts.py api/test_arviz.py api/test_notebook_use.py sensitivity/test_indices.py \
	model/test_emulator.py simulators/test_direct.py simulators/test_system_dynamics.py \
	monitoring/test_updates.py app/test_data_screen.py app/test_plan_screen.py released validation

test-quick: $(VENV)/.dev
	$(BIN)/pytest -q -n 2 --dist loadfile $(addprefix tests/,$(QUICK))

# Needs Chromium, on the PATH or in $CHROMIUM.
test-browser: $(VENV)/.browser
	$(BIN)/pytest -q browser_tests

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks.speed

# The manual shows what these scripts print and draw, and the commands' own help.
SHOWN := $(patsubst %,build/shown/%.txt,supervision contagion climate supervision_xmile)
SOURCE := $(shell find calibrate models priors -name '*.py' -o -name '*.toml')

.PHONY: docs
docs: $(VENV)/.docs $(SHOWN)
	$(BIN)/python -m typer calibrate.cli.commands utils docs --name calibrate --output build/shown/help.md
	sed -n '/^## /,$$p' build/shown/help.md > build/shown/options.md
	$(BIN)/python -m sphinx --quiet --fresh-env --fail-on-warning --conf-dir docs . build/manual
	@echo Open build/manual/docs/index.html

build/shown/%.txt: examples/%.py $(SOURCE) | $(VENV)/.docs
	mkdir -p $(@D)
	cd $(@D) && "$(abspath $(BIN))/python" ../../$< > $*.part && mv $*.part $*.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "calibrate needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.dev $(VENV)/.bench $(VENV)/.browser $(VENV)/.docs: $(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
