"""Whole fp32 training steps beside PyTorch: both passes, clipping and AdamW."""

import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import median

from bench.cases import CASES, Case
from bench.measure import Options, in_turn, limit, ratios, verdict
from bench.servers import Ask, serve
from tools.program import info, read_steps, train

ONLY_STEPS = {"no_save": True, "val_fraction": 0, "sample_every": 0, "quiet": True}
TARGETS = {"tiny": 2, "gpt2": 1.25, "gpt2-long": 1.25}
STOCK_PEERS = {"eager": [], "compiled": ["--compile"]}
PEERS = STOCK_PEERS | {
    f"{name}, oneDNN": [*flags, "--onednn"] for name, flags in STOCK_PEERS.items()
}

Times = dict[str, list[float]]


def label(name: str) -> str:
    return f"{name} {CASES[name].batch} x {CASES[name].seq_len}"


def settled(step_ms: list[float]) -> float:
    """The median step, without the first third, in which memory is first touched."""
    return median(step_ms[len(step_ms) // 3 :])


def time_ours(case: Case, threads: int, **flags: object) -> float:
    with tempfile.TemporaryDirectory(prefix="adamant-bench-") as folder:
        run = Path(folder, "run")
        train(threads=threads, out=run, **ONLY_STEPS, **asdict(case), **flags)
        return settled([step["step_ms"] for step in read_steps(run)])


def time_peer(ask: Ask, case: Case) -> float:
    """Its memory is touched already, so it takes only as many steps as count for us."""
    step_ms: list[float] = ask(case.steps - case.steps // 3)["step_ms"]
    return median(step_ms)


def speed_up(times: Times, side: str, kind: str, peers: Mapping[str, object], least: float) -> str:
    best = min(peers, key=lambda peer: median(times[peer]))
    return verdict(f"  speed-up over {kind} ({best})", ratios(times[best], times[side]), least)


def report_case(name: str, options: Options) -> Iterator[str]:
    case = CASES[name]
    sides = {"Adamant": partial(time_ours, case, options.threads)}
    with ExitStack() as stack:
        for peer, flags in PEERS.items():
            arguments = [json.dumps(asdict(case)), "cpu", "fp32", "--serve", *flags]
            ask = stack.enter_context(
                serve("bench.peers.gpt2", *arguments, threads=options.threads)
            )
            version = ask(1)["version"]
            sides[peer] = partial(time_peer, ask, case)
        times = in_turn(sides, options.rounds)

    yield f"{label(name)}: {case.gflop:.1f} GFLOP a step; PyTorch {version}"
    for side in times:
        ms = median(times[side])
        yield f"  {side:18}{ms:9.1f} ms{1e3 * case.gflop / ms:7.0f} GFLOP/s"
    for kind, peers in (("stock", STOCK_PEERS), ("fastest", PEERS)):
        yield speed_up(times, "Adamant", f"{kind} PyTorch", peers, TARGETS[name])


def report(options: Options) -> Iterator[str]:
    for name in options.cases:
        yield from report_case(name, options)


def report_peak(options: Options) -> Iterator[str]:
    """Each tuned instruction set, against what its own multiply-adds can do."""
    for isa in info()["isa"][1:]:
        for name in options.cases:
            sides = {
                "peak": partial(limit, "fma", options.threads, isa),
                "step": partial(time_ours, CASES[name], options.threads, isa=isa),
            }
            peaks, times = in_turn(sides, options.rounds).values()
            rates = [1e3 * CASES[name].gflop / ms for ms in times]
            what = f"{isa}, {label(name)}: {median(rates):.0f} GFLOP/s / {median(peaks):.0f}"
            yield verdict(what, ratios(rates, peaks), least=0.75 if name == "gpt2-long" else 0)
