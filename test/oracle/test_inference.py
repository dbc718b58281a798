"""`train eval` gives transformers' loss, and `train sample` its greedy text."""

import json
import math
from functools import partial
from pathlib import Path

import torch

from oracle.reference import (
    INSTRUCTION_SETS,
    ODD,
    check_near,
    load_model,
    save_random_model,
    text_loss,
)
from tools.program import train, write_text

# Weights this large make each prediction hang on the whole window. Small ones repeat one token.
SPREAD = 0.3
BYTE_IDS = 256


def evaluates(size, isa="auto"):
    save_random_model("model", ODD, SPREAD)
    text = write_text(Path("text.txt"), size)
    found = json.loads(train("eval", "model", data="text.txt", isa=isa, json=True))
    wanted = text_loss(load_model("model"), text)
    assert found["tokens"] == size - 1, f"{found['tokens']} tokens were scored of {size} read"
    check_near("the perplexity's logarithm", math.log(found["perplexity"]), wanted, 2e-5)
    return f"loss {check_near('the loss', found['loss'], wanted, 2e-5):.0e}"


@torch.no_grad()
def continue_greedily(model, prompt, count):
    tokens = list(prompt)
    for _ in range(count):
        logits = model(torch.tensor([tokens[-model.config.n_positions :]])).logits
        tokens.append(logits[0, -1, :BYTE_IDS].argmax().item())
    return bytes(tokens)


def samples(prompt, count, isa="auto"):
    save_random_model("model", ODD, SPREAD)
    wanted = continue_greedily(load_model("model"), prompt.encode(), count)
    assert len(set(wanted[-count:])) > count // 8, f"{wanted} is too dull to show a fault"
    found = train("sample", "model", prompt=prompt, tokens=count, temperature=0, isa=isa)
    assert found in (wanted, wanted + b"\n"), f"the sample is\n{found}, not\n{wanted}"


def tests():
    for isa in INSTRUCTION_SETS:
        yield f"eval_with_a_short_last_window_{isa}", partial(evaluates, 1500, isa)
        yield f"sample_past_the_context_{isa}", partial(samples, "Once upon", 3 * ODD.context, isa)
    yield "eval_of_whole_windows", partial(evaluates, 5 * ODD.context + 1)
    yield "eval_of_less_than_a_window", partial(evaluates, 10)
    yield "sample_within_the_context", partial(samples, "A", ODD.context - 1)
    yield "sample_from_a_prompt_beyond_the_context", partial(samples, "To be, or not. " * 4, 30)
