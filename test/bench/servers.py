"""Runs a peer in a process that lasts through the rounds, so that it loads and compiles once."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# Without these, glibc hands PyTorch's large tensors back to the kernel after every step, and the
# next step pays for the page faults. The last gives it huge pages.
ALLOCATOR = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 36),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}

Ask = Callable[[int], Any]


@contextmanager
def serve(module: str, *arguments: str, threads: int) -> Iterator[Ask]:
    """Gives a function that sends the module a number, and returns its line of JSON."""
    team = {"OMP_NUM_THREADS": str(threads), "MKL_NUM_THREADS": str(threads)}
    with subprocess.Popen(
        [sys.executable, "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | ALLOCATOR | team,
        text=True,
    ) as process:

        def ask(number: int) -> Any:
            assert process.stdin and process.stdout
            print(number, file=process.stdin, flush=True)
            if answer := process.stdout.readline():
                return json.loads(answer)
            raise SystemExit(f"{module} exited with {process.wait()}")

        yield ask
