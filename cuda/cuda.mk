# The CUDA back end is built if nvcc is found; `make NVCC=` leaves it out.
# CUDA_ARCH="sm_86 sm_90" names the targets; by default cuda/targets.sh suits them to the cards.
# `make MPI=1` adds NCCL, if it is in the toolkit or where the C compiler looks.

ifeq ($(origin NVCC),undefined)
NVCC := $(shell command -v nvcc || command -v /usr/local/cuda/bin/nvcc)
endif

# A program has these, and one of cuda/nccl.cu and cuda/nccl_absent.cu.
CUDA_SOURCES := $(filter-out cuda/nccl%,$(call files_in,cuda,*.cu))
NO_CUDA_OBJECTS := $(BUILD)/cuda/absent.o

ifneq ($(NVCC),)
ifeq ($(origin CUDA_ARCH),undefined)
CUDA_TARGETS := $(shell sh cuda/targets.sh $(NVCC))
CUDA_ARCH := $(sort $(patsubst +%,%,$(filter +%,$(CUDA_TARGETS))))
CUDA_REMARKS := $(filter-out +%,$(CUDA_TARGETS))
endif

# nvcc knows where its toolkit is. Only the runtime is linked, statically: cuRAND's Philox is a
# header, and cuBLAS is opened on demand.
nvcc_folders = $(shell $(NVCC) --dryrun -x cu /dev/null 2>&1 | sed -n 's/^.\$$ $1=//p' | \
	tr -d '"' | tr ' ' '\n' | sed -n 's/^$2//p' | grep -v stubs)
CUDA_INCLUDES := $(addprefix -isystem ,$(call nvcc_folders,INCLUDES,-I))
CUDA_LIBRARY_FOLDERS := $(call nvcc_folders,LIBRARIES,-L)
endif

ifeq ($(and $(NVCC),$(CUDA_ARCH)),)
CUDA_OBJECTS := $(NO_CUDA_OBJECTS)
CUDA_FOUND := $(strip none $(CUDA_REMARKS))
else
CUDA_LIBS := $(CUDA_LIBRARY_FOLDERS:%=-L%) -lcudart_static -lstdc++ -ldl -lrt

NCCL_LIBS := $(CUDA_LIBRARY_FOLDERS:%=-L%) $(CUDA_LIBRARY_FOLDERS:%=-Wl,-rpath,%) -lnccl
HAS_NCCL = $(shell echo 'int main(void) { return ncclGroupStart(); }' | $(CC) $(CUDA_INCLUDES) \
	-include nccl.h -x c - $(LDFLAGS) $(NCCL_LIBS) -o /dev/null 2>/dev/null && echo yes)
NCCL := $(if $(MPI),$(HAS_NCCL))
CUDA_LIBS += $(if $(NCCL),$(NCCL_LIBS))

CUDA_FOUND := $(NVCC) for $(strip $(CUDA_ARCH) $(CUDA_REMARKS))$(if $(MPI),; NCCL: $(or $(NCCL),no))
CUDA_OBJECTS := $(CUDA_SOURCES:%.cu=$(BUILD)/%.o) $(BUILD)/cuda/nccl$(if $(NCCL),,_absent).o
endif

# The program repeats the remarks when it is asked for a GPU.
$(NO_CUDA_OBJECTS): $(BUILD)/found
$(NO_CUDA_OBJECTS): override CPPFLAGS += $(if $(CUDA_REMARKS),-DCUDA_REMARKS='"$(CUDA_REMARKS)"')

# sm_XY is machine code, with PTX from which a newer card can make its own. compute_XY is only PTX.
comma := ,
ptx_of = $(1:sm_%=compute_%)
gencode = $(foreach arch,$1,-gencode \
	arch=$(call ptx_of,$(arch)),code=[$(addsuffix $(comma),$(filter sm_%,$(arch)))$(call ptx_of,$(arch))])
NVCCFLAGS ?= -O3
# The optimizer must give the CPU's bits, so nothing in it may be fused.
nvcc_flags = -std=c++17 -I. $(NVCCFLAGS) $(if $(findstring adamw,$1),-fmad=false) \
	-Xcompiler -Wall,-Wextra,-ffp-contract=off
NVCC_WERROR := -Werror all-warnings

$(BUILD)/%.o: %.cu $(BUILD)/found
	@mkdir -p $(@D)
	@echo "  NVCC  $<"
	@$(NVCC) $(call nvcc_flags,$<) $(call gencode,$(CUDA_ARCH)) -Xfatbin -compress-all -MMD -MP \
		$(if $(WERROR),$(NVCC_WERROR)) -c $< -o $@

-include $(CUDA_OBJECTS:.o=.d)
