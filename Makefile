PYTHON := lab/python
# The cluster tests mostly wait, so several labs share the cores.
LABS ?= 6
MINUTES ?= 5

.PHONY: demo test lint unit cluster soak bench pack format

demo:
	@lab/run $(PYTHON) -m lab.demo

test: lint unit pack
	CHARM=$$(ls $$PWD/cluster-dns_*.charm) $(MAKE) --no-print-directory cluster

lint:
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

unit:
	$(PYTHON) -m pytest -q tests/unit $(ARGS)

cluster:
	@$(PYTHON) -c 'from lab import install; install.prometheus()'
	$(PYTHON) -m pytest -q --dist worksteal --tx '$(LABS)*popen//python=lab/run $(PYTHON)' tests/cluster $(ARGS)

format:
	$(PYTHON) -m ruff check --fix .
	$(PYTHON) -m ruff format .

soak:
	@lab/run --nodes 3 $(PYTHON) -m lab.soak --minutes $(MINUTES) $(if $(SEED),--seed $(SEED))

bench:
	@$(PYTHON) -m lab.bench $(ARGS)

pack:
	@$(PYTHON) -m lab.pack
