# make emulated-ranks   builds build/emulated/train-ranks: the emulator, MPI, and a double of NCCL
# make test-ranks-cuda  links against the real NCCL, and trains over the double under mpirun;
#                       ONLY="a b" picks tests

# In any build these programs reuse its objects, with cuda/nccl.cu in the place of its stand-in.
with_nccl = $(patsubst %/nccl_absent.o,%/nccl.o,$1) $(MPI_OBJECT) $(LIBRARY)
NCCL_DOUBLE := $(EMULATED)/test/emulator/doubles/nccl_double.o
NCCL_DOUBLE_LIBS = $(MPI_LIBS) -lstdc++ -ldl \
	-Wl,--wrap=ranks_all_reduce,--wrap=ranks_broadcast,--wrap=ranks_send_to_first

.PHONY: emulated-ranks test-ranks-cuda ranks-cuda-checks

emulated-ranks: $(EMULATED)/train-ranks

test-ranks-cuda:
	+@$(if $(HAS_NCCL),$(MAKE) ranks-cuda-checks,$(call skip,nvcc and NCCL))

ranks-cuda-checks: PROGRAM_UNDER_TEST = $(EMULATED)/train-ranks
ranks-cuda-checks: $(addprefix $(EMULATED)/,train-ranks train-without-nccl nccl-calls) \
		$(BUILD)/mpi/train-nccl
	$(WITH_PROGRAM) $(WITH_BUILD) python3 -m ranks.cuda $(ONLY)

$(BUILD)/mpi/train-nccl: $(BUILD)/train.o $(call with_nccl,$(CUDA_OBJECTS))
	$(LINK) $(MPI_LIBS) $(NCCL_LIBS) $(CUDA_LIBS)

$(EMULATED)/train-ranks: $(BUILD)/train.o $(NCCL_DOUBLE) $(call with_nccl,$(EMULATOR_OBJECTS))
	$(LINK) $(NCCL_DOUBLE_LIBS)

$(EMULATED)/train-without-nccl: $(BUILD)/train.o $(EMULATOR_OBJECTS) $(MPI_OBJECT) $(LIBRARY)
	$(LINK) $(MPI_LIBS) -lstdc++ -ldl

$(EMULATED)/nccl-calls: $(EMULATED)/test/ranks/nccl_calls.o $(NCCL_DOUBLE) \
		$(call emulated_objects,$(EMULATOR_SOURCES)) $(MPI_OBJECT) $(LIBRARY)
	$(LINK) $(NCCL_DOUBLE_LIBS)

-include $(NCCL_DOUBLE:.o=.d) $(EMULATED)/test/ranks/nccl_calls.d $(EMULATED)/cuda/nccl.d \
	$(BUILD)/cuda/nccl.d
