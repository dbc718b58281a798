"""`make test-gpu`: builds, tests and times the CUDA back end on a GPU, and ends on one table."""

import argparse
import json
import math
import os
import re
import shlex
import shutil
import sys
import tempfile
import time
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from bench.cases import CASES, Case
from bench.steps import ONLY_STEPS, settled
from gpu.stages import Failure, Skip, Stages
from tools.program import command_line, info, read_steps

DEADLINES = {
    "build": 120,
    "check": 195,
    "tests": 275,
    "large": 325,
    "sanitizer": 365,
    "kernels": 430,
    "PyTorch": 460,
    "steps": 540,
    "cards": 585,
}
TESTS = ["operations", "adamw", "optimizer", "streams", "model", "cuda"]
LARGE_TESTS = ["_large", "_huge_", "_in_several_", "_gives_the_cpus_bits"]
RMS_NORMS = ["rms norm", "rms norm backward", "rms norm of heads", "rms norm backward of heads"]
ELEMENTWISE = ["rotate", "swiglu", "swiglu backward"]
GPT2 = replace(CASES["gpt2"], batch=16, seq_len=1024, steps=9)
# Its rate is high, so that a few steps lower the loss by more than two batches differ.
TOY = Case(1, 1, 64, context=32, vocab=263, batch=2, seq_len=32, steps=4, lr=1e-2)
# Heads of 64 take the tensor cores, and no tile divides the rest.
RAGGED = Case(1, 2, 128, context=150, vocab=263, batch=1, seq_len=150, steps=2)
# A Case's sizes override those of a named shape. The small ones keep its norms on q and k.
SMOLLM2 = Case(30, 9, 576, context=1024, vocab=49152, batch=8, seq_len=1024, steps=9)
SMALL_QWEN: dict[str, Any] = {"model": "qwen3-0.6b", "kv_heads": 1, "mlp_width": 136}
LOSS_TOLERANCE = 3e-2  # between our matmul and cuBLAS, and one card and two, in bf16
# Open MPI's settings go in the environment, where another mpirun ignores them.
MPIRUN = [
    *("env", "OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"),
    *("OMPI_MCA_rmaps_base_oversubscribe=1", "mpirun", "--bind-to", "none", "-n", "2"),
]


class Figure(NamedTuple):
    who: str
    what: str
    ms: float
    amount: float  # bytes

    @property
    def rate(self) -> float:
        """In 10^9 a second."""
        return ratio(self.amount * 1e-6, self.ms)


def ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.nan


def speed(checks: list[dict[str, Any]]) -> str:
    rate = ratio(sum(check["work"] for check in checks), sum(check["ms"] for check in checks))
    return f"{rate * 1e-9:.1f} TFLOP/s"


def check_learning(steps: list[dict[str, float]]) -> None:
    first, last = steps[0]["loss"], steps[-1]["loss"]
    if any(step.get("skipped") for step in steps) or not last < first:
        raise Failure(f"it does not learn: the loss went from {first} to {last}")


