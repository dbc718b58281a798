"""`make test-gpu`: builds, tests and times the CUDA back end on a GPU, and ends on one table.

It goes on after a failure. Each stage must end by a fixed second of the whole run, so a stage
inherits the time that those before it did not use, and a hang costs only its own stage.
"""

import argparse
import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench.cases import CASES, Case
from bench.steps import ONLY_STEPS, settled
from tools.program import command_line, info, read_steps

DEADLINES = {
    "build": 150,
    "tests": 250,
    "sanitizer": 300,
    "kernels": 345,
    "PyTorch": 380,
    "steps": 470,
}
TESTS = ["operations", "adamw", "optimizer", "streams", "model", "cuda"]
GPT2 = replace(CASES["gpt2"], batch=16, seq_len=1024, steps=9)
# Its rate is high, so that a few steps lower the loss by more than two batches differ.
TOY = Case(1, 1, 64, context=32, vocab=263, batch=2, seq_len=32, steps=4, lr=1e-2)
# Heads of 64 take the tensor cores, and no tile divides the rest.
RAGGED = Case(1, 2, 128, context=150, vocab=263, batch=1, seq_len=150, steps=2)
LOSS_TOLERANCE = 3e-2  # between our matmul and cuBLAS, in bf16


class Failure(Exception):
    pass


class Skip(Exception):
    pass


class Figure(NamedTuple):
    who: str
    what: str
    ms: float
    amount: float  # FLOPs or bytes

    @property
    def rate(self) -> float:
        """In 10^9 a second."""
        return ratio(self.amount * 1e-6, self.ms)


def ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.nan


