# make test-sharding  the sharded optimizer against one process's, under mpirun

.PHONY: test-sharding

test-sharding: $(BUILD)/mpi/optimizer
	for ranks in 2 3; do $(MPIRUN) -wdir $(<D) -n $$ranks $(abspath $<) || exit; done

$(BUILD)/mpi/optimizer: $(addprefix $(BUILD)/test/,ranks/optimizer.o rig.o support.o) $(MPI_OBJECT) $(LIBRARY)
	$(LINK) $(MPI_LIBS)

-include $(BUILD)/test/ranks/optimizer.d
