# Every target sets up what it needs in .venv. Set-up talks on standard error, so `make run ARGS=--json` can be piped.
PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# uv is several times faster, but only pip follows pip's configuration, such as a company's mirror.
install_packages = $(UV) $(1) >&2 || $(PIP) $(1) >&2

.PHONY: install run test lint unit bench constraints
.DEFAULT_GOAL := install

install: .venv/installed

run: .venv/installed
	@$(BIN)/cvrflow run $(ARGS)

test: lint
	$(BIN)/pytest --doctest-modules src/cvrflow --import-mode=importlib --ignore=src/cvrflow/__main__.py -q
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

unit: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile tests/unit $(ARGS)

bench: .venv/installed-bench
	@$(BIN)/python -m benchmarks $(ARGS)

# Pins what pyproject.toml asks for. ARGS=--upgrade moves the pins forward.
constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml \
		--extra dask --extra postgres --group dev --group bench --output-file constraints.txt $(ARGS)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("cvrflow needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	@$(PYTHON) -m venv .venv
	@$(PIP) 'pip>=25.1' uv >&2

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing cvrflow into .venv" >&2
	@$(call install_packages,--editable .)
	@$(BIN)/python -m compileall -q src/cvrflow components flows infra registry >&2
	@touch $@

.venv/installed-dev: .venv/installed
	@echo "Installing the development tools and PyTorch" >&2
	@$(call install_packages,--editable '.[dask$(comma)postgres]' --group dev)
	@# With pip, which takes a CPU build of PyTorch where its configuration offers one.
	@$(PIP) torch==2.13.0 >&2
	@touch $@

.venv/installed-bench: .venv/installed-dev
	@echo "Installing the benchmarks' peers" >&2
	@$(call install_packages,--group bench)
	@# Alone, so that it cannot bring another PyTorch.
	@$(PIP) --no-deps deepctr-torch==0.3.0 >&2
	@touch $@

comma := ,
