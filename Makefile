PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
# The tests start many commands, and without its bytecode torch takes seconds to import.
unexport PYTHONDONTWRITEBYTECODE
export DVC_NO_ANALYTICS := 1

.PHONY: demo test

demo: .venv/installed
	.venv/bin/snakemake

test: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-logo
	.venv/bin/snakefmt --check Snakefile workflow
	.venv/bin/snakemake --lint
	.venv/bin/pytest -n 2 --dist worksteal
	echo studies extending lab files viewing stores views error_bars | OMP_NUM_THREADS=1 xargs -n 1 -P 2 .venv/bin/python scripts/docs_test.py

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@
