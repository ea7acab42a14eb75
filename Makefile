PYTHON ?= python3
BIN := .venv/bin
LEAVE_OUT := $(shell nvidia-smi -L >/dev/null 2>&1 || echo '/^unsloth/d')

.PHONY: train test lint install

train: .venv/installed
	$(BIN)/dispatchlab train $(ARGS)

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	sed -e "$(LEAVE_OUT)" requirements.txt > .venv/requirements.txt
	$(BIN)/pip install --quiet -r .venv/requirements.txt
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet -e '.[train,dev]'
	touch $@
