"""The real GPT-2 and DistilGPT2, opened in Hugging Face's cache, against transformers.

The text is the file that $DATA names, or else the manual. Arguments pick tests, as in run.py.
"""

import json
import os
import random
import sys
from functools import cache, partial
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer, pipeline

from oracle.reference import check_near, load_model, text_loss
from oracle.run import run_tests
from oracle.test_tokenizer_families import encodes_as_the_real_file
from oracle.test_training import Recipe, train_reference
from tools.program import read_steps, train

MODELS = {"gpt2": "openai-community/gpt2", "distilgpt2": "distilbert/distilgpt2"}
TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json", "vocab.json", "merges.txt"]
TOLERANCE = 1e-3
PROMPT = "The café's owner, who was 93, said that"
PRESETS = ["adamw", "offload", "split", "8bit", "4bit", "4bit-paper", "minimal"]
MOST_4BIT_GAP = 0.005

ROOT = Path(__file__).resolve().parents[2]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("doc/*/*.md"))]
SOURCES = [Path(os.environ["DATA"])] if os.environ.get("DATA") else MANUAL
TEXT = "".join(path.read_bytes().decode() for path in SOURCES)


@cache
def folder_of(name):
    files = ["config.json", "model.safetensors", *TOKENIZER_FILES]
    return Path(snapshot_download(MODELS[name], allow_patterns=files))


def save(text):
    Path("text.txt").write_bytes(text.encode())
    return "text.txt"


def their_ids(folder, text):
    return AutoTokenizer.from_pretrained(folder)(text)["input_ids"]


def random_unicode(seed, pieces):
    """Runs from every plane, among the spaces and contractions on which the split turns."""
    rng = random.Random(seed)
    edges = [*" \t\n\r\v\f\0\x1c\x85\xa0\u2003\u2028\u3000\ufeff'", "  ", "\r\n", " \n ", " the"]
    edges += ["'s", "'t", "'re", "'ve", "'m", "'ll", "'d", "'S", "42", "<|endoftext|>", "<|end"]
    limits = [0x80, 0x250, 0x3000, 0x10000, 0x20000, 0x110000]

    def piece():
        if rng.random() < 0.4:
            return rng.choice(edges)
        first = rng.randrange(rng.choice(limits) - 16)
        points = (first + rng.randrange(16) for _ in range(rng.randint(1, 4)))
        return "".join(chr(point) for point in points if not 0xD800 <= point <= 0xDFFF)

    return "".join(piece() for _ in range(pieces))


def same_ids(folder, text, wanted):
    printed = train("tokenize", tokenizer=folder, data=save(text), data_format="raw", out="-")
    found = list(map(int, printed.split()))
    for at, (ours, theirs) in enumerate(zip(found, wanted, strict=False)):
        assert ours == theirs, f"from id {at} come {found[at : at + 8]}, not {wanted[at : at + 8]}"
    assert len(found) == len(wanted), f"there are {len(found)} ids, not {len(wanted)}"
    return f"{len(found):,} ids"


def tokenizes(name, make_text, only_files=()):
    folder, text = folder_of(name), make_text()
    for file in only_files:
        Path(file).symlink_to(folder / file)
    return same_ids("." if only_files else folder, text, their_ids(folder, text))


def evaluates(name):
    """Through the cache's models--OWNER--NAME, on a whole window and a short one."""
    folder = folder_of(name)
    assert (folder / "model.safetensors").is_symlink()
    text = AutoTokenizer.from_pretrained(folder).decode(their_ids(folder, TEXT[:20000])[:1100])
    ids = their_ids(folder, text)
    found = json.loads(train("eval", folder.parents[1], data=save(text), batch=1, json=True))
    assert found["tokens"] == len(ids) - 1, f"{found['tokens']} tokens were scored of {len(ids)}"
    difference = check_near(
        "the loss", found["loss"], text_loss(load_model(folder), ids), TOLERANCE
    )
    return f"loss {found['loss']:.4f}, off by {difference:.0e}"


