"""The opponent for SmolLM2: transformers' own Llama, with fused AdamW.

Each line of stdin asks for a round of so many steps, which it reports as bench.peers.gpt2 does.
"""

import argparse
import sys

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import LlamaConfig, LlamaForCausalLM

from bench.cases import SMOLLM2, SMOLLM2_KEY_HEADS, SMOLLM2_MLP_WIDTH
from bench.peers.gpt2 import Trainer, prepare_compiler, print_rounds
from bench.peers.onednn import linear


class OneDnnLinear(nn.Linear):
    """With a class for all of them, the layers share one compilation."""

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


class Scored(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        config = LlamaConfig(
            num_hidden_layers=SMOLLM2.layers,
            num_attention_heads=SMOLLM2.heads,
            num_key_value_heads=SMOLLM2_KEY_HEADS,
            hidden_size=SMOLLM2.width,
            intermediate_size=SMOLLM2_MLP_WIDTH,
            vocab_size=SMOLLM2.vocab,
            tie_word_embeddings=True,
            use_cache=False,
        )
        self.llama = LlamaForCausalLM(config)

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(self.llama(inputs).logits.flatten(0, 1), targets.flatten())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true", help="each layer")
    parser.add_argument("--onednn", action="store_true", help="for the linear layers, not BLAS")
    parser.add_argument("--autocast", action="store_true", help="multiply in bf16")
    options = parser.parse_args()

    torch.set_flush_denormal(True)
    model = Scored()
    if options.onednn:
        for module in model.modules():
            if isinstance(module, nn.Linear):
                module.__class__ = OneDnnLinear
    if options.compile:
        prepare_compiler()
        for layer in model.llama.model.layers:
            layer.compile(dynamic=False)
    print_rounds(Trainer(model, SMOLLM2, "cpu", bf16=options.autocast), map(int, sys.stdin))


if __name__ == "__main__":
    main()
