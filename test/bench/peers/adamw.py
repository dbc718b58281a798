"""PyTorch's fused fp32 AdamW on gpt2's tensors: a step for each line of input, timed in JSON."""

import json
import sys
import time

import torch

WIDTH, LAYERS, CONTEXT, VOCAB = 768, 12, 1024, 50257


def gpt2_shapes() -> list[tuple[int, ...]]:
    norm: list[tuple[int, ...]] = [(WIDTH,), (WIDTH,)]
    layer = 2 * norm
    for inputs, outputs in (1, 3), (1, 1), (1, 4), (4, 1):
        layer += [(inputs * WIDTH, outputs * WIDTH), (outputs * WIDTH,)]
    return [(VOCAB, WIDTH), (CONTEXT, WIDTH), *LAYERS * layer, *norm]


def main() -> None:
    torch.set_num_threads(int(sys.argv[1]))
    weights = [0.02 * torch.randn(shape) for shape in gpt2_shapes()]
    for weight in weights:
        weight.grad = 1e-4 * torch.randn_like(weight)
    optimizer = torch.optim.AdamW(weights, lr=3e-4, fused=True)
    parameters = sum(weight.numel() for weight in weights)
    sizes = {"parameters": parameters, "bytes": 7 * 4 * parameters}  # g in; w, m and v in and out
    for _ in sys.stdin:
        began = time.perf_counter()
        torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        clipped = time.perf_counter()
        optimizer.step()
        ended = time.perf_counter()
        times = {"norm_ms": 1e3 * (clipped - began), "update_ms": 1e3 * (ended - clipped)}
        print(json.dumps(times | sizes), flush=True)


if __name__ == "__main__":
    main()
