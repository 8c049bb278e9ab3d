PYTHON ?= python3
VENV ?= .venv
PIP = $(VENV)/bin/python -m pip install --quiet

.PHONY: install demo test lint

install: $(VENV)/.installed

demo: $(VENV)/.installed
	$(VENV)/bin/lstmr demo $(ARGS)

test: $(VENV)/.installed-dev
	$(VENV)/bin/python -m pytest $(ARGS)

lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy pipeline model cli manifests
	$(VENV)/bin/lint-imports

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)
	$(PIP) --upgrade pip

$(VENV)/.installed: setup.cfg | $(VENV)/bin/python
	$(PIP) --editable .
	touch $@

# PaddleOCR brings an OpenCV that needs libGL, into the same folder as the headless one. The last one wins.
$(VENV)/.installed-dev: setup.cfg | $(VENV)/bin/python
	$(PIP) --editable '.[dev,paddle,tensorboard]'
	$(PIP) --force-reinstall --no-deps opencv-python-headless
	touch $@ $(VENV)/.installed
