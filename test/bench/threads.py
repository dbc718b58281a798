"""A whole fp32 step on two threads: against one, and on cores that others want too."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from statistics import mean, median

from bench.cases import CASES
from bench.measure import Options, in_turn, limit, ratios, verdict
from bench.steps import label, time_ours

ONE_CORE = "not measured: there is only one core"


def report(options: Options) -> Iterator[str]:
    if len(os.sched_getaffinity(0)) < 2:
        yield ONE_CORE
        return
    for name in options.cases:
        run = partial(time_ours, CASES[name])
        sides = {
            "one": partial(run, 1),
            "peak of one": partial(limit, "fma", 1),
            "two": partial(run, 2),
            "peak of two": partial(limit, "fma", 2),
        }
        one, peak_of_one, two, peak_of_two = in_turn(sides, options.rounds).values()
        what = f"{label(name)}: {median(one):.1f} ms on one / {median(two):.1f} on two"
        yield verdict(what, ratios(one, two), least=1.8)
        # A virtual machine's two cores are at times two threads of one.
        yield f"  the FMA peak's own ratio: {median(ratios(peak_of_two, peak_of_one)):.2f}"


@contextmanager
def two_cores() -> Iterator[None]:
    """For this process, and for those that it starts."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:2])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def twice_at_once(run: Callable[[], float]) -> float:
    with ThreadPoolExecutor(2) as pool:
        return mean(future.result() for future in [pool.submit(run), pool.submit(run)])


def beside_a_busy_loop(run: Callable[[], float]) -> float:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as loop:
        try:
            return run()
        finally:
            loop.kill()


def report_shared(options: Options) -> Iterator[str]:
    if len(os.sched_getaffinity(0)) < 2:
        yield ONE_CORE
        return
    for name in options.cases:
        # With more steps, two runs overlap in those that count.
        run = partial(time_ours, replace(CASES[name], steps=CASES[name].steps * 5 // 3))
        one, two = partial(run, 1), partial(run, 2)
        pairs = {
            "two runs at once": (partial(twice_at_once, two), partial(twice_at_once, one)),
            "beside a busy loop": (
                partial(beside_a_busy_loop, two),
                partial(beside_a_busy_loop, one),
            ),
            "alone": (two, partial(two, program=os.environ["TRAIN_SPINNING"])),
        }
        yield f"{label(name)}, on two cores"
        for what, (ours, other) in pairs.items():
            with two_cores():
                above, below = in_turn({"ours": ours, "other": other}, options.rounds).values()
            rival, most = ("spinning", 1.03) if what == "alone" else ("on one thread", 1.3)
            figures = f"  {what}: {median(above):.1f} ms / {median(below):.1f} {rival}"
            yield verdict(figures, ratios(above, below), most=most)
