#include "core/backend.h"

DeviceTraits device_traits(DeviceKind kind, int threads) {
    if (kind == DEVICE_CUDA)
        return (DeviceTraits){.kind = kind,
                              .narrow_activations = true,
                              .logit_bytes = 256 * MIB,
                              .workspace_bytes = CUDA_WORKSPACE_BYTES};
    return (DeviceTraits){.kind = kind,
                          .logit_bytes = 64 * MIB,
                          .workspace_bytes =
                              CPU_SHARED_WORKSPACE_BYTES + threads * CPU_THREAD_WORKSPACE_BYTES};
}
