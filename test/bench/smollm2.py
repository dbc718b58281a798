"""A whole fp32 training step of SmolLM2-135M beside transformers'."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from statistics import median

from bench.cases import SMOLLM2
from bench.measure import Options, in_turn, ratios
from bench.servers import serve
from bench.steps import PEERS, STOCK_PEERS, time_ours, time_peer


def report(options: Options) -> Iterator[str]:
    ours = partial(time_ours, SMOLLM2, options.threads, model="smollm2-135m")
    sides = {"Adamant": ours}
    with ExitStack() as stack:
        for peer, flags in PEERS.items():
            server = serve("bench.peers.smollm2", *flags, threads=options.threads)
            ask = stack.enter_context(server)
            version = ask(1)["version"]
            sides[peer] = partial(time_peer, ask, SMOLLM2)
        times = in_turn(sides, options.rounds)

    yield f"smollm2-135m {SMOLLM2.batch} x {SMOLLM2.seq_len}; transformers on PyTorch {version}"
    for side in times:
        yield f"  {side:18}{median(times[side]):9.1f} ms"
    for kind, peers in (("stock", STOCK_PEERS), ("fastest", PEERS)):
        best = min(peers, key=lambda peer: median(times[peer]))
        ups = ratios(times[best], times["Adamant"])
        spread = f"({min(ups):.2f} to {max(ups):.2f})"
        yield f"  speed-up over {kind} transformers ({best}): {median(ups):.2f} {spread}"
