"""Times `train tokenize` beside the `tokenizers` package: python -m bench.tokenize DIR TEXT.

The two take turns on the same cores. Both times include loading the tokenizer and reading the text;
ours also includes starting the program and writing the shard.
"""

import argparse
import array
import os
import re
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from tokenizers import Tokenizer

from tools.program import train

HEADER_BYTES = 1024
# The package gives each text of a batch to one thread, so it gets pieces that end with a word.
PIECE = re.compile(r".{4096,}?\S(?=[ \n])|.+", re.DOTALL)


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def measure(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds on the clock, and of CPU time."""
    clock, cpu = time.perf_counter(), cpu_seconds()
    work()
    return time.perf_counter() - clock, cpu_seconds() - cpu


def package_ids(folder: Path, text: Path) -> list[list[int]]:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    pieces = PIECE.findall(text.read_bytes().decode())
    return [encoding.ids for encoding in tokenizer.encode_batch_fast(pieces)]


def check_same_ids(shard: Path, pieces: list[list[int]]) -> None:
    wanted = [token for piece in pieces for token in piece]
    body = shard.read_bytes()[HEADER_BYTES:]
    if array.array("H" if len(body) == 2 * len(wanted) else "I", body).tolist() != wanted:
        raise SystemExit("the two give different ids")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds tokenizer.json")
    parser.add_argument("text", type=Path, help="a UTF-8 file")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    folder, text = arguments.folder, arguments.text

    with tempfile.TemporaryDirectory() as scratch:
        shard = Path(scratch) / "tokens.bin"
        sides: dict[str, Callable[[], object]] = {
            "train tokenize": lambda: train(
                "tokenize", tokenizer=folder, data=text, data_format="raw", out=shard
            ),
            "tokenizers": lambda: package_ids(folder, text),
        }
        rounds = [[measure(work) for work in sides.values()] for _ in range(arguments.rounds)]
        check_same_ids(shard, package_ids(folder, text))

    megabytes = text.stat().st_size / 1e6
    print(f"{megabytes:.1f} MB, {os.cpu_count()} cores, the same ids; medians of {len(rounds)}\n")
    print("| | seconds | CPU seconds | MB/s |\n| --- | --- | --- | --- |")
    for name, times in zip(sides, zip(*rounds, strict=True), strict=True):
        clock, cpu = map(median, zip(*times, strict=True))
        print(f"| {name} | {clock:.2f} | {cpu:.2f} | {megabytes / clock:.1f} |")


if __name__ == "__main__":
    main()
