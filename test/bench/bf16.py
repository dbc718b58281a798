"""A whole step with bf16 weights and gradients, against one in fp32."""

from collections.abc import Iterator
from functools import partial
from statistics import median

from bench.cases import CASES
from bench.measure import Options, in_turn, ratios, verdict
from bench.steps import label, time_ours


def report(options: Options) -> Iterator[str]:
    for name in options.cases:
        run = partial(time_ours, CASES[name], options.threads)
        sides = {preset: partial(run, optimizer=preset) for preset in ("mixed", "adamw")}
        bf16, fp32 = in_turn(sides, options.rounds).values()
        what = f"{label(name)}: {median(bf16):.1f} ms in bf16 / {median(fp32):.1f} in fp32"
        yield verdict(what, ratios(bf16, fp32), most=1)
