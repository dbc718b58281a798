"""transformers' models, which are the reference in every oracle test."""

from dataclasses import dataclass

import torch
from transformers import AutoModelForCausalLM, GPT2Config, GPT2LMHeadModel

from tools.program import info

INSTRUCTION_SETS = info()["isa"]


@dataclass(frozen=True)
class Shape:
    layers: int
    heads: int
    width: int
    context: int
    vocab: int


TINY = Shape(layers=4, heads=4, width=128, context=64, vocab=256)
ODD = Shape(layers=2, heads=3, width=60, context=37, vocab=263)  # no tile divides any of these
LONG = Shape(layers=1, heads=2, width=128, context=300, vocab=2111)  # several tiles of each


def save_random_model(folder, shape, spread=0.02):
    """Saves a model whose matrices have this standard deviation."""
    torch.manual_seed(1)
    config = GPT2Config(
        n_layer=shape.layers,
        n_head=shape.heads,
        n_embd=shape.width,
        n_positions=shape.context,
        vocab_size=shape.vocab,
        initializer_range=spread,
        attn_pdrop=0.0,
        embd_pdrop=0.0,
        resid_pdrop=0.0,
        bos_token_id=None,
        eos_token_id=None,
    )
    disturb_vectors(GPT2LMHeadModel(config)).save_pretrained(folder)


@torch.no_grad()
def disturb_vectors(model):
    """Biases start at 0 and gains at 1, which would hide a forgotten one."""
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter += 0.05 * torch.randn_like(parameter)
    return model


def load_model(folder):
    """Opens a folder in fp32 without dropout, and insists that it holds exactly its tensors."""
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values()), f"from_pretrained reports {report}"
    return model.eval()


def mean_loss(model, windows):
    """The mean cross-entropy over windows [rows, tokens + 1]."""
    logits = model(windows[:, :-1]).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())


@torch.no_grad()
def text_loss(model, text, context=None):
    """The mean cross-entropy of every byte but the first, in consecutive windows."""
    context = context or model.config.max_position_embeddings
    windows = [text[start : start + context + 1] for start in range(0, len(text) - 1, context)]
    total = sum(mean_loss(model, torch.tensor([list(w)])).item() * (len(w) - 1) for w in windows)
    return total / (len(text) - 1)


def check_near(what, found, wanted, tolerance):
    """Returns the difference. NaN is near nothing."""
    difference = abs(found - wanted)
    assert difference <= tolerance, f"{what} is {found}, not {wanted} within {tolerance:.1e}"
    return difference
