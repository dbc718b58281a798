"""llama.cpp's programs, from the folder that $LLAMA_CPP names, with PyTorch's tuned allocator."""

import json
import os
import subprocess
import time
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median

from bench.cases import Case
from bench.servers import ALLOCATOR


def command_line(program: str, **flags: object) -> list[str]:
    command = [str(Path(os.environ["LLAMA_CPP"], program))]
    for name, value in flags.items():
        command += ["--" + name.replace("_", "-"), str(value)]
    return command


def rates(model: Path, threads: int, prompt: int, answer: int) -> tuple[float, float]:
    """Tokens a second of a prompt and of an answer, each with or without flash attention."""
    command = command_line(
        "llama-bench",
        model=model,
        threads=threads,
        n_prompt=prompt,
        n_gen=answer,
        flash_attn="0,1",
        load_mode="none",  # a mapped file would not be in huge pages
        repetitions=1,
        output="json",
    )
    tests = json.loads(
        subprocess.check_output(command, env=os.environ | ALLOCATOR, stderr=subprocess.DEVNULL)
    )
    return (
        max(test["avg_ts"] for test in tests if test["n_prompt"]),
        max(test["avg_ts"] for test in tests if test["n_gen"]),
    )


@dataclass(frozen=True)
class FineTune:
    step_ms: float
    peak_bytes: int


def fine_tune(model: Path, case: Case, threads: int) -> FineTune:
    """Steps of AdamW on one row each, timed from one progress report to the next."""
    text = model.with_name("text.txt")
    text.write_text(" the" * (case.seq_len // 2 * (case.steps + 2) + 2))  # its rows half overlap
    command = command_line(
        "llama-finetune",
        model=model,
        file=text,
        ctx_size=case.seq_len,
        batch_size=case.seq_len,
        ubatch_size=case.seq_len,
        threads=threads,
        epochs=1,
        val_split=0,
        output=model.with_name("tuned.gguf"),
    )
    process = subprocess.Popen(
        command, stderr=subprocess.PIPE, bufsize=0, env=os.environ | ALLOCATOR
    )
    assert process.stderr
    said = b""
    reports: list[float] = []
    with process.stderr as stream:
        while more := stream.read(4096):
            said += more
            if said.count(b"data=") > len(reports):
                reports.append(time.perf_counter())
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0 or len(reports) < 2:
        raise SystemExit(f"{' '.join(command)} failed:\n{said.decode(errors='replace')[-2000:]}")
    return FineTune(1e3 * median(b - a for a, b in pairwise(reports)), usage.ru_maxrss * 1024)
