"""from_pretrained opens our checkpoints as they are, and computes with them what we do."""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

from oracle.reference import ODD, check_near, load_model, save_random_model, text_loss
from tools.program import train, write_text


def opens(preset, dtype):
    text = write_text(Path("text.txt"), 2000)
    train(data="text.txt", optimizer=preset, steps=30, lr=3e-3, out="run", **asdict(ODD))
    as_saved = AutoModelForCausalLM.from_pretrained("run/latest")
    assert as_saved.dtype == dtype, f"the checkpoint opens as {as_saved.dtype}"

    wanted = text_loss(load_model("run/latest"), text)
    assert wanted < 4, f"the loss is {wanted}, so these are not the trained weights"
    found = json.loads(train("eval", "run", data="text.txt", json=True))["loss"]
    return f"loss {check_near('the loss', found, wanted, 2e-5):.0e}"


def returns_weights_unchanged():
    save_random_model("start", ODD)
    train(init="start", lr=0, steps=1, sample_every=0, out="run")
    returned, given = load_model("run/latest").state_dict(), load_model("start").state_dict()
    torch.testing.assert_close(returned, given, rtol=0, atol=0)


def tests():
    yield "checkpoint_opens_adamw", partial(opens, "adamw", torch.float32)
    yield "checkpoint_opens_offload", partial(opens, "offload", torch.float32)
    yield "checkpoint_opens_bf16", partial(opens, "bf16", torch.bfloat16)
    yield "checkpoint_returns_weights_unchanged", returns_weights_unchanged
