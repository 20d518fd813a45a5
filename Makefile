PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
SUITE ?= demo
DEVICES ?=
RELEASE ?= 1.1
BIN := $(VENV)/bin
READY := $(VENV)/.installed
# The test networks are too small for threads to help, so the cores go to processes.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

.PHONY: install bench docs test test-method test-system test-docs test-full test-slurm test-gpu lint leaderboard speed

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

install: $(READY)

bench: $(READY)
	$(BIN)/geoshift bench --suite $(SUITE) $(if $(DEVICES),--devices '$(DEVICES)') $(OPTIONS)

leaderboard: $(READY)
	$(BIN)/geoshift leaderboard build --out site

# The pages that are generated.
docs: $(READY)
	mkdir -p build
	$(BIN)/geoshift methods --markdown > build/methods.md
	$(BIN)/geoshift leaderboard findings $(if $(RELEASE),--release $(RELEASE)) > build/findings.md
	mv build/methods.md build/findings.md docs/

speed: $(READY)
	$(BIN)/pip install --quiet --editable '.[speed]'
	$(BIN)/python -m geoshift.benchmark.speed $(ONLY)

test: $(READY)
	$(PYTEST) -m 'not slow and not system and not docs'

# One process, since each worker would import torch again.
test-method: $(READY)
	$(if $(METHOD),,$(error METHOD is not set. Usage: make test-method METHOD=name))
	OMP_NUM_THREADS=1 $(BIN)/pytest --method '$(METHOD)'

test-system: $(READY)
	$(PYTEST) -m 'system and not slow'

test-docs: $(READY)
	$(PYTEST) -m docs

test-full: $(READY)
	$(PYTEST) -m 'not slurm'
	$(MAKE) test-slurm

test-slurm: $(READY)
	tests/slurm/with-slurm $(BIN)/pytest -m slurm

test-gpu: $(READY)
	$(BIN)/pytest -m gpu

lint: $(READY) build/typing/geoshift
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PYTHONPATH=build/typing $(BIN)/lint-imports --no-cache
	$(BIN)/mypy -p geoshift

# Static tools need the package laid out as it is installed, so they read it through links.
build/typing/geoshift: src/geoshift
	rm -rf $@ && mkdir -p $@
	for part in src/geoshift/[a-z]* src/geoshift/*.py tasks methods benchmark leaderboard; do ln -s ../../../$$part $@/; done