def same_greedy_text(folder, count):
    generator = pipeline("text-generation", model=str(folder), device="cpu")
    options = {"max_new_tokens": count, "do_sample": False, "clean_up_tokenization_spaces": False}
    wanted = generator(PROMPT, **options)[0]["generated_text"]
    assert len(wanted) > len(PROMPT) + count // 2, f"{wanted!r} is too short to show a fault"
    found = train("sample", folder, prompt=PROMPT, tokens=count, temperature=0).decode()
    assert found in (wanted, wanted + "\n"), f"the sample is\n{found!r}, not\n{wanted!r}"


def samples(name):
    same_greedy_text(folder_of(name), 32)


def fine_tunes(name):
    """The steps follow PyTorch's, and the checkpoint is a whole model for transformers."""
    folder, text = folder_of(name), TEXT[:20000]
    recipe = Recipe(seq_len=32, batch=2, steps=4, lr=1e-4, min_lr=1e-5, warmup=1, clip=1.0)
    flags = {"order": "sequential", "val_fraction": 0, "sample_every": 0, **recipe.flags()}
    train(init=folder, data=save(text), out="run", **flags)
    history = train_reference(load_model(folder), recipe, their_ids(folder, text))
    losses, norms = [], []
    for ours, (loss, norm) in zip(read_steps(Path("run")), history, strict=True):
        losses.append(check_near("a step's loss", ours["loss"], loss, TOLERANCE))
        norms.append(check_near("a step's norm ratio", ours["grad_norm"] / norm, 1, TOLERANCE))

    text += random_unicode(3, 2000)
    wanted = their_ids(folder, text)
    assert their_ids("run/latest", text) == wanted, (
        "AutoTokenizer finds other ids in the checkpoint"
    )
    same_ids("run/latest", text, wanted)
    same_greedy_text("run/latest", 12)
    return f"loss {max(losses):.0e}, norm {max(norms):.0e}"


def validation_loss(out, **flags):
    flags |= {"batch": 4, "seq_len": 64, "eval_batches": 8, "sample_every": 0, "no_save": True}
    train(init=folder_of("gpt2"), data=save(TEXT), out=out, **flags)
    summary = json.loads(Path(out, "summary.json").read_text())
    return summary["val_loss"], summary["peak_resident_bytes"] / 2**30


def presets_lower_the_loss():
    """A step at rate 0 gives the loss that each preset starts from, at its own precision."""
    print("| preset | validation loss before | after | peak memory |\n" + "| --- " * 4 + "|")
    losses = {}
    for preset in PRESETS:
        before, _ = validation_loss(f"{preset}-before", optimizer=preset, steps=1, lr=0)
        after, memory = validation_loss(preset, optimizer=preset, steps=40, lr=1e-4)
        print(f"| `{preset}` | {before:.3f} | {after:.3f} | {memory:.2f} GiB |", flush=True)
        assert after < before, f"{preset} did not lower the loss"
        losses[preset] = after
    check_near("4bit's loss", losses["4bit"], losses["adamw"], MOST_4BIT_GAP)


def tests():
    unicode = partial(random_unicode, 1, 100_000)
    yield "ids_of_the_text", partial(tokenizes, "gpt2", lambda: TEXT)
    yield "ids_of_random_unicode", partial(tokenizes, "gpt2", unicode, ["tokenizer.json"])
    unicode = partial(random_unicode, 2, 100_000)
    older_layout = ["vocab.json", "merges.txt"]
    yield "ids_from_vocab_and_merges", partial(tokenizes, "distilgpt2", unicode, older_layout)
    yield "ids_of_hostile_text", partial(encodes_as_the_real_file, MODELS["gpt2"])
    for name in MODELS:
        yield f"loss_of_{name}", partial(evaluates, name)
        yield f"greedy_text_of_{name}", partial(samples, name)
        yield f"fine_tuning_of_{name}", partial(fine_tunes, name)
    yield "presets_table", presets_lower_the_loss


if __name__ == "__main__":
    sys.exit(run_tests(tests(), threads=torch.get_num_threads()))
