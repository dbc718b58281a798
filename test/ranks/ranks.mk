# make test-ranks  the program under a real mpirun; ONLY="a b" picks tests by name

.PHONY: test-ranks

test-ranks: PROGRAM_UNDER_TEST = $(MPI_PROGRAM)
test-ranks: $(MPI_PROGRAM) $(PROGRAM)
	@$(WITH_PROGRAM) TRAIN_WITHOUT_MPI=$(if $(MPI),,$(abspath $(PROGRAM))) python3 -m ranks.run $(ONLY)
