"""A whole fp32 step on two threads, against one."""

import os
from collections.abc import Iterator
from functools import partial
from statistics import median

from bench.cases import CASES
from bench.measure import Options, in_turn, limit, ratios, verdict
from bench.steps import label, time_ours


def report(options: Options) -> Iterator[str]:
    if len(os.sched_getaffinity(0)) < 2:
        yield "not measured: there is only one core"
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
