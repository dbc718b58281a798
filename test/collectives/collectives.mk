# make test-collectives  the CPU back end's collectives against exact answers, under mpirun

.PHONY: test-collectives

MPIRUN ?= mpirun --allow-run-as-root --oversubscribe --timeout 120

test-collectives: $(BUILD)/mpi/collectives
	for ranks in 2 3 5; do $(MPIRUN) -n $$ranks $< || exit; done

$(BUILD)/mpi/collectives: $(BUILD)/test/collectives/collectives.o $(MPI_OBJECT) $(LIBRARY)
	$(LINK) $(MPI_LIBS)

-include $(BUILD)/test/collectives/collectives.d
