PYTHON ?= python3
BIN := .venv/bin
LEAVE_OUT := $(shell nvidia-smi -L >/dev/null 2>&1 || echo '/^unsloth/d')
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: train test test-all test-backends test-verifiers gpu-check serve-check lint install

train: .venv/installed
	$(BIN)/dispatchlab train $(ARGS)

test: .venv/installed-dev
	$(PYTEST) -m "not slow" $(ARGS)

test-all: .venv/installed-dev
	$(PYTEST) $(ARGS)

# Unsloth rewrites TRL when it is imported, so each back end has a process and an environment of its own.
test-backends: export OMP_NUM_THREADS = 1
test-backends: .venv-unsloth/installed .venv-vllm/installed
	UNSLOTH_ALLOW_CPU=1 .venv-unsloth/bin/pytest tests/backends/test_unsloth.py $(ARGS)
	.venv-vllm/bin/pytest tests/backends/test_vllm.py $(ARGS)

test-verifiers: .venv-verifiers/installed
	.venv-verifiers/bin/mypy --cache-dir .mypy_cache/verifiers --follow-imports silent \
		src/dispatchlab/integrations/verifiers/*.py
	.venv-verifiers/bin/pytest --confcutdir tests/verifiers tests/verifiers $(ARGS)

# It installs nothing, since a GPU node may have no network.
gpu-check:
	$(if $(wildcard .venv/installed),$(BIN)/python,$(PYTHON)) benchmarks/gpu_check.py $(ARGS)

# Needs ollama, llama-server and llama.cpp's convert_hf_to_gguf.py on the path.
serve-check: .venv/installed
	$(BIN)/python benchmarks/served_export.py $(ARGS)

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
	$(BIN)/pip install --quiet -e '.[train,openenv,dev]'
	touch $@

.venv-unsloth/installed .venv-vllm/installed: .venv-%/installed: .venv/installed-dev
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-$*
	grep -v -e ^unsloth -e ^-e requirements.txt | \
		$(BIN)/uv pip install --quiet --python .venv-$* -r - -e '.[train,$*]' hypothesis pytest
	touch $@

.venv-verifiers/installed: pyproject.toml
	$(PYTHON) -m venv .venv-verifiers
	.venv-verifiers/bin/pip install --quiet -e '.[verifiers]' mypy==2.5.0 pytest==9.2.0
	touch $@
