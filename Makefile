# `make up` starts labrack. Each target installs what it needs first.
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 3 --dist loadgroup
PACKAGES := shared gateway servers/research servers/hpc servers/sandbox
INSTALLATION = $(filter --data-dir=% --config=%,$(ARGS))
BENCH ?= $(basename $(notdir $(wildcard benchmarks/[a-z]*.py)))

.PHONY: up demo setup test test-all test-rest test-bare test-live test-setup heavy-setup lint bench docs snapshot lock

# labrack starts without the programs that set-up could not install, and the doctor names them.
up: .venv/installed
	@$(BIN)/labrack setup $(INSTALLATION) || true
	@$(BIN)/labrack doctor $(INSTALLATION) || true
	@exec $(BIN)/labrack up $(ARGS)

demo: setup
	@$(BIN)/labrack demo

setup: .venv/installed
	@$(BIN)/labrack setup --without-nextflow || true

# A Python that is named on the command line replaces the one in .venv.
ifeq ($(origin PYTHON),command line)
.PHONY: .venv/installed
NAMED_PYTHON := $(PYTHON)
endif
.venv/installed: constraints.txt pyproject.toml shared/testkit/pyproject.toml $(PACKAGES:%=%/pyproject.toml)
	@scripts/install-packages "$(NAMED_PYTHON)"
	@touch $@

test: test-setup
	$(PYTEST) -m "not heavy and not live"

test-all: heavy-setup
	$(PYTEST) -m "not live" --durations 15

# What `make test` leaves untested when an ordinary user runs it without the reference data.
test-rest: heavy-setup
	$(PYTEST) -m "(heavy or as_root or reference_data) and not live" --durations 15

test-setup: setup
	@command -v redis-server >/dev/null || scripts/apt-install redis-server || true

heavy-setup: test-setup
	@for script in scripts/heavy/*.sh; do echo $$script; bash $$script || exit; done

# The README's commands, and then the pip route, each on a Debian that has only Python and make.
test-bare:
	scripts/bare-debian clone
	scripts/bare-debian pip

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
