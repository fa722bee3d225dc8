# Every target makes its own environment in .venv. Only Python 3.11 or later and make are needed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint test-lan test-slurm test-install test-kill bench reproduce clean

demo: $(VENV)/with-dkm
	rm -rf build/demo
	mkdir -p build/demo
	$(BIN)/dkm shard data/iris.csv --sites 3 --split shuffle --class-column species -o build/demo
	$(BIN)/dkm fit 'build/demo/site{rank}.h5' -k 3 -n 3 --class-column species -o build/demo/result.h5

test: $(VENV)/with-test lint
	$(BIN)/pytest $(ARGS)

lint: $(VENV)/with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# test-lan and test-slurm need root, and the Debian packages that .ci/run lists.
test-lan test-slurm test-install: test-%: $(VENV)/with-test
	$(BIN)/pytest tests/$* $(ARGS)

test-kill: $(VENV)/with-dkm
	$(BIN)/python scripts/kill_runs.py $(ARGS)

# Left set, these two variables would hold the peers to an old BLAS kernel.
bench: $(VENV)/with-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python scripts/bench.py $(ARGS) $(if $(DATA),--data $(DATA))
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python scripts/bench_methods.py $(if $(DATA),--data $(DATA))

# DATA holds the UCI files. OUT=docs renews docs/experiments.md.
reproduce: OUT ?= build/reproduce
reproduce: $(VENV)/with-dkm
	$(if $(DATA),,$(error Name the folder of the UCI files: make reproduce DATA=folder))
	$(BIN)/python scripts/reproduce.py "$(DATA)" -o "$(OUT)" $(ARGS)

clean:
	rm -rf $(VENV) build dist *.egg-info

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/with-dkm: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/with-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