@dataclass
class Checks:
    """Each check returns its cell of the table, or raises Failure or Skip."""

    options: argparse.Namespace
    started: float = field(default_factory=time.monotonic)
    deadline: float = 0
    rows: list[tuple[str, str, str]] = field(default_factory=list)
    updates: dict[str, str] = field(default_factory=dict)  # by preset
    losses: dict[str, float] = field(default_factory=dict)
    pytorch_ms: float = 0

    def check(self, stage: str, name: str, body: Callable[[], str]) -> bool:
        print(f"==== {name}", flush=True)
        # A rehearsal may share a slow machine, and promises no time.
        self.deadline = self.started + DEADLINES[stage] * (4 if self.options.rehearsal else 1)
        try:
            verdict, result = "ok", body()
        except Skip as reason:
            verdict, result = "skip", str(reason)
        except Failure as reason:
            verdict, result = "FAIL", str(reason)
        except Exception as fault:  # in this script: the other rows are still worth having
            verdict, result = "FAIL", repr(fault)
        print(f"{verdict}: {result}", flush=True)
        self.rows.append((verdict, name, result))
        return verdict == "ok"

    def attempt(self, command: list[str], share: float = 1) -> tuple[str, str]:
        """Returns its output, and why it failed, if it did. It gets a share of the time left."""
        seconds = (self.deadline - time.monotonic()) * share
        if seconds <= 0:
            raise Failure("not run: its stage was out of time")
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            # The build needs make's open job server. A session of its own can be ended whole.
            child = subprocess.Popen(
                command, stdout=log, stderr=log, close_fds=False, start_new_session=True
            )
            try:
                status = child.wait(seconds)
                problem = f"exit status {status}" if status else ""
            except subprocess.TimeoutExpired:
                problem = f"stopped after {seconds:.0f} s"
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
            log.seek(0)
            output = log.read()
        print(output, end="", flush=True)
        return output, problem

    def run(self, command: list[str], share: float = 1) -> str:
        output, problem = self.attempt(command, share)
        if problem:
            raise Failure(": ".join([problem, *output.strip().splitlines()[-1:]]))
        return output

    def build(self) -> str:
        self.run(self.options.build)
        return f"{time.monotonic() - self.started:.0f} s"

    def device(self) -> str:
        return self.run([self.options.bench, "device"]).strip()

    def test_command(self, *arguments: str) -> list[str]:
        jobs = min(8, len(os.sched_getaffinity(0)))  # each takes a context's worth of GPU memory
        return ["env", "TEST_DEVICE=cuda", self.options.tests, "--jobs", str(jobs), *arguments]

    def tests(self) -> str:
        tier = ["--quick"] if self.options.rehearsal else []
        output, problem = self.attempt(self.test_command(*tier, *TESTS))
        passed, skipped, failed = (
            re.findall(rf"^{verdict} +(\w+) \(", output, re.MULTILINE)
            for verdict in ("ok", "skip", "FAIL")
        )
        counts = f"{len(passed)} passed, {len(skipped)} skipped, {len(failed)} failed"
        if problem:
            raise Failure(" ".join([f"{counts} ({problem})", *failed]))
        return counts

    def sanitizer(self) -> str:
        program = shutil.which("compute-sanitizer") or shutil.which(self.options.sanitizer)
        if not program and not self.options.rehearsal:
            raise Skip("compute-sanitizer is not installed")

        def under(tool: str) -> list[str]:
            flags = ["--tool", tool, "--error-exitcode", "99", "--target-processes", "all"]
            return [] if self.options.rehearsal else [str(program), *flags, "--print-limit", "10"]

        for tool in ("memcheck", "racecheck", "synccheck"):
            self.train(RAGGED, under(tool), optimizer="minimal", dropout=0.1)
        # Training takes its buffers from one block. Only here does each have bounds of its own.
        self.run(under("memcheck") + self.test_command("--quick", "operations_matmul"))
        if self.options.rehearsal:
            raise Skip("its commands ran, but without compute-sanitizer")
        return "memcheck, racecheck and synccheck found nothing"

    def figures(self, part: str, share: float) -> list[Figure]:
        size = ["toy"] if self.options.rehearsal else []
        lines = self.run([self.options.bench, part, *size], share).splitlines()
        records = (line.split("\t") for line in lines if "\t" in line)
        return [Figure(who, what, float(ms), float(amount)) for who, what, ms, amount in records]

    def matmul(self) -> str:
        figures = self.figures("matmul", share=0.5)
        ours = [figure for figure in figures if figure.who == "ours"]
        theirs = [figure for figure in figures if figure.who != "ours"]
        shares = {
            our.what: ratio(their.ms, our.ms) for our, their in zip(ours, theirs, strict=True)
        }
        for our in ours:
            print(f"{our.what:18}{our.rate / 1e3:7.1f} TFLOP/s{shares[our.what]:7.0%}")
        whole = Figure("ours", "all", sum(f.ms for f in ours), sum(f.amount for f in ours))
        share = ratio(sum(figure.ms for figure in theirs), whole.ms)
        worst = min(shares, key=lambda name: shares[name])
        return (
            f"{whole.rate / 1e3:.1f} TFLOP/s, {share:.0%} of {theirs[0].who};"
            f" at worst {shares[worst]:.0%} ({worst})"
        )

    def attention(self) -> str:
        figures = self.figures("attention", share=0.3)
        return ", ".join(f"{f.what} {f.ms:.2f} ms ({f.rate / 1e3:.1f} TFLOP/s)" for f in figures)

    def optimizer(self) -> str:
        copy, *presets = self.figures("optimizer", share=1)
        for preset in presets:
            share = (
                f", {ratio(preset.rate, copy.rate):.0%} of copy" if preset.who == "device" else ""
            )
            self.updates[preset.what] = f"; update {preset.ms:.2f} ms{share}"
        return f"a copy on the device moves {copy.rate:.0f} GB/s"

    @property
    def case(self) -> Case:
        return TOY if self.options.rehearsal else GPT2

    def pytorch(self) -> str:
        device = "cpu" if self.options.rehearsal else "cuda"
        probe = f"import torch; torch.zeros(1, device='{device}')"
        if not shutil.which(self.options.python):
            raise Skip(f"there is no {self.options.python}")
        _, problem = self.attempt([self.options.python, "-c", probe])
        if problem.startswith("exit"):
            raise Skip(f"{self.options.python} has no PyTorch for {device}")
        # cuBLAS is much slower on an odd vocabulary, so PyTorch's users pad it.
        case = json.dumps(asdict(replace(self.case, vocab=-(-self.case.vocab // 64) * 64)))
        output = self.run([self.options.python, "-m", "bench.peer", case, device, "bf16"])
        report = json.loads(next(line for line in output.splitlines() if line.startswith("{")))
        self.pytorch_ms = settled(report["step_ms"])
        return f"step {self.pytorch_ms:.1f} ms; {report['version'].split()[0]} on {device}, eager"

    def train(self, case: Case, checker: list[str], **flags: object) -> list[dict[str, float]]:
        with tempfile.TemporaryDirectory(prefix="adamant-gpu-") as folder:
            run = Path(folder, "run")
            flags |= ONLY_STEPS | asdict(case)
            command = command_line(device="cuda", precision="bf16", out=run, **flags)
            self.run(checker + command, share=0.5)
            return read_steps(run)

    def steps(self, preset: str, matmul: str = "") -> str:
        steps = self.train(
            self.case, [], optimizer=preset, **({"matmul": matmul} if matmul else {})
        )
        first, last = steps[0]["loss"], steps[-1]["loss"]
        if any(step.get("skipped") for step in steps) or not last < first:
            raise Failure(f"it does not learn: the loss went from {first} to {last}")
        if matmul and not abs(last - self.losses.get(preset, last)) <= LOSS_TOLERANCE:
            raise Failure(f"the loss is {last}, but {self.losses[preset]} with our matmul")
        if preset in ("offload", "swap") and last != self.losses.get("mixed", last):
            raise Failure(f"the loss is {last}, but {self.losses['mixed']} under mixed")
        self.losses.setdefault(preset, last)
        ms = settled([step["step_ms"] for step in steps])
        speed = f", {ratio(self.pytorch_ms, ms):.2f} x PyTorch's speed" if self.pytorch_ms else ""
        return f"step {ms:.1f} ms{speed}{'' if matmul else self.updates.get(preset, '')}"

    def cublas_steps(self) -> str:
        if self.options.rehearsal:
            self.steps("mixed", matmul="own")
            raise Skip("its command ran, but the emulator has no cuBLAS")
        return self.steps("mixed", matmul="cublas")

    def check_all(self) -> None:
        self.check("build", "build", self.build)  # a failure may leave some of the programs
        if not self.check("tests", "device", self.device):
            return
        self.check("tests", "tests", self.tests)
        self.check("sanitizer", "sanitizer", self.sanitizer)
        self.check("kernels", "matmul", self.matmul)
        self.check("kernels", "attention", self.attention)
        self.check("kernels", "bandwidth", self.optimizer)
        self.check("PyTorch", "PyTorch", self.pytorch)
        for preset in info()["optimizers"]:
            self.check("steps", preset, partial(self.steps, preset))
        self.check("steps", "mixed, cuBLAS", self.cublas_steps)

    def print_table(self) -> None:
        title = "REHEARSAL on the emulator: the timings mean nothing"
        if not self.options.rehearsal:
            title = f"steps are gpt2 in bf16, {GPT2.batch} x {GPT2.seq_len} tokens"
        print(f"\n==== {title} ({time.monotonic() - self.started:.0f} s in all)")
        for verdict, name, result in self.rows:
            print(f"{verdict:5}{name:15}{result[:160]}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearsal", action="store_true", help="toy sizes, for the emulator")
    parser.add_argument("--tests", required=True, help="the test runner")
    parser.add_argument("--bench", required=True, help="the program of test/gpu/bench.c")
    parser.add_argument("--python", required=True, help="an interpreter that may have PyTorch")
    parser.add_argument("--sanitizer", required=True, help="where it is, if not on the path")
    parser.add_argument("build", nargs="+", help="the command that builds the programs")
    checks = Checks(parser.parse_args())
    try:
        checks.check_all()
    finally:
        checks.print_table()
    return 1 if any(verdict == "FAIL" for verdict, _, _ in checks.rows) else 0


if __name__ == "__main__":
    sys.exit(main())
