# Each target sets up what it needs in a virtual environment of its own making.
PYTHON ?= python3
VENV ?= .venv
TORCH_VENV := .venv-torch
OLD_VENV := .venv-tf215
UV := $(VENV)/bin/uv pip install --quiet --override requirements/overrides.txt
PINNED := --python $(VENV)/bin/python --constraint requirements/constraints.txt

.PHONY: demo test lint test-oldest test-torch test-install bazel benchmarks

demo: $(VENV)/.demo
	$(VENV)/bin/python examples/demo.py

test: $(VENV)/.dev
	$(VENV)/bin/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

# TensorFlow 2.15 needs Python 3.10 or 3.11.
test-oldest: $(OLD_VENV)/.oldest
	$(OLD_VENV)/bin/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile

# PyTorch is large, so it has an environment of its own, without TensorFlow.
test-torch: $(TORCH_VENV)/.torch
	$(TORCH_VENV)/bin/python -c "import torch"
	$(TORCH_VENV)/bin/python -m pytest -q tests/stats/test_torch.py

test-install: $(VENV)/.dev
	PATH="$(abspath $(VENV))/bin:$$PATH" bash .ci/check-install

bazel: $(VENV)/.dev
	bazel test //...; status=$$?; bazel shutdown; exit $$status

benchmarks: $(VENV)/.benchmarks
	@for file in benchmarks/bench_*.py; do echo "## $$file"; $(VENV)/bin/python $$file || exit; done

$(VENV)/bin/uv:
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --constraint requirements/constraints.txt uv

$(VENV)/.demo $(VENV)/.dev $(VENV)/.benchmarks: $(VENV)/.%: pyproject.toml $(wildcard requirements/*.txt) | $(VENV)/bin/uv
	@echo "Installing into $(VENV). The first time takes a minute or two."
	$(UV) $(PINNED) --editable . --requirement requirements/$*.txt
	touch $@

$(OLD_VENV)/.oldest: pyproject.toml $(wildcard requirements/*.txt) | $(VENV)/bin/uv
	$(PYTHON) -m venv $(OLD_VENV)
	$(VENV)/bin/uv pip install --quiet --python $(OLD_VENV)/bin/python --editable . --requirement requirements/oldest.txt
	touch $@

$(TORCH_VENV)/.torch: requirements/torch.txt
	$(PYTHON) -m venv $(TORCH_VENV)
	$(TORCH_VENV)/bin/python -m pip install --quiet --requirement $<
	touch $@
