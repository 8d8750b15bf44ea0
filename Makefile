PYTHON ?= python3
# The newest releases of our dependencies need Python 3.12 or later.
NEWER_PYTHON ?= python3.12
VENV ?= .venv
# For tests in two processes, where threads would only wait for each other. n_jobs still sets more.
ONE_THREAD = OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive

.PHONY: demo test lint docs test-hosts test-versions test-oldest test-newest test-mlforecast bench

demo: $(VENV)-demo/ready
	$(VENV)-demo/bin/python examples/revenue_forecast.py $(PANEL)

test: $(VENV)/ready
	$(ONE_THREAD) $(VENV)/bin/python -m pytest -n 2 --dist loadfile

lint: $(VENV)/ready
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

docs: $(VENV)/ready
	$(VENV)/bin/python -m mkdocs build --strict

# Needs root and iproute2, to make three hosts out of network namespaces.
test-hosts: $(VENV)/ready
	$(VENV)/bin/python -m pytest tests/hosts/across_hosts.py

# Each set of versions also opens the other's models.
test-versions: test-oldest test-newest
	folder=$$(mktemp -d) && trap 'rm -r $$folder' EXIT && for pair in oldest:newest newest:oldest; do \
		$(VENV)-$${pair%:*}/bin/python tests/versions/exchange.py write $$folder/$$pair && \
		$(VENV)-$${pair#*:}/bin/python tests/versions/exchange.py read $$folder/$$pair || exit 1; \
	done
	$(VENV)-newest/bin/python -m pytest tests/versions/fresh_mlflow.py

test-oldest test-newest: test-%: $(VENV)-%/ready
	$(ONE_THREAD) $(VENV)-$*/bin/python -m pytest -n 2 --dist loadfile

# mlforecast needs pandas 2, so it goes into a folder of its own.
test-mlforecast: $(VENV)/ready
	$(VENV)/bin/python -m pip install --quiet --no-compile --no-deps --upgrade --target $(VENV)/mlforecast \
		mlforecast coreforecast utilsforecast "pandas<3" pytz tzdata
	PYTHONPATH=$(VENV)/mlforecast $(VENV)/bin/python -m pytest -k mlforecast tests/test_other_tools.py

bench: $(VENV)-bench/ready
	for name in everyday totals small interfaces cost drop_in random_configs accuracy speed paper likelihoods \
			lending risk panels serving cluster; do \
		$(VENV)-bench/bin/python benchmarks/$$name.py || exit 1; \
	done

# $(call environment,PYTHON,what to install)
define environment
	$(1) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile $(2)
	touch $@
endef

$(VENV)/ready: pyproject.toml
	$(call environment,$(PYTHON),-e ".[dev]")

$(VENV)-demo/ready: pyproject.toml
	$(call environment,$(PYTHON),-e ".[examples]")

$(VENV)-bench/ready: pyproject.toml
	$(call environment,$(PYTHON),-e ".[bench]")

$(VENV)-oldest/ready: pyproject.toml
	$(call environment,$(PYTHON),-e ".[dev]" $$($(PYTHON) .ci/oldest_versions.py))

$(VENV)-newest/ready: pyproject.toml
	$(call environment,$(NEWER_PYTHON),-e ".[dev]")
