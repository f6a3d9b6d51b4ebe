PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-slow lint install install-dev install-vllm

run: .venv/.installed
	$(BIN)/apex train $(ARGS)

test: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n logical --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

test-slow: .venv/.installed-dev
	$(BIN)/pytest -m slow $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/.installed
install-dev: .venv/.installed-dev
install-vllm: .venv-vllm/.installed

$(BIN)/pip .venv-vllm/bin/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(@:/bin/pip=)

.venv/.installed: setup.cfg constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e .
	@touch $@

.venv/.installed-dev: setup.cfg constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e '.[dev]'
	@touch $@ .venv/.installed

# vLLM needs another torch and transformers than the tested ones, so it has an environment of its own.
.venv-vllm/.installed: setup.cfg docker/constraints-cuda.txt | .venv-vllm/bin/pip
	.venv-vllm/bin/pip install -c docker/constraints-cuda.txt -e '.[vllm]'
	@touch $@
