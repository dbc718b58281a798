"""Times whole fp32 training steps beside PyTorch: both passes, clipping and AdamW.

The two take turns, each in a fresh process, so that a machine whose speed drifts slows both alike.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from statistics import median

from bench.cases import CASES, Case
from tools.program import info, read_steps, train

# Without these, glibc hands PyTorch's large tensors back to the kernel after every step, and the
# next step pays for the page faults.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 36)}
ONLY_STEPS = {"no_save": True, "val_fraction": 0, "sample_every": 0, "quiet": True}


def settled(step_ms: list[float]) -> float:
    """The median step, without the first third, in which memory is first touched."""
    return median(step_ms[len(step_ms) // 3 :])


def time_ours(case: Case, threads: int) -> float:
    with tempfile.TemporaryDirectory(prefix="adamant-bench-") as folder:
        run = Path(folder, "run")
        train(threads=threads, out=run, **ONLY_STEPS, **asdict(case))
        return settled([step["step_ms"] for step in read_steps(run)])


def time_pytorch(case: Case, threads: int) -> tuple[float, str]:
    """Also returns PyTorch's version."""
    command = [sys.executable, "-m", "bench.peer", json.dumps(asdict(case)), "cpu", "fp32"]
    team = {"OMP_NUM_THREADS": str(threads), "MKL_NUM_THREADS": str(threads)}
    report = json.loads(subprocess.check_output(command, env=os.environ | KEEP_MEMORY | team))
    return settled(report["step_ms"]), report["version"]


def processor_name() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else platform.machine()


def table_row(name: str, ours: list[float], theirs: list[float]) -> str:
    ratios = [their_ms / our_ms for our_ms, their_ms in zip(ours, theirs, strict=True)]
    shape = f"{name} {CASES[name].batch} x {CASES[name].seq_len}"
    return (
        f"{shape:14}{median(ours):11.1f}{median(theirs):12.1f}{median(ratios):10.2f}"
        f"   {min(ratios):.2f} to {max(ratios):.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error(f"--rounds is {options.rounds}; give 1 or more")

    rows = []
    for name in options.cases:
        ours, theirs = [], []
        for number in range(1, options.rounds + 1):
            ours.append(time_ours(CASES[name], options.threads))
            their_ms, their_version = time_pytorch(CASES[name], options.threads)
            theirs.append(their_ms)
            print(f"{name}, round {number}: {ours[-1]:.1f} and {their_ms:.1f} ms", file=sys.stderr)
        rows.append(table_row(name, ours, theirs))

    build = info()
    print(f"{processor_name()}, {options.threads} threads, median of {options.rounds} rounds")
    print(f"Adamant {build['version']} ({build['isa'][-1]}), PyTorch {their_version}")
    print(f"{'step':14}{'Adamant ms':>11}{'PyTorch ms':>12}{'speed-up':>10}   over the rounds")
    print(*rows, sep="\n")


if __name__ == "__main__":
    main()
