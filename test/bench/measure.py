"""What the sections share: their options, taking turns, plain I/O, and a ratio with its target."""

import math
import mmap
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fcntl import F_SETFL, fcntl
from pathlib import Path
from statistics import median
from typing import TypeVar

from tools.program import info

TRANSFER_BYTES = 16 << 20

Figure = TypeVar("Figure")
Pieces = list[tuple[memoryview, int]]  # each one's memory, and its position in the file


@dataclass(frozen=True)
class Options:
    threads: int
    rounds: int
    cases: list[str]


def in_turn(sides: Mapping[str, Callable[[], Figure]], rounds: int) -> dict[str, list[Figure]]:
    """Each side's figures. They take turns, so that a machine that drifts slows all alike."""
    figures: dict[str, list[Figure]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, side in sides.items():
            figures[name].append(side())
    return figures


def ratios(above: Iterable[float], below: Iterable[float]) -> list[float]:
    return [a / b for a, b in zip(above, below, strict=True)]


def verdict(what: str, values: list[float], least: float = 0, most: float = math.inf) -> str:
    """The median of the rounds' values, their range, and whether it meets any target."""
    value = median(values)
    spread = f"({min(values):.2f} to {max(values):.2f})" if len(values) > 1 else ""
    bounds = [f"at least {least:g}"] * (least > 0) + [f"at most {most:g}"] * (most < math.inf)
    outcome = "met" if least <= value <= most else "MISSED"
    target = f"{', '.join(bounds)}: {outcome}" if bounds else ""
    return f"{what:52}{value:7.3f} {spread:15} {target}".rstrip()


def limit(kind: str, threads: int, isa: str = "") -> float:
    """What limits.c measures, in the instruction set that the program picks unless one is named."""
    program = f"{os.environ['LIMITS']}-{isa or info()['isa'][-1]}"
    return float(subprocess.check_output([program, kind, str(threads)]))


@contextmanager
def plain_file(size: int, folder: Path | None = None) -> Iterator[tuple[int, Pieces]]:
    """A scratch file that bypasses the page cache: its descriptor, and its pieces, all written."""
    memory = mmap.mmap(-1, TRANSFER_BYTES, flags=mmap.MAP_PRIVATE)
    with suppress(OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    memory.write(os.urandom(TRANSFER_BYTES))
    size -= size % mmap.PAGESIZE
    pieces = [(memoryview(memory)[: size - at], at) for at in range(0, size, TRANSFER_BYTES)]
    with tempfile.TemporaryFile(dir=folder) as file:
        os.posix_fallocate(file.fileno(), 0, size)
        with suppress(OSError):
            fcntl(file, F_SETFL, os.O_DIRECT)
        for piece, at in pieces:
            os.pwrite(file.fileno(), piece, at)
        yield file.fileno(), pieces
