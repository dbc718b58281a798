"""What may go wrong when the program first meets a card. Arguments pick tests by name."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gpu.run import Checks
from gpu.scratch import MATMUL_FAULT, Fault, build_with_fault, copy_tree, make
from gpu.stages import Failure, Skip
from ranks.job import bits
from ranks.run import run_tests
from tools.program import PROGRAM

MODEL = "--data ../text.txt --layers 1 --heads 2 --width 64 --context 70 --batch 2 --steps 3 "
MODEL += "--optimizer mixed --eval-batches 1 --sample-every 0"

# With norms on q and k, and two query heads of 128 for one key head.
LLAMA = f"{MODEL} --model qwen3-0.6b --kv-heads 1 --mlp-width 72 --vocab 263"


def run(program: Path, folder: Path, line: str, status: int = 0) -> tuple[str, str]:
    outcome = subprocess.run(
        [program, *line.split()], cwd=folder, capture_output=True, errors="replace", check=False
    )
    assert outcome.returncode == status, outcome
    return outcome.stdout, outcome.stderr


def write_script(path: Path, body: str) -> Path:
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


# ---- make, on any card


def path_with_cards(folder: Path, cards: str) -> str:
    mock = write_script(folder / "mock/nvidia-smi", f"printf '%s\\n' {cards}")
    return f"{mock.parent}:{os.environ['PATH']}"


def test_make_chooses_the_nearest_target(folder: Path) -> None:
    known = {"12.2": "50 52 60 61 70 75 80 86 89 90", "13.0": "75 80 86 89 90 100 110 103 120 121"}
    too_old = "(a card is sm_61, too old for this nvcc;"
    wanted = {
        ("13.0", "6.1"): f"CUDA: none {too_old}",
        ("13.0", "8.6 6.1 8.6"): f"for sm_86 {too_old}",
        ("13.0", "7.5 12.0"): "for sm_120 sm_75\n",
        ("13.0", "10.7"): "for sm_103 (this nvcc does not know sm_107, which runs the code of",
        ("13.0", "14.0"): "for compute_121 (this nvcc does not know sm_140, so the driver will",
        ("13.0", "'No devices were found'"): "for sm_80\n",
        ("12.2", "6.1"): "for sm_61\n",
        ("12.2", "12.0"): "for compute_90 (this nvcc does not know sm_120, so the driver will",
    }
    for (version, cards), phrase in wanted.items():
        nvcc = write_script(folder / "mock/nvcc", f"printf 'sm_%s\\n' {known[version]}")
        words = (f"NVCC={nvcc}", f"BUILD={folder}", f"{folder}/found")
        (folder / "found").unlink(missing_ok=True)
        said = make(Path.cwd(), *words, PATH=path_with_cards(folder, cards))
        assert phrase in said, (version, cards, said)


def make_and_train(card: str, is_whole: bool, folder: Path) -> None:
    """A whole build takes a minute, so for some cards only one kernel is built by default."""
    copy_tree(folder)
    if not is_whole and not os.environ.get("WHOLE_BUILDS"):
        make(folder, "build/cuda/dropout.o", PATH=path_with_cards(folder, card))
        return
    has_cuda = "CUDA: none" not in make(folder, PATH=path_with_cards(folder, card))
    _, said = run(folder / "train", folder, f"{MODEL} --out run")
    assert (folder / "run/latest/model.safetensors").exists()
    assert json.loads(run(folder / "train", folder, "info --json")[0])["cuda"] == has_cuda
    assert has_cuda or "this build left CUDA out (a card is sm_" in said, said
    assert (folder / "train").stat().st_size < 12 << 20


# ---- Faults in the kernels


def fall_back(fault: Fault, culprit: str, folder: Path) -> None:
    faulty = build_with_fault(folder, fault)
    checks = json.loads(run(faulty, folder, "check --json", status=1)[0])["checks"]
    failed = {check["name"].split()[0] for check in checks if not check["passed"]}
    assert failed - {"steps"} == {culprit}, failed

    _, said = run(faulty, folder, f"{MODEL} --quiet --out faulty")
    assert f"warning: the tensor-core kernel of {culprit}" in said, said
    run(PROGRAM, folder, f"{MODEL} --plain-kernels --out plain")
    assert "warning" not in run(PROGRAM, folder, f"{MODEL} --out sound")[1]
    assert bits(folder / "faulty") == bits(folder / "plain") != bits(folder / "sound")
    assert "plain twin" in run(faulty, folder, "sample plain --tokens 1 --precision fp16")[1]

    # cuBLAS is not to blame for either fault, and stays.
    _, said = run(faulty, folder, f"{MODEL} --matmul cublas --out cublas")
    kernels = "plain kernels, cuBLAS" if culprit == "attention" else "cuBLAS"
    assert f"(sm_86, {kernels})" in said, said


def test_a_fault_in_grouped_heads_falls_back_only_where_they_are_used(folder: Path) -> None:
    fault = ("cuda/attention/tensor_backward.cu", "at.head + group_size(in)", "at.head + 1")
    faulty = build_with_fault(folder, fault)
    _, said = run(faulty, folder, f"{LLAMA} --quiet --out faulty")
    assert "the tensor-core kernel of attention backward 128 grouped" in said, said
    run(PROGRAM, folder, f"{LLAMA} --plain-kernels --out plain")
    assert bits(folder / "faulty") == bits(folder / "plain")
    assert "warning" not in run(faulty, folder, f"{MODEL} --out gpt2")[1]


def test_a_fault_in_a_plain_kernel_ends_the_run_at_once(folder: Path) -> None:
    fault = ("cuda/matmul/plain.cu", "sums[i] + 4);", "sums[i] + 3);")
    _, said = run(build_with_fault(folder, fault), folder, f"{MODEL} --out run", status=1)
    assert "computes wrongly" in said, said
    assert not (folder / "run").exists()


def test_a_fault_in_cublas_gives_the_plain_kernels(folder: Path) -> None:
    fault = ("cuda/matmul/cublas.cu", "cublas_gemm(&sums, 1);", "cublas_gemm(&sums, 0);")
    _, said = run(build_with_fault(folder, fault), folder, f"{MODEL} --matmul cublas --out run")
    assert "cuBLAS's matmul head dx" in said, said
    assert "(sm_86, plain kernels)" in said, said


# ---- The script of make test-gpu


def test_only_a_sanitizer_that_cannot_run_is_a_skip(folder: Path) -> None:
    refuses = "echo '========= Error: Device not supported'; exit 99"
    finds = 'while [ "$1" != 10 ]; do shift; done; shift; "$@"; [ "$2" = device ] || exit 99'
    for body, verdict, phrase in (
        (refuses, Skip, "memcheck cannot run here: Error: Device not supported"),
        ("echo '========= ERROR SUMMARY: 0 errors'", Skip, "it did not start the program"),
        (finds, Failure, "exit status 99"),
    ):
        mock = write_script(folder / "compute-sanitizer", body)
        bench = PROGRAM.with_name("bench-gpu")
        checks = Checks(argparse.Namespace(rehearsal=True, sanitizer=[mock], bench=bench))
        checks.deadline = time.monotonic() + 120
        try:
            raise AssertionError(checks.sanitizer())
        except verdict as reason:
            assert phrase in str(reason), reason


def test_installed_packages_do_not_hide_the_scripts(folder: Path) -> None:
    ours = Path(__file__).parent.parent
    for name in ("bench", "faults", "gpu", "oracle", "ranks", "tools"):
        (folder / name).mkdir()
        (folder / name / "__init__.py").write_text("raise SystemExit('a stranger was imported')")
        environment = os.environ | {"PYTHONPATH": f"{ours}:{folder}"}
        subprocess.run([sys.executable, "-c", f"import {name}"], env=environment, check=True)


def all_tests() -> dict[str, Callable[[Path], None]]:
    # The softmax's sum is wrong only once a later tile of keys has a larger score.
    attention_fault = ("cuda/attention/tensor.cu", "softmax[i].sum * shrink", "softmax[i].sum")
    tests: dict[str, Callable[[Path], None]] = {
        f"make_and_train_on_{card}": partial(make_and_train, card, is_whole)
        for card, is_whole in {"14.0": True, "6.1": True, "7.5": False, "12.0": False}.items()
    }
    tests["a_fault_in_the_matmul_falls_back"] = partial(fall_back, MATMUL_FAULT, "matmul")
    tests["a_fault_in_attention_falls_back"] = partial(fall_back, attention_fault, "attention")
    return tests | {name: test for name, test in globals().items() if name.startswith("test_")}


if __name__ == "__main__":
    run_tests(all_tests(), 10_003)
