PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -q --dist worksteal
# The tests and benchmarks start thousands of Pythons, which must not each compile the package.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo down docs docs-reference docs-samples test test-full test-pythons lint bench bench-verify bench-converters bench-trials bench-fixes test-newest scale stress fuzz harm scoreboard scoreboard-fixes cluster-test

# One environment, filled only as far as each target needs.
$(BIN)/python:
	$(PYTHON) -m venv .venv
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[$*]'
	@touch $@

demo: .venv/.example
	@$(BIN)/python examples/demo.py
down: .venv/.example
	@$(BIN)/otel-diag down

# Many of the quick tests wait, so more workers than cores pay off.
test: .venv/.test
	$(PYTEST) -n 4 -m 'not full and not further_case'
test-full: .venv/.dev
	$(PYTEST) -n auto --maxprocesses 4 -m 'full or further_case'
# The other tests are about reports, models and the command line, which depend on neither Python's release nor the SDK's.
SENSITIVE_TO_PYTHON := endings/test_every_ending.py endings/test_stacks.py infra instrument \
	integrations/test_hook_frames.py lending logger record values
SENSITIVE_TO_THE_SDK := export/test_encoding.py export/test_transports.py settings
pytest_in = PYTHONPATH="$(CURDIR)" "$$($(BIN)/python -m tests.support.environments $(1))/bin/python" -m pytest -q \
	--dist worksteal -n 3 -p otel_diag._hosts.pytest_plugin -p no:cacheprovider $(addprefix tests/,$(2))
test-pythons: .venv/.dev
	$(call pytest_in,python-3.14,$(SENSITIVE_TO_PYTHON))
	$(call pytest_in,python-3.10-oldest,$(SENSITIVE_TO_PYTHON) $(SENSITIVE_TO_THE_SDK))
test-newest: .venv/.dev
	DIAG_NEWEST=$$(date +%F) $(PYTEST) -n auto --maxprocesses 4 -m full tests/integrations
lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32 --follow-imports silent otel_diag/_platform/windows*.py otel_diag/_supervisor/windows
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin --follow-imports silent otel_diag/_platform otel_diag/_supervisor/posix
	$(BIN)/lint-imports

docs: .venv/.dev
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict
docs-reference docs-samples: .venv/.dev
	$(BIN)/python -m tools.$(@:docs-%=%)

bench: .venv/.dev
	$(BIN)/python benchmarks/compare.py
bench-verify bench-converters bench-trials bench-fixes: .venv/.dev
	$(BIN)/python benchmarks/$(@:bench-%=%).py
scale: .venv/.test
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/forks.py
	$(BIN)/python benchmarks/zoo.py
stress: .venv/.test
	$(BIN)/python benchmarks/stress.py
	$(BIN)/python benchmarks/faults.py
fuzz: .venv/.test
	$(BIN)/python benchmarks/fuzz.py
harm scoreboard: .venv/.dev
	$(BIN)/python benchmarks/$@.py
scoreboard-fixes: .venv/.dev
	$(BIN)/python benchmarks/scoreboard.py --fix
cluster-test: .venv/.dev
	$(BIN)/python benchmarks/cluster.py
