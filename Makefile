# Each target sets up the environment that it needs. The first run downloads packages.
PYTHON ?= python3
VENV ?= .venv
DEMO_VENV ?= .venv-demo

.PHONY: demo test bench

demo: $(DEMO_VENV)/.installed
	$(DEMO_VENV)/bin/emlopt price --plot oranges.png

test: $(VENV)/.installed-test
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/pytest -n 2

bench: $(VENV)/.installed-bench
	$(VENV)/bin/python -m benchmarks $(ARGS)

# The demo has an environment of its own, so that it runs on the base install alone.
$(DEMO_VENV)/.installed: pyproject.toml | $(DEMO_VENV)/bin/pip
	$(DEMO_VENV)/bin/pip install --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --editable ".[$*]"
	touch $@

$(VENV)/bin/pip $(DEMO_VENV)/bin/pip:
	$(PYTHON) -m venv $(@:/bin/pip=)
