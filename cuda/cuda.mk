# The CUDA back end is built if nvcc is found; `make NVCC=` leaves it out.
# CUDA_ARCH="sm_86 sm_90" names the cards; the default is those present, or else sm_80.
# `make MPI=1` adds NCCL, if it is in the toolkit or where the C compiler looks.

ifeq ($(origin NVCC),undefined)
NVCC := $(shell command -v nvcc || command -v /usr/local/cuda/bin/nvcc)
endif

# A program has these, and one of cuda/nccl.cu and cuda/nccl_absent.cu.
CUDA_SOURCES := $(filter-out cuda/nccl%,$(sort $(wildcard cuda/*.cu)))
NO_CUDA_OBJECTS := $(BUILD)/cuda/absent.o

ifeq ($(NVCC),)
CUDA_OBJECTS := $(NO_CUDA_OBJECTS)
CUDA_FOUND := none
else
ifeq ($(origin CUDA_ARCH),undefined)
CUDA_ARCH := $(or $(sort $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader \
	2>/dev/null | sed -n 's/^\([0-9][0-9]*\)\.\([0-9]\)$$/sm_\1\2/p')),sm_80)
endif

# nvcc knows where its toolkit is. Only the runtime is linked, statically: cuRAND's Philox is a
# header, and cuBLAS is opened on demand.
nvcc_folders = $(shell $(NVCC) --dryrun -x cu /dev/null 2>&1 | sed -n 's/^.\$$ $1=//p' | \
	tr -d '"' | tr ' ' '\n' | sed -n 's/^$2//p' | grep -v stubs)
CUDA_INCLUDES := $(addprefix -isystem ,$(call nvcc_folders,INCLUDES,-I))
CUDA_LIBRARY_FOLDERS := $(call nvcc_folders,LIBRARIES,-L)
CUDA_LIBS := $(CUDA_LIBRARY_FOLDERS:%=-L%) -lcudart_static -lstdc++ -ldl -lrt

NCCL_LIBS := $(CUDA_LIBRARY_FOLDERS:%=-L%) $(CUDA_LIBRARY_FOLDERS:%=-Wl,-rpath,%) -lnccl
HAS_NCCL = $(shell echo 'int main(void) { return ncclGroupStart(); }' | $(CC) $(CUDA_INCLUDES) \
	-include nccl.h -x c - $(LDFLAGS) $(NCCL_LIBS) -o /dev/null 2>/dev/null && echo yes)
NCCL := $(if $(MPI),$(HAS_NCCL))
CUDA_LIBS += $(if $(NCCL),$(NCCL_LIBS))

CUDA_FOUND := $(NVCC) for $(CUDA_ARCH)$(if $(MPI),; NCCL: $(or $(NCCL),no))
CUDA_OBJECTS := $(CUDA_SOURCES:%.cu=$(BUILD)/%.o) $(BUILD)/cuda/nccl$(if $(NCCL),,_absent).o

# Each card gets machine code, and PTX from which a newer one can make its own.
gencode = $(foreach arch,$1,-gencode arch=$(arch:sm_%=compute_%),code=[$(arch),$(arch:sm_%=compute_%)])
NVCCFLAGS ?= -O3 -lineinfo
# The optimizer must give the CPU's bits, so nothing in it may be fused.
nvcc_flags = -std=c++17 -I. $(NVCCFLAGS) $(if $(findstring adamw,$1),-fmad=false) \
	-Xcompiler -Wall,-Wextra,-ffp-contract=off

$(BUILD)/%.o: %.cu $(BUILD)/found
	@mkdir -p $(@D)
	@echo "  NVCC  $<"
	@$(NVCC) $(call nvcc_flags,$<) $(call gencode,$(CUDA_ARCH)) -MMD -MP -c $< -o $@
endif

-include $(CUDA_OBJECTS:.o=.d)
