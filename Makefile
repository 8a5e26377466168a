PYTHON ?= python3
BIN := .venv/bin
LABEL_STUDIO_VERSION := 1.23.2
LABEL_STUDIO := .venv-label-studio/installed-$(LABEL_STUDIO_VERSION)
PACKAGES := backend classifiers core corpus detectors runtime selectors tracking workflows
# A strict editable install links each file, so it is repeated when a folder gains or loses one.
FOLDERS := $(shell find $(PACKAGES) -type d -not -name __pycache__)

# These are read from the environment, so that no shell interprets them.
export VIDEO LABELS PEER

# Packages are compiled when they are first imported. If that were not kept, each process would spend seconds on it.
unexport PYTHONDONTWRITEBYTECODE

# The two environments install side by side.
MAKEFLAGS += --jobs=2

.PHONY: install demo test faults lint bench bench-effort

install: .venv/installed

demo: install $(LABEL_STUDIO)
	@$(BIN)/python -m deploy.demo

test: lint $(LABEL_STUDIO)
	@(command -v chromium || command -v chromium-browser || command -v google-chrome) >/dev/null \
		|| $(BIN)/playwright install chromium
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

faults: install $(LABEL_STUDIO)
	FAULTS=full $(BIN)/pytest --quiet tests/label_studio/faults

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(addprefix -p salv.,$(PACKAGES)) -p deploy -p benchmarks
	$(BIN)/lint-imports --no-logo

bench: install $(if $(PEER),$(LABEL_STUDIO))
	$(BIN)/python -m benchmarks.speed $(if $(PEER),--peer "$$PEER")

bench-effort: install
	$(BIN)/python -m benchmarks.effort

.venv/installed: pyproject.toml $(FOLDERS)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]' --config-settings editable_mode=strict
	touch $@

# Label Studio has an environment of its own, since its pins conflict with SALV's.
$(LABEL_STUDIO):
	$(PYTHON) -m venv .venv-label-studio
	.venv-label-studio/bin/pip install --quiet --no-compile label-studio==$(LABEL_STUDIO_VERSION)
	touch $@
