"""By the README's own commands, SmolLM2-135M-Instruct learns the facts of the sample chats.

An answer counts only if it is the file's, letter for letter, and ends its turn.
"""

import json
import os
import shlex
from functools import partial
from pathlib import Path

import torch
from huggingface_hub import snapshot_download

from export import talkers
from oracle.chats import encode, load_tokenizer
from oracle.gpt2 import ROOT
from oracle.reference import load_model
from oracle.test_chat_templates import CONVERSATIONS, same_tokens
from tools.program import train

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
DATA = "doc/facts.jsonl"
LEAST_LEARNT = 0.9  # of the facts


def recipe():
    """The words after ./train in the README's block on the sample chats, by command."""
    block = next(
        code for code in (ROOT / "README.md").read_text().split("```")[1::2] if DATA in code
    )
    lines = (shlex.split(line, comments=True) for line in block.replace("\\\n", "").splitlines())
    commands = [words[1:] for words in lines if words[:1] == ["./train"]]
    return {"train" if words[0].startswith("--") else words[0]: words for words in commands}


def value_of(flag, words):
    return words[words.index(flag) + 1]


def untuned_folder():
    train("sample", f"hf:{NAME}", tokens=0)
    return snapshot_download(NAME, allow_patterns="config.json")


def read_records():
    return list(map(json.loads, (ROOT / DATA).read_text().splitlines()))


def tokenizes():
    folder = untuned_folder()
    return same_tokens(f"hf:{NAME}", load_tokenizer(folder), read_records() + CONVERSATIONS)


@torch.no_grad()
def are_new():
    """An answer is known if each of its tokens is the likeliest, after the file's own text."""
    folder = untuned_folder()
    model, tokenizer, known = load_model(folder), load_tokenizer(folder), 0
    for record in read_records():
        ids, is_answer = torch.tensor(encode(tokenizer, record)).T
        scored = is_answer.nonzero()[:, 0]
        guesses = model(ids[None], logits_to_keep=scored - 1).logits[0].argmax(-1)
        starts = (scored.diff() > 1).nonzero()[:, 0] + 1
        known += sum(bool(hits.all()) for hits in (guesses == ids[scored]).tensor_split(starts))
    assert known <= 1, f"the untuned model knows {known} answers"
    return f"{known} known"


def count_right(found, wanted):
    pairs = (pair for chats in zip(found, wanted, strict=True) for pair in zip(*chats, strict=True))
    return sum(ours == theirs for ours, theirs in pairs)


def learns(**flags):
    commands, records = recipe(), read_records()
    trained = len(records) - len(records) // 10
    questions, wanted = (talkers.texts_of(records, role) for role in ("user", "assistant"))
    facts = sum(map(len, wanted[:trained]))
    assert all(answers in wanted[:trained] for answers in wanted[trained:]), "a fact is held out"

    Path("doc").symlink_to(ROOT / "doc")
    shown = train(*commands["tokenize"]).decode()
    assert f"\u27e6{wanted[0][0]}<|im_end|>\u27e7" in shown, shown
    train(*commands["train"], **flags)
    train(*commands["export"], dtype="f32")
    run, file = Path(value_of("--out", commands["train"])), value_of("--out", commands["export"])

    ours = talkers.in_train_chat(commands["chat"], questions)
    right = count_right(ours[:trained], wanted[:trained])
    assert right >= LEAST_LEARNT * facts, f"only {right} of {facts} answers are right: {ours}"
    theirs = talkers.in_transformers(run / "latest", questions)
    assert theirs == ours, f"transformers answers\n{theirs}, not\n{ours}"
    theirs = talkers.in_llama_cpp(file, run / "latest", questions, torch.get_num_threads())
    assert theirs == ours, f"llama.cpp answers\n{theirs}, not\n{ours}"

    summary = json.loads((run / "summary.json").read_text())
    return (
        f"{right} of {facts} facts; "
        f"{count_right(ours[trained:], wanted[trained:])} of {len(records) - trained} rewordings; "
        f"validation loss {summary['initial_val_loss']:.3f} to {summary['val_loss']:.3f}; "
        f"peak {summary['peak_resident_bytes'] / 2**30:.2f} GiB"
    )


def tests():
    yield "chat_ids_of_smollm2", tokenizes
    yield "facts_are_new", are_new
    if "LLAMA_CPP" in os.environ:
        yield "facts_of_smollm2", learns
        yield "facts_under_minimal", partial(learns, optimizer="minimal")
