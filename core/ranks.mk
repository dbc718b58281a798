# `make MPI=1` builds a program that can run as several ranks. MPICC names the compiler wrapper to
# ask for MPI's flags; without one, pkg-config is asked.
#
# make build/mpi/train  links such a program for the CPU beside the default one, from its objects

override MPI := $(filter 1 yes,$(MPI))
MPICC ?= mpicc

MPI_FLAGS = $(shell $(MPICC) -show 2>/dev/null || pkg-config --cflags --libs mpi-c 2>/dev/null)
mpi_flags = $(filter $1,$(or $(MPI_FLAGS),$(error MPI was not found: neither $(MPICC) nor \
	pkg-config knows it. Run `make setup`, install libopenmpi-dev, or pass MPICC=path/to/mpicc)))
MPI_INCLUDES = $(patsubst -I%,-isystem %,$(call mpi_flags,-I% -D%))
MPI_LIBS = $(call mpi_flags,-L% -l% -Wl%)

MPI_SOURCE := core/ranks_mpi.c
MPI_OBJECT := $(BUILD)/core/ranks_mpi.o
MPI_PROGRAM := $(BUILD)/mpi/train
UNUSED_RANKS := $(if $(MPI),core/ranks_one.c,$(MPI_SOURCE))

ifneq ($(MPI),)
LDLIBS += $(MPI_LIBS)
endif
