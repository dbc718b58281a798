"""The real SmolLM2-135M, taken from the hub by its name, against transformers.

The text and the arguments are as in gpt2.py.
"""

import json
import sys
from functools import partial
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

from oracle import facts
from oracle.gpt2 import PROMPT, TEXT, random_unicode, same_ids, save
from oracle.reference import check_near, load_model, text_loss
from oracle.run import run_tests
from oracle.test_tokenizer_families import encodes_as_the_real_file
from oracle.test_training import LOSS_TOLERANCE, NORM_TOLERANCE, Recipe, train_reference
from tools.program import read_steps, train

NAME = "HuggingFaceTB/SmolLM2-135M"
MODEL = f"hf:{NAME}"


def folder():
    """The snapshot in which the program finds the model, or into which it downloads it."""
    train("sample", MODEL, tokens=0)
    return Path(snapshot_download(NAME, allow_patterns="config.json"))


def tokenizer_of(model):
    """AutoTokenizer would drop the file's split of digits."""
    return Tokenizer.from_file(str(Path(model, "tokenizer.json")))


def tokenizes():
    text = TEXT + random_unicode(1, 50_000)
    return same_ids(MODEL, text, tokenizer_of(folder()).encode(text).ids)


def evaluates():
    """A row of more than a thousand positions, and a short one."""
    theirs = folder()
    tokenizer = tokenizer_of(theirs)
    text = tokenizer.decode(tokenizer.encode(TEXT[:20000]).ids[:1100], skip_special_tokens=False)
    found = json.loads(train("eval", MODEL, data=save(text), batch=1, seq_len=1024, json=True))
    wanted = text_loss(load_model(theirs), tokenizer.encode(text).ids, 1024)
    difference = check_near("the loss", found["loss"], wanted, LOSS_TOLERANCE)
    return f"loss {found['loss']:.4f}, off by {difference:.0e}"


def same_greedy_text(ours, theirs, count):
    tokenizer = tokenizer_of(theirs)
    ids = torch.tensor([tokenizer.encode(PROMPT).ids])
    options = {"attention_mask": torch.ones_like(ids), "max_new_tokens": count, "do_sample": False}
    wanted = tokenizer.decode(load_model(theirs).generate(ids, **options)[0].tolist())
    assert len(wanted) > len(PROMPT) + count, f"{wanted!r} is too short to show a fault"
    found = train("sample", ours, prompt=PROMPT, tokens=count, temperature=0).decode()
    assert found == wanted + "\n", f"the sample is\n{found!r}, not\n{wanted!r}"


def samples():
    same_greedy_text(MODEL, folder(), 40)


def fine_tunes():
    """The steps follow PyTorch's, and the checkpoint is a whole model for transformers."""
    theirs, text = folder(), TEXT[:20000]
    recipe = Recipe(seq_len=32, batch=2, steps=5, lr=1e-4, min_lr=1e-5, warmup=1, clip=1.0)
    flags = {"order": "sequential", "val_fraction": 0, "sample_every": 0, **recipe.flags()}
    train(init=MODEL, data=save(text), out="run", **flags)
    history = train_reference(load_model(theirs), recipe, tokenizer_of(theirs).encode(text).ids)
    losses, norms = [], []
    for ours, (loss, norm) in zip(read_steps(Path("run")), history, strict=True):
        losses.append(check_near("a step's loss", ours["loss"], loss, LOSS_TOLERANCE))
        norms.append(check_near("a norm's ratio", ours["grad_norm"] / norm, 1, NORM_TOLERANCE))
    same_greedy_text("run/latest", "run/latest", 12)
    return f"loss {max(losses):.0e}, norm {max(norms):.0e}"


def takes_what_it_plans(**model):
    """Over a whole run: loading, validation, a step, a save and a sample."""
    flags = {"batch": 1, "seq_len": 64, "optimizer": "minimal", "clip": 0, **model}
    flags |= {"recompute": True, "release_grads": True}
    plan = json.loads(train("plan", json=True, **flags))
    planned = plan["device_bytes"] + plan["host_bytes"]
    train(data=save(TEXT), steps=1, eval_batches=1, out="run", **flags)
    peak = json.loads(Path("run/summary.json").read_text())["peak_resident_bytes"]
    check_near("the peak over the plan", peak / planned, 1, 0.05)
    return f"{peak / 2**20:.0f} MiB, of {planned / 2**20:.0f} planned"


def tests():
    yield "ids", tokenizes
    yield "ids_of_hostile_text", partial(encodes_as_the_real_file, NAME)
    yield "loss_of_smollm2", evaluates
    yield "greedy_text_of_smollm2", samples
    yield "fine_tuning_of_smollm2", fine_tunes
    yield "memory_of_smollm2", partial(takes_what_it_plans, init=MODEL)
    yield "memory_of_qwen3", partial(takes_what_it_plans, model="qwen3-0.6b", sample_every=0)
    yield from facts.tests()


if __name__ == "__main__":
    sys.exit(run_tests(tests(), threads=torch.get_num_threads()))
