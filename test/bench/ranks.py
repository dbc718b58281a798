"""gpt2 on two ranks of one thread against one: a rank's state and peak RSS, and tokens/s."""

import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import median

from bench.cases import GPT2
from bench.measure import Options, in_turn, ratios, verdict
from bench.memory import MIB, plan
from bench.steps import ONLY_STEPS, settled
from tools.program import command_line, read_steps

FLAGS = asdict(GPT2) | {"threads": 1}
SAVING = {"steps": 2, "eval_batches": 1, "sample_every": 0, "quiet": True}


def run(ranks: int, **flags: object) -> tuple[float, int]:
    """Milliseconds a step, and the peak RSS of the largest rank."""
    with tempfile.TemporaryDirectory(prefix="adamant-bench-") as folder:
        out = Path(folder, "run")
        _, *arguments = command_line(out=out, **FLAGS | flags)
        launcher = ["mpirun", "--allow-run-as-root", "-n", str(ranks)] if ranks > 1 else []
        command = [*launcher, os.environ["TRAIN_MPI"], *arguments]
        _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
        if status != 0:
            raise SystemExit(f"{' '.join(command)} exited with {os.waitstatus_to_exitcode(status)}")
        return settled([step["step_ms"] for step in read_steps(out)]), usage.ru_maxrss * 1024


def tokens_a_second(ranks: int) -> float:
    step_ms, _ = run(ranks, **ONLY_STEPS)
    return 1e3 * ranks * GPT2.batch * GPT2.seq_len / step_ms


def tokens_a_second_apart() -> float:
    """What the machine allows: two runs at once that exchange nothing, at the slower one's pace."""
    with ThreadPoolExecutor(2) as pool:
        return 2 * min(pool.map(tokens_a_second, (1, 1)))


def planned_state(ranks: int, preset: str) -> int:
    uses = plan(ranks=ranks, optimizer=preset, **FLAGS)["bytes"]
    return int(uses["masters"] + uses["moments"])


def report_state(preset: str) -> Iterator[str]:
    """The peaks include saving. What two ranks save in RSS must be state, as the rest is whole."""
    whole, share = (planned_state(ranks, preset) / MIB for ranks in (1, 2))
    alone, paired = (run(ranks, optimizer=preset, **SAVING)[1] / MIB for ranks in (1, 2))
    what = f"{preset}: planned state {share:.0f} MiB / half of {whole:.0f}"
    yield verdict(what, [share / (whole / 2)], least=0.9, most=1.1)
    what = f"  the same by peak RSS: {paired:.0f} MiB, {alone:.0f} alone"
    yield verdict(what, [(whole - (alone - paired)) / (whole / 2)], least=0.9, most=1.1)


def report(options: Options) -> Iterator[str]:
    if len(os.sched_getaffinity(0)) < 2:
        yield "not measured: there is only one core"
        return
    yield from report_state("adamw")
    sides = {str(ranks): partial(tokens_a_second, ranks) for ranks in (1, 2)}
    one, two, apart = in_turn(sides | {"apart": tokens_a_second_apart}, options.rounds).values()
    what = f"tokens/s: {median(two):.0f} on two ranks / twice {median(one):.0f} on one"
    yield verdict(what, [ratio / 2 for ratio in ratios(two, one)], least=0.85)
    what = f"  the same / {median(apart):.0f} of two separate runs at once"
    yield verdict(what, ratios(two, apart), least=0.85)
