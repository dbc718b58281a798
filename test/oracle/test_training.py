"""From the same weights, on the same batches, ten fp32 steps follow torch.optim.AdamW."""

import math
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import torch

from oracle.reference import (
    INSTRUCTION_SETS,
    LONG,
    ODD,
    TINY,
    check_near,
    load_model,
    mean_loss,
    save_random_model,
)
from tools.program import read_steps, train, write_text

LOSS_TOLERANCE = 2e-4
NORM_TOLERANCE = 2e-4  # relative
MOVEMENT_TOLERANCE = 2e-3  # relative, in the Frobenius norm


@dataclass(frozen=True)
class Recipe:
    """Each field is a flag of `train`."""

    seq_len: int
    batch: int = 4
    accumulate: int = 1
    steps: int = 10
    lr: float = 1e-3
    min_lr: float = 1e-4
    warmup: int = 3
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8
    weight_decay: float = 0.1
    clip: float = 0.0
    amsgrad: bool = False
    l2: bool = False
    maximize: bool = False
    decay_all: bool = False
    no_bias_correction: bool = False
    freeze: str = ""

    def flags(self):
        return {
            name: value
            for name, value in asdict(self).items()
            if value is not False and value != ""
        }

    def rate(self, step):
        if step <= self.warmup:
            return self.lr * step / self.warmup
        progress = (step - self.warmup) / (self.steps - self.warmup)
        return self.min_lr + (self.lr - self.min_lr) * (1 + math.cos(math.pi * progress)) / 2


class UncorrectedAdamW(torch.optim.Optimizer):
    """AdamW without its bias correction, for which PyTorch has no option."""

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            (weights,), (beta1, beta2) = group["params"], group["betas"]
            state = self.state[weights]
            state["m"] = beta1 * state.get("m", 0) + (1 - beta1) * weights.grad
            state["v"] = beta2 * state.get("v", 0) + (1 - beta2) * weights.grad**2
            weights *= 1 - group["lr"] * group["weight_decay"]
            weights -= group["lr"] * state["m"] / (state["v"].sqrt() + group["eps"])


def make_optimizer(trained, recipe):
    groups = [
        {"params": [p], "weight_decay": recipe.weight_decay * (recipe.decay_all or p.dim() == 2)}
        for p in trained
    ]
    constants = {"betas": (recipe.beta1, recipe.beta2), "eps": recipe.eps}
    if recipe.no_bias_correction:
        return UncorrectedAdamW(groups, constants)
    kind = torch.optim.Adam if recipe.l2 else torch.optim.AdamW
    return kind(groups, amsgrad=recipe.amsgrad, maximize=recipe.maximize, **constants)


def take_steps(model, recipe, batches, loss_of):
    """Returns each step's loss and gradient norm."""
    for name, weights in model.named_parameters():
        weights.requires_grad = not fnmatch(name, recipe.freeze)
    trained = [p for p in model.parameters() if p.requires_grad]
    optimizer = make_optimizer(trained, recipe)
    history = []
    for step, batch in enumerate(batches, start=1):
        optimizer.zero_grad()
        loss = loss_of(model, batch)
        loss.backward()
        # PyTorch's own fp32 norm of a large tensor is less exact than ours.
        norm = torch.stack([p.grad.double().norm() for p in trained]).norm()
        torch.nn.utils.clip_grad_norm_(trained, recipe.clip or math.inf)
        for group in optimizer.param_groups:
            group["lr"] = recipe.rate(step)
        optimizer.step()
        history.append((loss.item(), norm.item()))
    return history


def train_reference(model, recipe, text):
    """It takes a step's rows in one pass."""
    windows = torch.tensor(list(text)).unfold(0, recipe.seq_len + 1, recipe.seq_len)
    batches = windows.split(recipe.batch * recipe.accumulate)[: recipe.steps]
    return take_steps(model, recipe, batches, mean_loss)


