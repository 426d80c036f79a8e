PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
EMULATORS := $(VENV)/emulators
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# Idle threads of OpenBLAS and OpenMP would spin on the core that the other half of the tests needs.
PYTEST := OPENBLAS_THREAD_TIMEOUT=4 OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2

.PHONY: install demo bytecode lint style types types-on-windows pytest test test-all test-installs schemas bench clean

install: $(VENV)/installed

demo: install
	@$(BIN)/coordinator rehearse c19 --out demo

# pip compiles a package that it installs, but not an editable one. Where Python may not save bytecode, every command
# would compile it again.
bytecode: $(VENV)/installed-dev
	$(BIN)/python -m compileall -q coordinator fieldtest fieldtest_core models phenotypes site_runner study_packages

lint: style types

style: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

types: $(VENV)/installed-dev
	$(BIN)/mypy

types-on-windows: $(VENV)/installed-dev
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/windows

pytest: bytecode
	$(PYTEST)

test: lint pytest

test-all: lint types-on-windows bytecode $(EMULATORS)/installed
	$(PYTEST) --whole

test-installs: $(VENV)/installed-dev
	$(BIN)/python -m tests.release.installs $(ARGS)

schemas: install
	for kind in study model result; do $(BIN)/coordinator schema $$kind > docs/schemas/$$kind.json; done

bench: bytecode
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf $(VENV) demo build *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --no-compile --editable '.[dev]'
	@# pip would compile on one core, and each library's own tests as well.
	$(BIN)/python -m compileall -q -j 0 -x '/tests?/' $(VENV)/lib
	@# lifelines asks for a pandas below 3, which would keep every other test from the current one. It works with 3.
	$(INSTALL) --no-deps lifelines
	@touch $@ $(VENV)/installed

# The requirements of the two servers clash with ours and with each other's. Of mssql-cli, only a parser is used.
# bqemulator needs two packages that have only pre-releases, and pip does not find a matching pair by itself.
$(EMULATORS)/installed: $(VENV)/installed-dev
	$(INSTALL) zetasql==0.1.5
	$(PYTHON) -m venv $(EMULATORS)/fakesnow
	$(EMULATORS)/fakesnow/bin/python -m pip install --quiet 'fakesnow[server]==0.12.1' 'snowflake-connector-python<5'
	$(PYTHON) -m venv $(EMULATORS)/bqemulator
	$(EMULATORS)/bqemulator/bin/python -m pip install --quiet bqemulator==1.4.0 numpy \
		opentelemetry-instrumentation-fastapi==0.67b1 opentelemetry-instrumentation-grpc==0.67b1
	$(INSTALL) --upgrade --no-deps --platform manylinux1_x86_64 --target $(EMULATORS)/mssql-cli mssql-cli==1.0.0
	@touch $@
