PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test test-bounds lint chaos kafka stack bench dashboards constraints

demo: $(VENV)/.run  ## Replay the sample log, and write out/report.html
	$(BIN)/stream-som replay replay_logs --out out --set goals.purchase=/checkout/thanks

# The replay compiles the kernels once, and not in each test process at the same time.
test: $(VENV)/.dev  ## Run the tests
	STREAM_SOM_SECRET=unused $(BIN)/stream-som replay replay_logs > /dev/null
	$(BIN)/pytest -q -n 2 --dist worksteal

test-bounds: export NUMBA_BOUNDSCHECK=1
test-bounds: $(VENV)/.dev  ## Run the kernels' tests with every index checked
	STREAM_SOM_SECRET=unused $(BIN)/stream-som replay replay_logs > /dev/null
	$(BIN)/pytest -q -n 2 --dist worksteal tests/_native tests/som tests/logs tests/traffic \
		tests/engine tests/storage tests/test_guarantees.py

lint: $(VENV)/.dev  ## Run ruff and mypy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

chaos: $(VENV)/.dev  ## Run the long tests: 300 mixed faults (or FAULTS=N), and 10 million visitors
	$(BIN)/pytest -q -n 2 -m long -rP

kafka: $(VENV)/.run  ## Start Apache Kafka on loopback
	$(BIN)/python -m devtools.broker

stack: $(VENV)/.run  ## Start Kafka, the feeder, the service and Prometheus
	$(BIN)/python -m devtools.stack

# The peers pin older libraries, so they get an environment of their own.
bench: .cache/bench/.ready  ## Measure against the peers. ONLY=map runs one group.
	.cache/bench/bin/python -m benchmarks $(ONLY)

dashboards: $(VENV)/.dev  ## Write the Grafana dashboards again
	$(BIN)/python deploy/grafana/generate.py

constraints: $(VENV)/.dev  ## Pin the newest versions that work on Python 3.11 and later
	$(PIP) uv
	$(BIN)/uv pip compile --quiet --upgrade --universal --python-version 3.11 --extra dev \
		--no-header --no-annotate pyproject.toml -o constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "stream-som needs Python 3.11 or later; set PYTHON")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) -c constraints.txt -e .
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) -c constraints.txt -e '.[dev]'
	touch $@

.cache/bench/.ready: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .cache/bench
	.cache/bench/bin/python -m pip install --quiet -e '.[dev]' -r benchmarks/requirements.txt
	touch $@
