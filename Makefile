# Each target installs the pinned environment that it needs; see scripts/with-env.
JOBS ?= $(shell nproc)
DATA ?= ../shared/data
FAULTS ?= 100
FUZZ_SECONDS ?= 60
SEED ?= 17
PREFIX ?= $(HOME)/.local
IN := scripts/with-env

.PHONY: build programs demo test test-all parity parity-offline lint format docs fixtures drill fuzz bench clean
.NOTPARALLEL:

build: configured
	$(IN) build cmake --build --preset conda -j $(JOBS)

programs: configured
	$(IN) build cmake --build --preset conda -j $(JOBS) --target lockstep lockstep-worker

cuda: configured-cuda
	$(IN) cuda cmake --build --preset cuda -j $(JOBS) --target lockstep lockstep-worker

# A build folder from an earlier environment names a compiler and libraries that no longer apply.
configure = prefix=$$($(IN) $1) && { grep -qsF "$$prefix/bin/c++" $2/CMakeCache.txt && test -e $2/build.ninja \
  || $(IN) $1 cmake --preset $3 --fresh; }
.PHONY: configured configured-cuda cuda cuda-tests test-cuda test-gpu
configured:
	@$(call configure,build,build,conda)
configured-cuda:
	@$(call configure,cuda,build-cuda,cuda)

.PHONY: install install-cuda
install: programs
	$(IN) build cmake --install build --prefix "$(PREFIX:~/%=$(HOME)/%)"

install-cuda: cuda
	$(IN) cuda cmake --install build-cuda --prefix "$(PREFIX:~/%=$(HOME)/%)"

.PHONY: package try-installs
package:
	$(IN) package rattler-build build --recipe conda/recipe.yaml --channel conda-forge --output-dir build-package

try-installs:
	tests/try_installs $(PARTS)

demo: programs
	build/bin/lockstep train configs/demo.yaml save_overwrite=true --nproc-per-node 2

test: build
	$(IN) build ctest --preset conda -j $(JOBS)

# What a release must pass beside .ci/run.
test-all:
	LOCKSTEP_TEST_ALL=1 $(MAKE) test test-cuda parity

cuda-tests: configured-cuda
	$(IN) cuda cmake --build --preset cuda -j $(JOBS) --target worker_test end_to_end_test

# The CUDA build's training tests. They need no GPU, and use none but for the suites named Gpu.
test-cuda: cuda-tests
	$(IN) cuda ctest --preset cuda -j $(JOBS)

test-gpu: cuda-tests
	$(IN) peers-cuda scripts/test-gpu build-cuda

# An archive that proves Lockstep on a GPU host with no network and no compiler; see docs/gpu.md.
.PHONY: gpu-kit
gpu-kit:
	@$(call configure,gpu-kit,build-kit,gpu-kit)
	$(IN) gpu-kit cmake --build --preset gpu-kit -j $(JOBS)
	$(IN) gpu-kit scripts/pack-gpu-kit build-kit build-kit/lockstep-gpu-kit

.PHONY: test-asan test-tsan
test-asan:
	@$(call configure,build,build-asan,asan)
	$(IN) build cmake --build --preset asan -j $(JOBS)
	$(IN) build ctest --preset asan -j $(JOBS)

# With the plain worker, since ThreadSanitizer cannot see how OpenMP and LibTorch order their threads.
test-tsan: programs
	@$(call configure,build,build-tsan,tsan)
	$(IN) build cmake --build --preset tsan -j $(JOBS)
	ln -sf ../../build/bin/lockstep-worker build-tsan/bin/
	$(IN) build ctest --preset tsan -j $(JOBS)

parity: build
	LOCKSTEP_DATA="$(DATA)" $(IN) peers pytest
	$(IN) transformers4 pytest tests/parity/test_tokenizers.py -k 'saved or smollm2_has'

# The comparisons on tiny models, which need neither the hub nor data.
parity-offline: build
	$(IN) peers pytest -m 'not online'

lint: build cuda
	scripts/lint

format:
	scripts/lint --fix

docs: programs
	build/bin/lockstep help config > docs/configuration.md

fixtures:
	$(IN) peers python tests/parity/record_tokenizers.py
	$(IN) peers python tests/parity/record_training.py
	$(IN) peers python tests/parity/record_language.py

drill: build
	LOCKSTEP_TEST_ALL=1 LOCKSTEP_DRILL_FAULTS=$(FAULTS) LOCKSTEP_DRILL_SEED=$(SEED) $(IN) build ctest --preset conda -j $(JOBS) --timeout 86400 --verbose -R Drill

fuzz:
	JOBS=$(JOBS) tests/fuzz/run $(FUZZ_SECONDS)

# `make bench NAME=memory PARTS=savers` runs benchmarks/memory.py. docs/performance.md names them all.
NAME := speed overheads
bench_flags = $(if $(filter $1,corpus endurance kernel_counts launcher long_context),,--data "$(DATA)")
bench: programs $(if $(filter kernel_counts,$(NAME)),configured-cuda)
	$(IN) build cmake --build --preset conda -j $(JOBS) --target count-ops product-rate tokenizer_probe
	$(foreach name,$(NAME),$(IN) peers python benchmarks/$(name).py $(call bench_flags,$(name)) $(PARTS) &&) true

clean:
	rm -rf build build-*
