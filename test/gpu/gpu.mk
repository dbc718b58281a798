# The checks of the CUDA back end that go beyond the emulator's tests.
#
# make test-cute           the emulator's fragment layouts and our PTX wrappers agree with CuTe's
# make test-sass           no kernel spills, and the hot ones use the tensor cores
# make test-gpu            tests and benchmarks on a GPU, in 10 minutes, with nothing to install
# make test-gpu-rehearsal  the same script on the emulator, at toy sizes
# make test-first-contact  make on any card, faults planted in the tensor-core kernels, and sanitizers
#                          that refuse to run; ONLY="a b" picks tests

GPU_PYTHON ?= python3
SASS_ARCH ?= sm_80

.PHONY: test-cute cute-checks test-sass sass-checks test-gpu gpu-programs test-gpu-rehearsal \
	test-full-cuda test-first-contact first-contact-checks

SASS = PATH="$(abspath $(CUDA_ENV))/bin:$$PATH" python3 test/gpu/sass.py

# ---- CuTe ----

test-cute:
	+@$(call with_cuda_tools,$(MAKE) cute-checks)

cute-checks: $(EMULATED)/layouts $(BUILD)/probes/ours.cubin $(BUILD)/probes/cute.cubin
	@$(EMULATED)/layouts
	@$(SASS) same $(filter %.cubin,$^)

$(EMULATED)/test/gpu/layouts.o: EMULATOR_FLAGS += $(CUTE_INCLUDES)
$(EMULATED)/layouts: $(EMULATED)/test/gpu/layouts.o $(call emulated_objects,$(EMULATOR_SOURCES))
	$(LINK) -lstdc++ -ldl

$(BUILD)/probes/%.cubin: test/gpu/probes.cu test/gpu/cute_wrappers.cuh cuda/hardware.cuh
	@mkdir -p $(@D)
	@echo "  NVCC  $< ($*)"
	@$(NVCC) -std=c++17 -I. $(if $(filter cute,$*),-DON_CUTE $(CUTE_INCLUDES)) $(NVCC_WERROR) \
		-arch=sm_80 -cubin $< -o $@

# ---- Machine code ----

# The program's own objects serve if they are for that card.
build_for = $(MAKE) CUDA_ENV=$(CUDA_ENV) CUDA_ARCH=$1 \
	$(if $(filter-out $1,$(or $(CUDA_ARCH),none)),BUILD=$(BUILD)/$1)

test-sass:
	+@$(call with_cuda_tools,$(call build_for,$(SASS_ARCH)) sass-checks)

# Before sm_80 the tensor-core kernels are never launched, and need only build.
sass-checks: $(CUDA_OBJECTS)
	@$(if $(filter sm_7%,$(CUDA_ARCH)),echo "the kernels build for $(CUDA_ARCH)",$(SASS) kernels $^)

# The part of `make test-full` that needs the toolkit.
test-full-cuda: emulated
	$(RUN_EMULATED_TESTS) --full $(or $(ONLY),$(EMULATED_TESTS))
	$(if $(ONLY),,WHOLE_BUILDS=yes $(MAKE) first-contact-checks ONLY=make_)
	$(if $(ONLY),,for arch in sm_75 sm_80 sm_90 sm_120; do \
		$(MAKE) test-sass SASS_ARCH=$$arch || exit; done)

# ---- On a GPU ----

GPU_BENCH_OBJECTS := $(BUILD)/test/gpu/bench.o $(BUILD)/test/bench/timers/workloads.o
GPU_FOLDER = $(if $(REHEARSAL),$(EMULATED),$(BUILD))
GPU_PROGRAM = $(if $(REHEARSAL),$(EMULATED)/train,$(PROGRAM))

WITH_CUBLAS_DOUBLE = ADAMANT_CUBLAS=$(abspath $(EMULATED)/cublas_double.so)
# For test/gpu/scratch.py.
WITH_BUILD = BUILT=$(abspath $(BUILD)) NVCC=$(NVCC)

# In the rehearsal there are two cards, and doubles of cuBLAS and NCCL.
REHEARSING = EMULATOR_GPUS=2 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader \
	$(WITH_CUBLAS_DOUBLE)
GPU_OPTIONS = $(if $(REHEARSAL),--rehearsal --ranks $(EMULATED)/train-ranks, \
	--ranks $(BUILD)/mpi/train-nccl --sanitizer compute-sanitizer \
	--sanitizer $(dir $(NVCC))compute-sanitizer) $(if $(HAS_NCCL),--has-nccl)

# The script runs the build, so that it too has a time limit and a row in the table.
test-gpu: PROGRAM_UNDER_TEST = $(GPU_PROGRAM)
test-gpu:
	+@$(if $(REHEARSAL),$(REHEARSING)) $(WITH_PROGRAM) python3 -m gpu.run $(GPU_OPTIONS) \
		--python $(GPU_PYTHON) --tests $(GPU_FOLDER)/run-tests --bench $(GPU_FOLDER)/bench-gpu \
		--make '$(MAKE)'

gpu-programs: $(GPU_PROGRAM) $(GPU_FOLDER)/run-tests $(GPU_FOLDER)/bench-gpu

test-gpu-rehearsal: $(if $(NVCC),emulated)
	+@$(call with_nvcc,$(MAKE) test-gpu REHEARSAL=yes GPU_PYTHON=$(ORACLE_ENV)/bin/python)

test-first-contact:
	+@$(call with_nvcc,$(MAKE) first-contact-checks)

first-contact-checks: PROGRAM_UNDER_TEST = $(EMULATED)/train
first-contact-checks: $(PROGRAM) emulated $(EMULATED)/bench-gpu
	$(WITH_PROGRAM) $(WITH_BUILD) $(WITH_CUBLAS_DOUBLE) \
		python3 -m gpu.first_contact $(ONLY)

$(BUILD)/bench-gpu: $(GPU_BENCH_OBJECTS) $(CUDA_OBJECTS) $(LIBRARY) $(BUILD)/found
	$(LINK) $(CUDA_LIBS)

$(EMULATED)/bench-gpu: $(GPU_BENCH_OBJECTS) $(EMULATOR_OBJECTS) $(LIBRARY)
	$(LINK) -lstdc++ -ldl

-include $(BUILD)/test/gpu/bench.d $(EMULATED)/test/gpu/layouts.d
