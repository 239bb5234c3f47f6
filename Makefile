# Each target installs the pinned environment that it needs; see scripts/with-env.
JOBS ?= $(shell nproc)
DATA ?= ../shared/data
FAULTS ?= 100
FUZZ_SECONDS ?= 60
SEED ?= 17
PREFIX ?= $(HOME)/.local
IN := scripts/with-env

.PHONY: build programs demo test parity lint format docs fixtures drill fuzz bench bench-corpus bench-tokenizer bench-launcher bench-memory accuracy clean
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

cuda-tests: configured-cuda
	$(IN) cuda cmake --build --preset cuda -j $(JOBS) --target worker_test end_to_end_test

# The CUDA build's training tests. They need no GPU, and use none but for the suites named Gpu.
test-cuda: cuda-tests
	$(IN) cuda ctest --preset cuda -j $(JOBS)

test-gpu: cuda-tests
	$(IN) peers-cuda scripts/test-gpu build-cuda

# A folder that proves Lockstep on a GPU host with no network and no compiler; see docs/gpu.md.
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
	LOCKSTEP_DRILL_FAULTS=$(FAULTS) LOCKSTEP_DRILL_SEED=$(SEED) $(IN) build ctest --preset conda -j $(JOBS) --timeout 86400 --verbose -R Drill

fuzz:
	JOBS=$(JOBS) tests/fuzz/run $(FUZZ_SECONDS)

bench-launcher: programs
	$(IN) peers python benchmarks/launcher.py

bench-corpus: programs
	$(IN) peers python benchmarks/corpus.py

.PHONY: bench-monitors
bench-monitors: programs
	$(IN) peers python benchmarks/monitors.py --data "$(DATA)"

.PHONY: bench-failures
bench-failures: programs
	$(IN) peers python benchmarks/failures.py --data "$(DATA)"

.PHONY: bench-endurance
bench-endurance: programs
	$(IN) peers python benchmarks/endurance.py

bench-memory: programs
	$(IN) peers python benchmarks/memory.py --data "$(DATA)" $(PARTS)

.PHONY: bench-decoders
bench-decoders: programs
	$(IN) peers python benchmarks/decoders.py --data "$(DATA)" $(PARTS)

bench-tokenizer: configured
	$(IN) build cmake --build --preset conda -j $(JOBS) --target tokenizer_probe
	$(IN) peers python benchmarks/tokenizer.py --data "$(DATA)"

bench: programs
	$(IN) build cmake --build --preset conda -j $(JOBS) --target product-rate
	$(IN) peers python benchmarks/speed.py --data "$(DATA)"
	$(IN) peers python benchmarks/overheads.py --data "$(DATA)"

.PHONY: bench-kernels
bench-kernels: configured configured-cuda
	$(IN) build cmake --build --preset conda -j $(JOBS) --target count-ops
	$(IN) peers python benchmarks/kernel_counts.py

.PHONY: bench-embeddings bench-pretraining bench-tuning bench-long-context
bench-embeddings: programs
	$(IN) peers python benchmarks/embeddings.py --data "$(DATA)" $(PARTS)

bench-pretraining: programs
	$(IN) peers python benchmarks/pretraining.py --data "$(DATA)" $(PARTS)

bench-tuning: programs
	$(IN) peers python benchmarks/tuning.py --data "$(DATA)" $(PARTS)

bench-long-context: programs
	$(IN) peers python benchmarks/long_context.py

accuracy: programs
	$(IN) peers python benchmarks/accuracy.py --data "$(DATA)/sst2"

.PHONY: accuracy-published
accuracy-published: programs
	$(IN) peers python benchmarks/accuracy.py --data "$(DATA)/sst2" --output runs/accuracy-published \
	  --model distilbert/distilbert-base-uncased --lr 3e-5 --workers 1 --published 0.913

clean:
	rm -rf build build-*
