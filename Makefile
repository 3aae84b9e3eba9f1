PYTHON := lab/python
# The cluster tests mostly wait, so several labs share the cores. More than this slows them all.
LABS ?= $(shell n=$$(nproc); echo $$((2 * n + 1 < 12 ? 2 * n + 1 : 12)))
LAG ?= 0
MINUTES ?= 5
# Or each lab would compile the tests and pytest's plugins for itself.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint unit cluster soak bench pack try-pack format

demo:
	@lab/run $(PYTHON) -m lab.demo

# The libraries are installed first, since the parallel jobs would hold their progress back.
test:
	@$(PYTHON) -c ''
	@$(MAKE) --no-print-directory --jobs=2 --output-sync=target lint try-pack unit
	CHARM=$$(find "$$PWD" -maxdepth 1 -name 'cluster-dns_*.charm') $(MAKE) --no-print-directory cluster

# charmcraft may need root for its build packages. Without, the packed charm's test is skipped.
try-pack:
	rm -f cluster-dns_*.charm
	$(PYTHON) -m lab.pack || [ "$$(id -u)" != 0 ]

lint:
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

unit:
	$(PYTHON) -m pytest -q tests/unit $(ARGS)

cluster:
	@$(PYTHON) -c 'from lab import install; install.prometheus()'
	$(PYTHON) -m pytest -q --dist load --maxschedchunk 1 --tx '$(LABS)*popen//python=lab/run --lag $(LAG) $(PYTHON)' tests/cluster $(ARGS)

format:
	$(PYTHON) -m ruff check --fix .
	$(PYTHON) -m ruff format .

soak:
	@lab/run --nodes 3 $(PYTHON) -m lab.soak --minutes $(MINUTES) $(if $(SEED),--seed $(SEED))

bench:
	@$(PYTHON) -m lab.bench $(ARGS)

pack:
	@$(PYTHON) -m lab.pack
