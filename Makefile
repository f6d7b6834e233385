# `make up` starts labrack. Each target installs what it needs first.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 3 --dist loadgroup
PACKAGES := shared gateway servers/research servers/hpc servers/sandbox
BENCH ?= $(basename $(notdir $(wildcard benchmarks/[a-z]*.py)))

.PHONY: up demo setup test test-all test-rest test-live test-setup heavy-setup lint bench docs snapshot lock

up: setup
	@scripts/install-nextflow || true
	@$(BIN)/labrack doctor $(filter --data-dir=% --config=%,$(ARGS)) || true
	@exec $(BIN)/labrack up $(ARGS)

demo: setup
	@$(BIN)/labrack demo

setup: .venv/installed
	@scripts/install-programs

.venv/installed: constraints.txt pyproject.toml shared/testkit/pyproject.toml $(PACKAGES:%=%/pyproject.toml)
	@scripts/install-packages "$(PYTHON)"
	@touch $@

test: test-setup
	$(PYTEST) -m "not heavy and not live"

test-all: heavy-setup
	$(PYTEST) -m "not live" --durations 15

# What `make test` leaves untested when an ordinary user runs it without the reference data.
test-rest: heavy-setup
	$(PYTEST) -m "(heavy or as_root or reference_data) and not live" --durations 15

test-setup: .venv/installed
	@scripts/install-programs tests

heavy-setup: test-setup
	@for script in scripts/heavy/*.sh; do echo $$script; bash $$script || exit; done

test-live: setup
	$(BIN)/pytest -m live

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	@for name in $(BENCH); do echo "== $$name"; \
		PYTHONPATH=tests:gateway/tests:servers/research/tests:servers/sandbox/tests $(BIN)/python -P benchmarks/$$name.py || status=1; done; exit $$status

docs: .venv/installed
	$(BIN)/python scripts/reference.py
	$(BIN)/python scripts/prompts.py

snapshot: .venv/installed
	PYTHONPATH=shared/tests:servers/research/tests:servers/hpc/tests \
		$(BIN)/python tests/test_interface.py $(ARGS)

lock:
	$(BIN)/python scripts/lock.py
