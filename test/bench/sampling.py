"""`train sample` on gpt2, against the memory's bandwidth and transformers' generate."""

import itertools
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from bench.cases import GPT2
from bench.measure import Options, in_turn, limit, ratios, verdict
from bench.servers import serve
from tools.program import command_line, train

TOKENS = 128


def write_tokenizer(folder: Path) -> None:
    """As many ids as GPT-2's, since only a tokenizer's are drawn: bytes, then their pairs."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = [chr(code) for code in (*printable, *range(256, 512 - len(printable)))]
    pairs = list(itertools.product(letters, repeat=2))[: GPT2.vocab - len(letters) - 1]
    tokens = [*letters, *map("".join, pairs), "<|endoftext|>"]
    (folder / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}))
    merges = "\n".join(["#version: 0.2", *map(" ".join, pairs), ""])
    (folder / "merges.txt").write_text(merges, encoding="utf-8")


def make_checkpoint(folder: Path, threads: int) -> Path:
    """gpt2 after one step, with little state to save."""
    write_tokenizer(folder)
    run = folder / "run"
    short = {"steps": 1, "batch": 1, "seq_len": 8, "val_fraction": 0, "sample_every": 0}
    train(model="gpt2", tokenizer=folder, optimizer="4bit", threads=threads, out=run, **short)
    return next(run.glob("step-*"))


def time_ours(checkpoint: Path, threads: int) -> float:
    """Tokens a second, from the first on stdout to the last, which leaves out the loading."""
    command = command_line(
        "sample", checkpoint, prompt="", tokens=TOKENS, ignore_eos=True, threads=threads, quiet=True
    )
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as process:
        assert process.stdout
        arrivals = [time.perf_counter() for _ in iter(partial(process.stdout.read, 4096), b"")]
    if process.returncode != 0:
        raise SystemExit(f"{' '.join(command)} exited with {process.returncode}")
    return (TOKENS - 1) / (arrivals[-1] - arrivals[0])


def gigabytes_a_token() -> float:
    """Every matrix but the positions', and on average half of the sample's keys and values."""
    return 4e-9 * (GPT2.multiplied_weights + GPT2.layers * GPT2.width * TOKENS)


def report(options: Options) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="adamant-bench-") as folder:
        checkpoint = make_checkpoint(Path(folder), options.threads)
        with serve("bench.peers.generate", str(checkpoint), threads=options.threads) as generate:
            generate(8)
            sides = {
                "limit": lambda: limit("read", options.threads) / gigabytes_a_token(),
                "Adamant": lambda: time_ours(checkpoint, options.threads),
                "generate": lambda: generate(TOKENS),
            }
            rates = in_turn(sides, options.rounds)

    yield f"gpt2 in fp32, {TOKENS} tokens, each of which reads {gigabytes_a_token():.3f} GB"
    for side in rates:
        rate = median(rates[side])
        yield f"  {side:10}{rate:7.1f} tokens/s{rate * gigabytes_a_token():7.1f} GB/s"
    yield verdict("  share of the limit", ratios(rates["Adamant"], rates["limit"]), least=0.7)
    yield verdict("  speed-up over generate", ratios(rates["Adamant"], rates["generate"]), least=1)
