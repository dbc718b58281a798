"""Starts the program under mpirun, on this machine alone, and reads what it leaves."""

import json
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools.program import PROGRAM, read_steps

PATIENCE = 60  # seconds, after which a job has hung
MPIRUN = (
    "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader"
)
# Wide enough that the matrices are cut among the ranks, and quantized.
SMALL = (
    "--device cpu --threads 1 --data ../text.txt --layers 2 --heads 2 --width 96 --context 16 "
    "--steps 10 --warmup 2 --eval-batches 0 --sample-every 0"
)
ENDLESS = f"{SMALL} --batch 2 --steps 1000000 --out run"
NOTE_PID = ["sh", "-c", 'echo $$ > "pid-$OMPI_COMM_WORLD_RANK"; exec "$@"', "sh"]


@dataclass
class Outcome:
    status: int
    out: str
    said: str

    def errors(self) -> list[str]:
        return [line for line in self.said.splitlines() if line.startswith("train: error: ")]


class Job:
    """A rank for each command line, in `folder` unless `homes` gives each rank its own."""

    def __init__(
        self, folder: Path, lines: list[str], program: Path, homes: list[Path] | None = None
    ) -> None:
        self.homes = homes or [folder] * len(lines)
        words = MPIRUN.split()
        for line, home in zip(lines, self.homes, strict=True):
            words += ["-n", "1", "-wdir", str(home), *NOTE_PID, str(program)]
            words += [*shlex.split(line), ":"]
        self.process = subprocess.Popen(
            words[:-1] if len(lines) > 1 else [str(program), *shlex.split(lines[0])],
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def pid(self, rank: int) -> int:
        return int((self.homes[rank] / f"pid-{rank}").read_text())

    def wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self.process.poll() is None, f"it ended too soon: {self.finish()}"
            assert time.monotonic() < deadline, "it never got there"
            time.sleep(0.01)

    def finish(self, stdin: bytes = b"") -> Outcome:
        out, said = self.process.communicate(stdin, timeout=PATIENCE)
        return Outcome(
            self.process.returncode, out.decode(errors="replace"), said.decode(errors="replace")
        )


@contextmanager
def started(
    folder: Path, lines: list[str], program: Path = PROGRAM, homes: list[Path] | None = None
) -> Iterator[Job]:
    job = Job(folder, lines, program, homes)
    try:
        yield job
    finally:
        job.process.terminate()  # mpirun takes its ranks with it
        job.process.wait()


def succeed(folder: Path, ranks: int, line: str, stdin: bytes = b"") -> Outcome:
    with started(folder, [line] * ranks) as job:
        outcome = job.finish(stdin)
    assert outcome.status == 0, f"{ranks} ranks, {line}: {outcome}"
    return outcome


def expect_error(outcome: Outcome, status: int, *phrases: str) -> None:
    """There is one error, however many ranks met it."""
    assert outcome.status == status, outcome
    assert len(outcome.errors()) == 1, outcome
    assert all(phrase in outcome.errors()[0] for phrase in phrases), outcome


def refuse(folder: Path, lines: list[str], status: int, *phrases: str) -> None:
    with started(folder, lines) as job:
        expect_error(job.finish(), status, *phrases)


def read_json(path: Path) -> Any:
    return json.loads(path.read_text())


def losses(run: Path) -> list[float]:
    return [step["loss"] for step in read_steps(run)]


def bits(run: Path) -> tuple[list[float], bytes, bytes]:
    model, state = (run / f"latest/{name}.safetensors" for name in ("model", "optimizer"))
    return losses(run), model.read_bytes(), state.read_bytes()


def expect_close(run: Path, wanted: Path, tolerance: float) -> None:
    """Each step's loss and gradient norm, and the last validation loss."""
    steps = list(zip(read_steps(run), read_steps(wanted), strict=True))
    gaps = [abs(ours["loss"] - theirs["loss"]) for ours, theirs in steps]
    ours, theirs = (read_json(folder / "summary.json")["val_loss"] for folder in (run, wanted))
    gap = max(*gaps, abs(ours - theirs))
    ratio = max(abs(ours["grad_norm"] / theirs["grad_norm"] - 1) for ours, theirs in steps)
    assert gap <= tolerance, f"{run.name}: a loss is {gap:.2g} from that of {wanted.name}"
    assert ratio <= 10 * tolerance, f"{run.name}: a norm is {ratio:.2g} of itself away"