class Checks(Stages):
    def __init__(self, options: argparse.Namespace) -> None:
        # A rehearsal may share a slow machine, and promises no time.
        patience = 4 if options.rehearsal else 1
        super().__init__({stage: second * patience for stage, second in DEADLINES.items()})
        self.options = options
        self.results: dict[str, dict[str, Any]] = {}  # of `train check`, by name
        self.updates: dict[str, str] = {}  # by preset
        self.losses: dict[str, float] = {}
        self.pytorch_ms = 0.0

    def build(self) -> str:
        self.run([*self.options.make, "--keep-going", "gpu-programs"])
        return f"{time.monotonic() - self.started:.0f} s"

    def device(self) -> str:
        return self.run([self.options.bench, "device"]).strip()

    def test_command(self, *arguments: str) -> list[str]:
        jobs = min(8, len(os.sched_getaffinity(0)))  # each takes a context's worth of GPU memory
        return ["env", "TEST_DEVICE=cuda", self.options.tests, "--jobs", str(jobs), *arguments]

    def train_check(self, matmul: str) -> dict[str, dict[str, Any]]:
        rows = 1 if self.options.rehearsal else GPT2.batch
        command = command_line("check", device="cuda", matmul=matmul, batch=rows, json=True)
        output, problem = self.attempt(command)
        if "set ADAMANT_CUBLAS" in output:
            raise Skip(output.strip())
        reports = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
        checks = {check["name"]: check for report in reports for check in report["checks"]}
        if problem:
            failed = "; ".join(name for name, check in checks.items() if not check["passed"])
            raise Failure(f"{problem}: {failed or output.strip()}")
        return checks

    def kernels(self) -> str:
        self.results = self.train_check("own")
        return f"{len(self.results)} passed"

    def tests(self, *arguments: str) -> str:
        output, problem = self.attempt(self.test_command(*arguments))
        passed, skipped, failed = (
            re.findall(rf"^{verdict} +(\w+) \(", output, re.MULTILINE)
            for verdict in ("ok", "skip", "FAIL")
        )
        counts = f"{len(passed)} passed, {len(skipped)} skipped, {len(failed)} failed"
        if problem:
            raise Failure(" ".join([f"{counts} ({problem})", *failed]))
        return counts

    def sanitizer(self) -> str:
        program = next(filter(None, map(shutil.which, self.options.sanitizer)), None)
        if not program and not self.options.rehearsal:
            raise Skip("compute-sanitizer is not installed")

        def under(tool: str) -> list[str]:
            flags = ["--tool", tool, "--error-exitcode", "99", "--target-processes", "all"]
            return [program, *flags, "--print-limit", "10"] if program else []

        def look(tool: str) -> None:
            self.train(RAGGED, under(tool), optimizer="minimal", dropout=0.1)
            self.train(RAGGED, under(tool), optimizer="minimal", **SMALL_QWEN)
            # Training takes its buffers from one block. Only here does each have its own bounds.
            if tool == "memcheck":
                self.run(under(tool) + self.test_command("--quick", "operations_matmul"))

        clean, refused = [], []
        for tool in ("memcheck", "racecheck", "synccheck"):
            if reason := self.refusal(under(tool)):
                refused.append(f"{tool} cannot run here: {reason}")
            else:
                look(tool)
                clean.append(tool)
        found = [f"{', '.join(clean)} found nothing"] if clean else []
        if refused:
            raise Skip("; ".join(found + refused))
        if not program:
            raise Skip("its commands ran, but without compute-sanitizer")
        return found[0]

    def refusal(self, sanitizer: list[str]) -> str:
        """Why it cannot watch a program that opens the card and launches nothing, if it cannot."""
        output, problem = self.attempt([*sanitizer, self.options.bench, "device"], share=0.25)
        if not problem and "(sm_" in output:
            return ""
        said = (line.strip("= ") for line in output.splitlines())
        errors = (line for line in said if re.search("(?i)error:|fail|unable|not support", line))
        return next(errors, problem or "it did not start the program")

    def matmul(self) -> str:
        """The products of gpt2's step and of a Llama-style one in bf16, with their epilogues."""
        theirs = self.train_check("cublas")
        names = [name for name in self.results if re.fullmatch("matmul .* (y|dx|dW), bf16", name)]
        if not names:
            raise Skip("cuBLAS passed, but our own kernels have no figures")
        shares = {name: ratio(theirs[name]["ms"], self.results[name]["ms"]) for name in names}
        for name in names:
            print(f"{name:32}{speed([self.results[name]]):>14}{shares[name]:7.0%}")
        share = ratio(*(sum(side[name]["ms"] for name in names) for side in (theirs, self.results)))
        worst = min(names, key=lambda name: shares[name])
        return (
            f"{speed([self.results[name] for name in names])}, {share:.0%} of cuBLAS;"
            f" at worst {shares[worst]:.0%} ({worst})"
        )

    def in_bf16(self, name: str) -> dict[str, Any]:
        if not self.results:
            raise Skip("train check gave no figures")
        return self.results[f"{name}, bf16"]

    def attention(self, heads: str) -> str:
        passes = {"forward": f"attention {heads}", "backward": f"attention backward {heads}"}
        found = {what: self.in_bf16(name) for what, name in passes.items()}
        return ", ".join(f"{what} {f['ms']:.2f} ms ({speed([f])})" for what, f in found.items())

    def small_kernels(self, *names: str) -> str:
        found = {name: self.in_bf16(name) for name in names}
        rates = (f"{name} {ratio(f['work'] * 1e-6, f['ms']):.0f}" for name, f in found.items())
        return ", ".join(rates) + " GB/s"

    def optimizer(self) -> str:
        size = ["toy"] if self.options.rehearsal else []
        lines = self.run([self.options.bench, "optimizer", *size], share=0.4).splitlines()
        records = (line.split("\t") for line in lines if "\t" in line)
        copy, *presets = (Figure(who, what, float(ms), float(n)) for who, what, ms, n in records)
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
        output = self.run([self.options.python, "-m", "bench.peers.gpt2", case, device, "bf16"])
        report = json.loads(next(line for line in output.splitlines() if line.startswith("{")))
        self.pytorch_ms = settled(report["step_ms"])
        return f"step {self.pytorch_ms:.1f} ms; {report['version'].split()[0]} on {device}, eager"

    def train(
        self, case: Case, before: list[str], program: str = "", **flags: object
    ) -> list[dict[str, float]]:
        with tempfile.TemporaryDirectory(prefix="adamant-gpu-") as folder:
            run = Path(folder, "run")
            flags |= ONLY_STEPS | asdict(case)
            command = command_line(device="cuda", precision="bf16", out=run, **flags)
            output = self.run([*before, program or command[0], *command[1:]], share=0.5)
            if "plain twin" in output:
                raise Failure("it fell back on the plain kernels")
            return read_steps(run)

    def steps(self, preset: str, matmul: str = "") -> str:
        steps = self.train(
            self.case, [], optimizer=preset, **({"matmul": matmul} if matmul else {})
        )
        check_learning(steps)
        last = steps[-1]["loss"]
        if matmul and not abs(last - self.losses.get(preset, last)) <= LOSS_TOLERANCE:
            raise Failure(f"the loss is {last}, but {self.losses[preset]} with our matmul")
        if preset in ("offload", "swap") and last != self.losses.get("mixed", last):
            raise Failure(f"the loss is {last}, but {self.losses['mixed']} under mixed")
        self.losses.setdefault(preset, last)
        ms = settled([step["step_ms"] for step in steps])
        speed = f", {ratio(self.pytorch_ms, ms):.2f} x PyTorch's speed" if self.pytorch_ms else ""
        return f"step {ms:.1f} ms{speed}{'' if matmul else self.updates.get(preset, '')}"

    def llama_steps(self) -> str:
        case, shape = (
            (TOY, SMALL_QWEN) if self.options.rehearsal else (SMOLLM2, {"model": "smollm2-135m"})
        )
        steps = self.train(case, [], optimizer="mixed", **shape)
        check_learning(steps)
        ms = settled([step["step_ms"] for step in steps])
        return f"step {ms:.1f} ms under mixed, at {case.batch} x {case.seq_len} tokens"

    def cublas_steps(self) -> str:
        if any(row[:2] == ("skip", "cuBLAS") for row in self.rows):
            raise Skip("as above")
        return self.steps("mixed", matmul="cublas")

    def cards(self) -> str:
        """Two cards share out the rows of one, so the losses must agree."""
        if info()["gpus"] < 2:
            raise Skip("there is only one")
        if not shutil.which("mpirun") or not shutil.which("mpicc"):
            raise Skip("MPI is not installed; make setup installs it")
        if not self.options.has_nccl:
            raise Skip("NCCL is not installed")
        self.run([*self.options.make, self.options.ranks], share=0.5)
        halved = replace(self.case, batch=self.case.batch // 2)
        steps = self.train(
            halved, MPIRUN, str(Path(self.options.ranks).resolve()), optimizer="mixed"
        )
        last, alone = steps[-1]["loss"], self.losses.get("mixed", math.nan)
        if not abs(last - alone) <= LOSS_TOLERANCE:
            raise Failure(f"the loss is {last} on two cards, but {alone} on one")
        return f"step {settled([step['step_ms'] for step in steps]):.1f} ms on two"

    def check_all(self) -> None:
        small = ["--quick"] if self.options.rehearsal else []
        large = ["operations_dropout_large"] if self.options.rehearsal else LARGE_TESTS
        self.check("build", "build", self.build)  # a failure may leave some of the programs
        if not self.check("check", "device", self.device):
            return
        self.check("check", "train check", self.kernels)
        self.check("tests", "tests", partial(self.tests, *small, *TESTS))
        self.check("large", "large shapes", partial(self.tests, "--full", *large))
        self.check("sanitizer", "sanitizer", self.sanitizer)
        self.check("kernels", "attention", partial(self.attention, "64"))
        self.check("kernels", "grouped heads", partial(self.attention, "64 grouped"))
        self.check("kernels", "RMSNorm", partial(self.small_kernels, *RMS_NORMS))
        self.check("kernels", "rotary, SwiGLU", partial(self.small_kernels, *ELEMENTWISE))
        self.check("kernels", "bandwidth", self.optimizer)
        self.check("kernels", "cuBLAS", self.matmul)
        self.check("PyTorch", "PyTorch", self.pytorch)
        for preset in info()["optimizers"]:
            self.check("steps", preset, partial(self.steps, preset))
        self.check("steps", "mixed, cuBLAS", self.cublas_steps)
        self.check("steps", "smollm2-135m", self.llama_steps)
        self.check("cards", "several cards", self.cards)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearsal", action="store_true", help="toy sizes, for the emulator")
    parser.add_argument("--tests", required=True, help="the test runner")
    parser.add_argument("--bench", required=True, help="the program of test/gpu/bench.c")
    parser.add_argument("--ranks", required=True, help="make's target for a program with NCCL")
    parser.add_argument("--has-nccl", action="store_true")
    parser.add_argument("--python", required=True, help="an interpreter that may have PyTorch")
    parser.add_argument("--sanitizer", action="append", default=[], help="where it may be")
    parser.add_argument("--make", required=True, type=shlex.split)
    checks = Checks(parser.parse_args())
    title = f"steps are gpt2 in bf16, {GPT2.batch} x {GPT2.seq_len} tokens"
    if checks.options.rehearsal:
        title = "REHEARSAL on the emulator: the timings mean nothing"
    try:
        checks.check_all()
    finally:
        checks.print_table(title)
    return 1 if any(verdict == "FAIL" for verdict, _, _ in checks.rows) else 0


if __name__ == "__main__":
    sys.exit(main())
