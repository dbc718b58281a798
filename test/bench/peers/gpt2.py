"""The benchmark's opponent: GPT-2 training steps in PyTorch, as lean as they can be made.

It prints a round's milliseconds for each step, and its version, as a line of JSON.
"""

import argparse
import ctypes
import importlib
import json
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.cases import Case

Linear = Callable[[Tensor, Tensor, Tensor | None], Tensor]


def prepare_compiler() -> None:
    """conda-forge's PyTorch keeps SLEEF apart, where compiled code does not find it. The compiler
    then takes its trial of the vector instructions for failed, and silently writes scalar loops."""
    for library in Path(sys.prefix, "lib").glob("libsleef.so*"):
        ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
    settings = importlib.import_module("torch._inductor.config").cpp
    settings.vec_isa_ok = settings.use_decompose_tanh = True


class Block(nn.Module):
    def __init__(self, width: int, heads: int, linear: Linear) -> None:
        super().__init__()
        self.heads, self.linear = heads, linear
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.attention_out = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width)
        self.mlp_in = nn.Linear(width, 4 * width)
        self.mlp_out = nn.Linear(4 * width, width)

    def through(self, layer: nn.Linear, x: Tensor) -> Tensor:
        return self.linear(x, layer.weight, layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.through(self.qkv, self.attention_norm(x)).chunk(3, dim=2)
        q, k, v = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.through(self.attention_out, attended.transpose(1, 2).flatten(2))
        hidden = functional.gelu(self.through(self.mlp_in, self.mlp_norm(x)), approximate="tanh")
        return x + self.through(self.mlp_out, hidden)


class Gpt(nn.Module):
    def __init__(self, case: Case, linear: Linear) -> None:
        super().__init__()
        self.linear = linear
        self.tokens = nn.Embedding(case.vocab, case.width)
        self.positions = nn.Embedding(case.context, case.width)
        self.blocks = nn.Sequential(
            *(Block(case.width, case.heads, linear) for _ in range(case.layers))
        )
        self.norm = nn.LayerNorm(case.width)
        for parameter in self.parameters():
            if parameter.dim() == 2:
                nn.init.normal_(parameter, std=0.02)

    def compile_parts(self) -> None:
        """The blocks share one compilation, which so takes a fraction of the whole model's time."""
        for block in self.blocks:
            block.compile(dynamic=False)
        self.score = torch.compile(self.score, dynamic=False)  # type: ignore[method-assign]

    def score(self, x: Tensor, targets: Tensor) -> Tensor:
        logits = self.linear(self.norm(x), self.tokens.weight, None)
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        x = self.tokens(inputs) + self.positions.weight[: inputs.shape[1]]
        return self.score(self.blocks(x), targets)


class Trainer:
    """The model takes inputs and targets, and returns their mean loss."""

    def __init__(self, model: nn.Module, case: Case, device: str, bf16: bool) -> None:
        self.model, self.case, self.device, self.bf16 = model, case, device, bf16
        self.parameters = list(model.parameters())
        matrices = [p for p in self.parameters if p.dim() == 2]
        vectors = [p for p in self.parameters if p.dim() == 1]
        groups = [{"params": matrices}, {"params": vectors, "weight_decay": 0.0}]
        self.optimizer = torch.optim.AdamW(groups, lr=case.lr, fused=True)

    def step_ms(self) -> float:
        windows = torch.randint(256, (self.case.batch, self.case.seq_len + 1), device=self.device)
        started = time.perf_counter()
        with torch.autocast(self.device, dtype=torch.bfloat16, enabled=self.bf16):
            loss = self.model(windows[:, :-1], windows[:, 1:])
        loss.backward()
        nn.utils.clip_grad_norm_(self.parameters, 1.0, foreach=True)
        self.optimizer.step()
        self.optimizer.zero_grad(set_to_none=True)
        loss.item()  # waits for all that is queued on the device
        return 1e3 * (time.perf_counter() - started)


def print_rounds(trainer: Trainer, rounds: Iterable[int]) -> None:
    """Each round is a number of steps."""
    blas = "MKL" if torch.backends.mkl.is_available() else "no MKL"
    version = f"{torch.__version__} ({blas}, {torch.backends.cpu.get_cpu_capability()})"
    for steps in rounds:
        step_ms = [trainer.step_ms() for _ in range(steps)]
        print(json.dumps({"step_ms": step_ms, "version": version}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=lambda text: Case(**json.loads(text)), help="as JSON")
    parser.add_argument("device")
    parser.add_argument("precision", choices=["fp32", "bf16"])
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--onednn", action="store_true", help="for the linear layers, not BLAS")
    parser.add_argument("--serve", action="store_true", help="each line of stdin asks for N steps")
    options = parser.parse_args()

    torch.manual_seed(1)
    torch.set_flush_denormal(True)  # denormal numbers would slow it down
    linear = functional.linear
    if options.onednn:
        from bench.peers.onednn import linear
    with torch.device(options.device):
        model = Gpt(options.case, linear)
    if options.compile:
        prepare_compiler()
        model.compile_parts()
    trainer = Trainer(model, options.case, options.device, options.precision == "bf16")
    print_rounds(trainer, map(int, sys.stdin) if options.serve else [options.case.steps])


if __name__ == "__main__":
    main()
