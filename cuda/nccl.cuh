// The collectives between GPUs. `make MPI=1` builds cuda/nccl.cu if it finds NCCL, and any other
// build has cuda/nccl_absent.cu in its place.
#pragma once

#include "cuda/context.cuh"

// Joins the other ranks from the current card, and fills in the table's three collectives.
void nccl_open(Backend *table);

// Once every stream is idle. Closing it when it is not open does nothing.
void nccl_close();
