PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal
CODE := __init__.py $(patsubst %/__init__.py,%,$(wildcard */__init__.py))

.PHONY: demo test slow-test lint wheel-test lowest-test

demo: .venv/.installed
	$(BIN)/wislstd demo

test: .venv/.installed-dev
	$(PYTEST) -m 'not slow'

slow-test: .venv/.installed-dev
	$(PYTEST) -m slow

# mypy cannot see through the editable install, so it reads the package through links.
lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typing/wislstd
	ln -sfn $(abspath $(CODE)) build/typing/wislstd/
	$(BIN)/mypy

wheel-test: .venv/.installed-dev
	bash .ci/try-wheel

lowest-test: .venv/.installed-dev
	bash .ci/try-lowest

# torch goes first, so that nothing else pulls in another build of it.
.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --no-compile -c constraints.txt torch
	$(BIN)/pip install -q --no-compile -c constraints.txt -e .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install -q --no-compile -c constraints.txt -e '.[dev]'
	touch $@
