"""Runs the program under test, which $TRAIN names, and reads what it leaves behind."""

import json
import os
import random
import subprocess
from pathlib import Path
from typing import Any

PROGRAM = Path(os.environ.get("TRAIN", "train")).resolve()
# If this is set, it is the program that runs for device="emulator".
EMULATED = os.environ.get("TRAIN_EMULATED")
SENTENCE = "The quick brown fox jumps over 13 lazy dogs, and then sleeps.\n"


def command_line(*words: object, program: object = PROGRAM, **flags: object) -> list[str]:
    """`min_lr=0` becomes `--min-lr 0`, and `quiet=True` `--quiet`."""
    command = [str(program), *map(str, words)]
    if not {"info", "tokenize", "export"} & set(words):
        flags.setdefault("device", "cpu")
    if EMULATED and flags.get("device") == "emulator":
        command[0], flags["device"] = EMULATED, "cuda"
    for name, value in flags.items():
        flag = "--" + name.replace("_", "-")
        command += [flag] if value is True else [flag, str(value)]
    return command


def train(*words: object, **flags: object) -> bytes:
    """Returns the program's stdout. It runs on the CPU, unless `device` says otherwise."""
    command = command_line(*words, **flags)
    outcome = subprocess.run(command, capture_output=True, check=False)
    if outcome.returncode != 0:
        message = outcome.stderr.decode(errors="replace")
        raise RuntimeError(f"{' '.join(command)} exited with {outcome.returncode}:\n{message}")
    return outcome.stdout


def info() -> Any:
    return json.loads(train("info", json=True))


def has_bf16_products() -> bool:
    return bool(info()["bf16_products"])


def read_steps(run: Path) -> list[dict[str, float]]:
    """The training steps in a run's metrics, without the evaluations."""
    records = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [record for record in records if "loss" in record]


def write_text(path: Path, size: int) -> bytes:
    """Writes and returns `size` bytes of words in a random order that is the same every time."""
    text = " ".join(random.Random(1).choices(SENTENCE.split(" "), k=size)).encode()[:size]
    path.write_bytes(text)
    return text