def movement_error(name, start, ours, theirs):
    found, wanted = ours - start, theirs - start
    if not wanted.any():
        assert not found.any(), f"{name} moved"
        return 0
    if name.endswith("c_attn.bias"):
        # Softmax ignores the keys' bias, so its gradient is rounding noise, which Adam magnifies.
        found, wanted = found.view(3, -1)[::2], wanted.view(3, -1)[::2]
    error = ((found - wanted).norm() / wanted.norm()).item()
    return check_near(f"the relative error of {name}'s movement", error, 0, MOVEMENT_TOLERANCE)


def compare_run(start, recipe, reference, history):
    """Holds the folder `run` to the trained reference, and returns the largest differences."""
    if recipe.clip:
        assert any(norm > recipe.clip for _, norm in history), "no step was clipped"

    losses, norms = [], []
    for ours, (loss, norm) in zip(read_steps(Path("run")), history, strict=True):
        step = f"step {ours['step']}'s"
        losses.append(check_near(f"{step} loss", ours["loss"], loss, LOSS_TOLERANCE))
        norms.append(check_near(f"{step} norm ratio", ours["grad_norm"] / norm, 1, NORM_TOLERANCE))

    before, after = load_model(start).state_dict(), load_model("run/latest").state_dict()
    movements = [
        movement_error(name, before[name], after[name], weights.detach())
        for name, weights in reference.named_parameters()
    ]
    return f"loss {max(losses):.0e}, norm {max(norms):.0e}, movement {max(movements):.0e}"


def compare_training(start, recipe, **flags):
    """Trains both from the model in the folder `start`."""
    size = recipe.steps * recipe.batch * recipe.accumulate * recipe.seq_len + 1
    text = write_text(Path("text.txt"), size)
    train(data="text.txt", order="sequential", val_fraction=0, out="run", **recipe.flags(), **flags)
    reference = load_model(start)
    return compare_run(start, recipe, reference, train_reference(reference, recipe, text))


def from_their_weights(shape, recipe, isa="auto"):
    save_random_model("start", shape)
    return compare_training("start", recipe, init="start", isa=isa, sample_every=0)


def from_our_weights(shape, recipe):
    """A step at rate 0 saves the weights that the same seed starts from."""
    flags = {"seed": 7, "sample_every": 0, **asdict(shape)}
    train(lr=0, steps=1, out="start", **flags)
    return compare_training("start/latest", recipe, **flags)


def tests():
    tiny, odd = Recipe(seq_len=TINY.context), Recipe(seq_len=ODD.context, batch=3)
    on_each_isa = {
        "tiny": (TINY, tiny),
        "odd": (ODD, odd),
        "odd_accumulated_clipped": (ODD, replace(odd, accumulate=3, clip=1.0)),
        "long": (LONG, Recipe(seq_len=LONG.context, batch=2, clip=1.0)),
    }
    for name, (shape, recipe) in on_each_isa.items():
        for isa in INSTRUCTION_SETS:
            yield f"training_{name}_{isa}", partial(from_their_weights, shape, recipe, isa)

    variations = {
        "short_rows": replace(odd, seq_len=23),
        "other_constants": replace(odd, beta1=0.8, beta2=0.95, eps=1e-4, weight_decay=2.0),
        # A short memory lets v fall below its maximum within ten steps.
        "amsgrad": replace(odd, amsgrad=True, beta2=0.5),
        "l2": replace(odd, l2=True, clip=1.0),
        "maximize": replace(odd, maximize=True),
        "maximize_l2": replace(odd, maximize=True, l2=True),
        "decay_all": replace(odd, decay_all=True, weight_decay=2.0),
        "no_bias_correction": replace(odd, no_bias_correction=True, lr=2e-4),
        "frozen_layer": replace(odd, freeze="transformer.h.0.*", clip=1.0),
        "frozen_embeddings": replace(odd, freeze="transformer.w?e.weight", clip=1.0),
    }
    for name, recipe in variations.items():
        yield f"training_{name}", partial(from_their_weights, ODD, recipe)

    yield "training_tiny_from_our_init", partial(from_our_weights, TINY, replace(tiny, clip=1.0))
    yield "training_odd_from_our_init", partial(from_our_weights, ODD, odd)
