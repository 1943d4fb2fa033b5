PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: app demo test test-browser lint bench

demo: $(VENV)/.dev
	$(BIN)/calibrate run bls

app: $(VENV)/.base
	$(BIN)/calibrate serve

test: $(VENV)/.dev
	$(BIN)/pytest -q -n 2 --dist loadfile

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
