PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench-rl

demo: .venv/.installed
	mkdir -p out
	$(BIN)/misstep score examples/traces.jsonl -o out/demo.jsonl --report out/demo.html

# Tests start many processes, which would each compile the source where Python may not cache it.
test: .venv/.installed-dev
	$(BIN)/python -m compileall -q -j 0 src
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist loadfile \
		--no-loadscope-reorder

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench-rl: .venv/.installed-dev
	$(BIN)/python benchmarks/rl_gain.py out/rl

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/.installed
