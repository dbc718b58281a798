"""The benchmark's opponent: GPT-2 training steps in PyTorch, as lean as eager mode allows.

It takes a Case as JSON, a device and fp32 or bf16, and prints each step's milliseconds and its
version as JSON.
"""

import json
import sys
import time

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.cases import Case


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.attention_out = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width)
        self.mlp_in = nn.Linear(width, 4 * width)
        self.mlp_out = nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.qkv(self.attention_norm(x)).chunk(3, dim=2)
        q, k, v = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.attention_out(attended.transpose(1, 2).flatten(2))
        return x + self.mlp_out(functional.gelu(self.mlp_in(self.mlp_norm(x)), approximate="tanh"))


class Gpt(nn.Module):
    def __init__(self, case: Case) -> None:
        super().__init__()
        self.tokens = nn.Embedding(case.vocab, case.width)
        self.positions = nn.Embedding(case.context, case.width)
        self.blocks = nn.Sequential(*(Block(case.width, case.heads) for _ in range(case.layers)))
        self.norm = nn.LayerNorm(case.width)
        for parameter in self.parameters():
            if parameter.dim() == 2:
                nn.init.normal_(parameter, std=0.02)

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        x = self.tokens(inputs) + self.positions.weight[: inputs.shape[1]]
        logits = functional.linear(self.norm(self.blocks(x)), self.tokens.weight)
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


def time_steps(model: Gpt, case: Case, device: str, bf16: bool) -> list[float]:
    matrices = [p for p in model.parameters() if p.dim() == 2]
    vectors = [p for p in model.parameters() if p.dim() == 1]
    groups = [{"params": matrices}, {"params": vectors, "weight_decay": 0.0}]
    optimizer = torch.optim.AdamW(groups, lr=case.lr, fused=True)
    step_ms = []
    for windows in torch.randint(256, (case.steps, case.batch, case.seq_len + 1), device=device):
        started = time.perf_counter()
        with torch.autocast(device, dtype=torch.bfloat16, enabled=bf16):
            loss = model(windows[:, :-1], windows[:, 1:])
        loss.backward()
        nn.utils.clip_grad_norm_(matrices + vectors, 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
        loss.item()  # waits for all that is queued on the device
        step_ms.append(1e3 * (time.perf_counter() - started))
    return step_ms


def main() -> None:
    case = Case(**json.loads(sys.argv[1]))
    device, precision = sys.argv[2:]
    torch.manual_seed(1)
    torch.set_flush_denormal(True)  # denormal numbers would slow it down
    with torch.device(device):
        model = Gpt(case)
    blas = "MKL" if torch.backends.mkl.is_available() else "no MKL"
    version = f"{torch.__version__} ({blas}, {torch.backends.cpu.get_cpu_capability()})"
    step_ms = time_steps(model, case, device, bf16=precision == "bf16")
    print(json.dumps({"step_ms": step_ms, "version": version}))


if __name__ == "__main__":
    main()
