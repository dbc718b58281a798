"""A whole fp32 step on two threads, against one."""

import os
from collections.abc import Iterator
from functools import partial
from statistics import median

from bench.cases import CASES
from bench.measure import Options, in_turn, ratios, verdict
from bench.steps import label, time_ours


def report(options: Options) -> Iterator[str]:
    if len(os.sched_getaffinity(0)) < 2:
        yield "not measured: there is only one core"
        return
    for name in options.cases:
        run = partial(time_ours, CASES[name])
        one, two = in_turn({"1": partial(run, 1), "2": partial(run, 2)}, options.rounds).values()
        what = f"{label(name)}: {median(one):.1f} ms on one / {median(two):.1f} on two"
        yield verdict(what, ratios(one, two), least=1.8)
