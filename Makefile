PYTHON ?= python3
VENV ?= .venv
PIP = $(VENV)/bin/python -m pip install --quiet --no-compile --constraint constraints.txt
UV ?= build/uv/bin/uv
# PyTorch moves only by an edit here: it is a download of gigabytes, and the speed figures depend on it.
HELD = torch==2.14.1 torchvision==0.29.1

.PHONY: install demo test lint constraints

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

# Pins what setup.cfg has gained and drops what it has lost. ARGS=--upgrade also moves the other pins.
constraints: | $(UV)
	printf '%s\n' pip $(HELD) | $(UV) pip compile setup.cfg - --all-extras --quiet $(ARGS) \
		--python-version 3.11 --python-platform linux --no-annotate \
		--custom-compile-command 'make constraints' --output-file constraints.txt

build/uv/bin/uv:
	$(PYTHON) -m venv build/uv
	build/uv/bin/python -m pip install --quiet --no-compile uv

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)
	$(PIP) --upgrade pip

$(VENV)/.installed: setup.cfg constraints.txt | $(VENV)/bin/python
	$(PIP) --build-constraint constraints.txt --editable .
	touch $@

# PaddleOCR brings an OpenCV that needs libGL, into the same folder as the headless one. The last one wins.
$(VENV)/.installed-dev: setup.cfg constraints.txt | $(VENV)/bin/python
	$(PIP) --build-constraint constraints.txt --editable '.[dev,paddle,tensorboard]'
	$(PIP) --force-reinstall --no-deps opencv-python-headless
	touch $@ $(VENV)/.installed
