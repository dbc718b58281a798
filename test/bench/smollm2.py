"""A whole training step of SmolLM2-135M: beside transformers and llama.cpp, and in bf16."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from bench.cases import SMOLLM2, SMOLLM2_INSTRUCT
from bench.measure import Options, in_turn, ratios, verdict
from bench.memory import MIB, peak_rss
from bench.peers import llama_cpp
from bench.servers import serve
from bench.steps import PEERS, STOCK_PEERS, Times, speed_up, time_ours, time_peer
from tools.program import has_bf16_products, train

SHAPE = f"smollm2-135m {SMOLLM2.batch} x {SMOLLM2.seq_len}"


def ours(options: Options, **flags: object) -> Callable[[], float]:
    return partial(time_ours, SMOLLM2, options.threads, model="smollm2-135m", **flags)


def race(
    own: Mapping[str, Callable[[], float]], peers: Mapping[str, list[str]], options: Options
) -> tuple[Times, list[str]]:
    """Every side's times, and a table of them."""
    sides = dict(own)
    with ExitStack() as stack:
        for peer, flags in peers.items():
            server = serve("bench.peers.smollm2", *flags, threads=options.threads)
            ask = stack.enter_context(server)
            version = ask(1)["version"]
            sides[peer] = partial(time_peer, ask, SMOLLM2)
        times = in_turn(sides, options.rounds)
    table = [f"  {side:22}{median(ms):9.1f} ms" for side, ms in times.items()]
    return times, [f"{SHAPE}; transformers on PyTorch {version}", *table]


def report(options: Options) -> Iterator[str]:
    times, table = race({"Adamant": ours(options)}, PEERS, options)
    yield from table
    for kind, peers in (("stock", STOCK_PEERS), ("fastest", PEERS)):
        yield speed_up(times, "Adamant", f"{kind} transformers", peers, least=1.35)


def report_savers(options: Options) -> Iterator[str]:
    sides = {
        "minimal": ours(options, optimizer="minimal"),
        "adamw": ours(options),
        "--recompute": ours(options, recompute=True),
    }
    times = in_turn(sides, options.rounds)
    yield f"{SHAPE}: {median(times['adamw']):.0f} ms under adamw"
    for side, most in (("minimal", 1), ("--recompute", 1.35)):
        what = f"  {side}: {median(times[side]):.0f} ms, over that"
        yield verdict(what, ratios(times[side], times["adamw"]), most=most)


def report_bf16_products(options: Options) -> Iterator[str]:
    if not has_bf16_products():
        yield "not measured: this processor has no AVX512-BF16"
        return
    own = {
        "mixed": ours(options, optimizer="mixed"),
        "mixed, --matmul bf16": ours(options, optimizer="mixed", matmul="bf16"),
    }
    peers = {name: [*flags, "--autocast"] for name, flags in STOCK_PEERS.items()}
    times, table = race(own, peers, options)
    yield from table
    fp32, bf16 = (times[side] for side in own)
    yield verdict("  speed-up over fp32 products", ratios(fp32, bf16), least=1.5)
    yield speed_up(times, "mixed, --matmul bf16", "bf16 autocast", peers, least=1)


def report_llama_cpp(options: Options) -> Iterator[str]:
    peaks = []

    def time_llama_cpp(model: Path) -> float:
        outcome = llama_cpp.fine_tune(model, SMOLLM2, options.threads)
        peaks.append(outcome.peak_bytes)
        return outcome.step_ms

    with tempfile.TemporaryDirectory(prefix="adamant-bench-") as folder:
        model = Path(folder, "model.gguf")
        train("export", SMOLLM2_INSTRUCT, out=model, dtype="f32")
        sides = {"Adamant": ours(options), "llama-finetune": lambda: time_llama_cpp(model)}
        own, peer = in_turn(sides, options.rounds).values()
    shape = {"model": "smollm2-135m", "batch": SMOLLM2.batch, "seq_len": SMOLLM2.seq_len}
    peak = peak_rss(threads=options.threads, **shape)
    yield f"{SHAPE}, fp32 AdamW: llama-finetune's over ours"
    yield verdict(f"  time: {median(peer):.0f} ms / {median(own):.0f}", ratios(peer, own), least=1)
    what = f"  peak RSS: {min(peaks) / MIB:.0f} MiB / {peak / MIB:.0f}"
    yield verdict(what, [min(peaks) / peak], least=1)
