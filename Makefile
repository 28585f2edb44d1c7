# A thin front for CMake. `make help` lists the targets.

BUILD ?= build
PREFIX ?= /usr/local
PYTHON ?= python3
JOBS ?= $(shell nproc)
VENV ?= $(BUILD)/venv
# Also passed on: CMAKE_FLAGS, CTEST_FLAGS, PYTEST_FLAGS, PIP_FLAGS, BENCH_FLAGS and
# TORCH_BENCH_FLAGS.

MAKEFLAGS += --no-print-directory
SYMCOLL := $(BUILD)/bin/symcoll
TOOLS := $(VENV)/installed
TORCH := $(VENV)/installed-torch
PLOTS := $(VENV)/installed-plots
# Bytecode is made on import instead, since most of PyTorch is never imported.
BYTECODE := PYTHONDONTWRITEBYTECODE= PYTHONPYCACHEPREFIX="$(abspath $(VENV))/bytecode"
PIP_INSTALL := $(VENV)/bin/pip install --quiet --disable-pip-version-check --no-compile
# Runs a program of the environment, with the build's Python package as good as installed.
IN_VENV := PATH="$(abspath $(VENV))/bin:$$PATH" PYTHONPATH="$(abspath $(BUILD))/python" \
    SYMCOLL_ADAPTER_DIR="$(abspath $(BUILD))/adapter" $(BYTECODE)
# Without MAKEFLAGS, CMake's own make takes JOBS rather than a job server that it cannot reach.
COMPILE := MAKEFLAGS=--no-print-directory cmake --build $(BUILD) --parallel $(JOBS)

.PHONY: all configure venv adapter demo test test-core test-torch bench bench-mpi bench-torch
.PHONY: faults lint format install clean help
.NOTPARALLEL:

all: configure ## build the library, the command, the examples and the tests
	$(COMPILE)

configure:
	cmake -S . -B $(BUILD) --log-level=WARNING $(CMAKE_FLAGS)

venv: $(TOOLS) $(TORCH) ## install PyTorch and the tools for tests and linting under VENV

adapter: configure venv
	$(COMPILE) --target symcoll symcoll_cli
	$(IN_VENV) python -m symcoll build

demo: configure ## run verified collectives on several ranks, and print their times
	$(COMPILE) --target symcoll_cli all_reduce
	$(SYMCOLL) run -n 4 $(BUILD)/bin/all_reduce
	$(SYMCOLL) bench -n 2 --buffers symmetric --sizes 64,64K,16M \
	    --collective all_reduce,all_gather,reduce_scatter,all_to_all,broadcast
	$(SYMCOLL) bench -n 4 --type f32,bf16 --sizes 64,64K,16M
	$(COMPILE) --target demo_cuda

test: test-core test-torch ## run every test

test-core: all $(PLOTS) ## run the tests that need no PyTorch
	ctest --test-dir $(BUILD) --output-on-failure --no-tests=error $(CTEST_FLAGS)
	$(BYTECODE) $(VENV)/bin/pytest --build-dir=$(BUILD) --ignore=tests/torch $(PYTEST_FLAGS)

# These fork their ranks, so they get a process in which no other test has started threads.
test-torch: adapter ## run the tests of the Python package
	$(IN_VENV) pytest --build-dir=$(BUILD) tests/torch $(PYTEST_FLAGS)

# What cannot be installed or built is shown in the report as not run.
bench: configure ## measure everything, and write one report: BUILD/report.html
	$(COMPILE) --target bench_programs
	-$(COMPILE) --target bench_gpu_programs
	-$(MAKE) $(PLOTS)
	-$(MAKE) adapter
	$(IN_VENV) python3 bench/compare.py --build $(BUILD) --report $(BUILD)/report.html \
	    --torch-flags="$(TORCH_BENCH_FLAGS)" $(BENCH_FLAGS)

bench-mpi: configure ## compare with Open MPI and MPICH (BENCH_FLAGS=--help for shorter runs)
	$(COMPILE) --target bench_programs
	$(PYTHON) bench/compare.py --build $(BUILD) $(BENCH_FLAGS)

bench-torch: adapter ## compare with Gloo under PyTorch (TORCH_BENCH_FLAGS=--help likewise)
	$(IN_VENV) python bench/torch/versus_gloo.py $(TORCH_BENCH_FLAGS)

faults: adapter ## try the same faults on symcoll, Gloo, Open MPI and MPICH
	$(IN_VENV) python bench/faults.py --build $(BUILD)

lint: configure venv ## check formatting, and run clang-tidy, ruff and mypy
	$(IN_VENV) scripts/lint.sh check $(BUILD)

format: $(TOOLS) ## format the C, C++, CUDA and Python sources
	$(IN_VENV) scripts/lint.sh format

install: configure ## build the library and the command, and install them under PREFIX
	$(COMPILE) --target symcoll_installed
	cmake --install $(BUILD) --prefix $(PREFIX)

clean: ## remove the build directory
	@if [ -e "$(BUILD)/CMakeLists.txt" ]; then echo "$(BUILD) holds sources" >&2; exit 1; fi
	rm -rf -- "$(BUILD)"

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 13

$(TOOLS): scripts/requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP_INSTALL) --requirement $<
	touch $@

$(TORCH): tests/torch/requirements.txt | $(TOOLS)
	@echo "Installing PyTorch in $(VENV): about 6 GB with its CUDA libraries"
	$(PIP_INSTALL) --requirement $< $(PIP_FLAGS)
	touch $@

$(PLOTS): bench/requirements.txt | $(TOOLS)
	$(PIP_INSTALL) --requirement $<
	touch $@
