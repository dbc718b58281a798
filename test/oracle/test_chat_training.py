"""Steps on packed chats follow transformers' steps on the same chats, each taken alone.

$TRAIN_MPI, if set, is the program that runs as two ranks.
"""

import json
import os
import random
import shlex
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import torch

from oracle import test_llama
from oracle.chats import chat, encode, load_tokenizer, save_tokenizer, write_chats
from oracle.reference import ODD, check_near, load_model, save_random_model
from oracle.test_training import LOSS_TOLERANCE, Recipe, compare_run, take_steps
from ranks.job import started
from tools.program import EMULATED, SENTENCE, command_line, train

MPI_PROGRAM = os.environ.get("TRAIN_MPI")
UNSCORED = -100  # to transformers
EVAL_TOLERANCE = 2e-5
CHATS, HELD_OUT = 20, 2
# A row holds several tiles of attention, and the steps reach into a second epoch.
PACKED = Recipe(seq_len=211, batch=4, steps=3, warmup=1, clip=1.0)


def save_model(family):
    """The weights are large enough for a glimpse of another chat to show."""
    vocab = save_tokenizer("smollm2", "start")
    if family == "gpt2":
        save_random_model("start", replace(ODD, context=PACKED.seq_len, vocab=vocab), spread=0.1)
    else:
        sizes = {"vocab_size": vocab, "max_position_embeddings": PACKED.seq_len}
        test_llama.save_model("llama", sizes=sizes)


def random_chats():
    draw = random.Random(1)

    def text():
        return " ".join(draw.choices(SENTENCE.split(), k=draw.choice([1, 1, 2, 4, 12])))

    lengths = [2, 2, 2, 3, 4]  # of 3, the last question has no answer
    return [chat(*(text() for _ in range(draw.choice(lengths))), system="a") for _ in range(CHATS)]


def examples_of(records, train_on):
    """For each chat, a tensor [2, tokens] of its ids and its labels."""
    tokenizer = load_tokenizer("start")
    return [
        torch.tensor(
            [(i, i if is_answer or train_on == "all" else UNSCORED) for i, is_answer in c]
        ).T
        for c in (encode(tokenizer, record) for record in records)
    ]


def count_scored(examples):
    return sum(int((labels[1:] != UNSCORED).sum()) for _, labels in examples)


def pack(examples, seq_len):
    """In order. A chat takes a place for each token before its last scored one."""
    rows, room = [], 0
    for example in examples:
        places = int((example[1] != UNSCORED).nonzero().max())
        assert places <= seq_len
        if places > room:
            rows.append([])
            room = seq_len
        rows[-1].append(example)
        room -= places
    assert max(map(len, rows)) > 1, "no row has two chats"
    return rows


def mean_loss(model, examples):
    count = count_scored(examples)
    return sum(
        model(ids[None], labels=labels[None], num_items_in_batch=count).loss
        for ids, labels in examples
    )


def on_two_ranks(**flags):
    line = shlex.join(command_line(threads=1, **flags)[1:])
    with started(Path.cwd(), [line] * 2, Path(MPI_PROGRAM)) as job:
        outcome = job.finish()
    assert outcome.status == 0, outcome


def trains(family, recipe, ranks=1, train_on="answers", **flags):
    save_model(family)
    records = random_chats()
    flags |= {"data": write_chats(records), "order": "sequential", "train_on": train_on}
    flags |= {"init": "start", "sample_every": 0, "out": "run", **recipe.flags()}
    (train if ranks == 1 else on_two_ranks)(**flags)

    examples = examples_of(records, train_on)
    rows, per_step = (
        pack(examples[:-HELD_OUT], recipe.seq_len),
        recipe.batch * recipe.accumulate * ranks,
    )
    assert len(rows) < recipe.steps * per_step and len(rows) % per_step, "no step spans two epochs"
    counts = [count_scored(row) for row in rows]
    assert max(counts) > 1.5 * min(counts), "the rows are too alike to show a wrong weighting"
    stream = cycle(rows)
    batches = [[e for row in islice(stream, per_step) for e in row] for _ in range(recipe.steps)]
    reference = load_model("start")
    note = compare_run(
        "start", recipe, reference, take_steps(reference, recipe, batches, mean_loss)
    )

    found = json.loads(Path("run/summary.json").read_text())["val_loss"]
    wanted = mean_loss(reference, examples[-HELD_OUT:]).item()
    return (
        f"{note}, validation {check_near('the validation loss', found, wanted, LOSS_TOLERANCE):.0e}"
    )


def evaluates(family, **flags):
    save_model(family)
    records = random_chats()
    flags |= {"data": write_chats(records), "seq_len": PACKED.seq_len, "batch": 3, "json": True}
    found = json.loads(train("eval", "start", **flags))
    examples = examples_of(records, "answers")
    assert found["tokens"] == count_scored(examples), (
        f"{found}, not {count_scored(examples)} tokens"
    )
    wanted = mean_loss(load_model("start"), examples).item()
    return f"off by {check_near('the loss', found['loss'], wanted, EVAL_TOLERANCE):.0e}"


def tests():
    for family in ("llama", "gpt2"):
        name, halved = f"chat_{family}", replace(PACKED, batch=2, accumulate=2)
        yield f"{name}_packed", partial(trains, family, PACKED)
        yield f"{name}_accumulated", partial(trains, family, halved, recompute=True)
        yield f"{name}_eval", partial(evaluates, family)
        if EMULATED:
            yield f"{name}_emulated", partial(trains, family, halved, device="emulator")
            yield f"{name}_emulated_eval", partial(evaluates, family, device="emulator")
        if MPI_PROGRAM:
            yield f"{name}_on_two_ranks", partial(trains, family, replace(halved, batch=1), ranks=2)
    yield "chat_llama_all_scored", partial(trains, "llama", PACKED, train_on="all")
