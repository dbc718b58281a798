// Stands in for the collectives in a build without NCCL.
#include "cuda/nccl.cuh"

void nccl_open(Backend * /*table*/) {
    fail("%d ranks on GPUs need NCCL, and this build was made without it; install NCCL and run "
         "make MPI=1 again, or use --device cpu",
         ranks().count);
}

void nccl_close() {}
