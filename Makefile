# Each target sets up the environment that it needs. The first run downloads packages.
PYTHON ?= python3
VENV ?= .venv
DEMO_VENV ?= .venv-demo

.PHONY: demo test check compile docs bench

demo: $(DEMO_VENV)/.installed
	$(DEMO_VENV)/bin/emlopt price --plot oranges.png

# One of the tests builds the manual.
test: $(VENV)/.installed-test
	$(MAKE) --jobs 2 check compile
	$(VENV)/bin/pytest -n 2 --dist worksteal

check: $(VENV)/.installed-test
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/lint-imports --no-logo --no-cache
	$(VENV)/bin/mypy

# The tests need the compiled searches, and compiling can use the core that the checks leave free.
compile: $(VENV)/.installed-test
	$(VENV)/bin/python -c "import emlopt; emlopt.compile_now()"

docs: $(VENV)/.installed-test
	$(VENV)/bin/sphinx-build --fail-on-warning --fresh-env docs site

bench: $(VENV)/.installed-bench
	$(VENV)/bin/python -m benchmarks $(ARGS)

# The demo has an environment of its own, so that it runs on the base install alone.
$(DEMO_VENV)/.installed: pyproject.toml | $(DEMO_VENV)/bin/pip
	$(DEMO_VENV)/bin/pip install --editable .
	touch $@

# Most modules of these packages are never imported, so compiling all to bytecode would be a waste.
$(VENV)/.installed-%: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --no-compile --editable ".[$*]"
	touch $@

$(VENV)/bin/pip $(DEMO_VENV)/bin/pip:
	$(PYTHON) -m venv $(@:/bin/pip=)
