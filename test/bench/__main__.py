"""Runs the named sections of the benchmark, or all. doc/read/benchmarks.md gives the method."""

import argparse
import os
import platform
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from bench import (
    answers,
    costs,
    largest,
    memory,
    optimizer,
    ranks,
    sampling,
    smollm2,
    steps,
    streaming,
    threads,
)
from bench.cases import CASES
from bench.measure import Options
from tools.program import info

SECTIONS: dict[str, Callable[[Options], Iterable[str]]] = {
    "steps": steps.report,
    "peak": steps.report_peak,
    "smollm2": smollm2.report,
    "savers": smollm2.report_savers,
    "llama-finetune": smollm2.report_llama_cpp,
    "bf16-products": smollm2.report_bf16_products,
    "threads": threads.report,
    "shared": threads.report_shared,
    "bf16": costs.report_bf16,
    "presets": costs.report_presets,
    "diagnostics": costs.report_diagnostics,
    "optimizer": lambda options: optimizer.report(options.threads, options.rounds),
    "sampling": sampling.report,
    "answers": answers.report,
    "memory": memory.report,
    "streaming": streaming.report,
    "largest": largest.report,
    "budgets": memory.report_budgets,
    "ranks": ranks.report,
}


def processor_name() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else platform.machine()


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    given = parser.parse_args()
    for flag in ("rounds", "threads"):
        if getattr(given, flag) < 1:
            parser.error(f"--{flag} is {getattr(given, flag)}; give 1 or more")
    for name in given.sections:
        if name not in SECTIONS:
            parser.error(f"there is no section {name}; there are {', '.join(SECTIONS)}")

    build = info()
    print(f"Adamant {build['version']} ({build['isa'][-1]}) on {processor_name()}")
    print(f"{given.threads} threads; the median of {given.rounds} rounds, and their range")
    for name in given.sections or SECTIONS:
        print(f"\n== {name}", flush=True)
        for line in SECTIONS[name](Options(given.threads, given.rounds, given.cases)):
            print(line, flush=True)


if __name__ == "__main__":
    main()
