"""However a job is stopped, it ends without a hang and its last checkpoint is whole."""

import json
import os
import shutil
import signal
from pathlib import Path

from ranks.job import (
    ENDLESS,
    SMALL,
    bits,
    expect_error,
    losses,
    read_json,
    refuse,
    started,
    succeed,
)

RESUME = "--resume run --device cpu --threads 1"


def has_steps(run: Path, count: int) -> bool:
    metrics = run / "metrics.jsonl"
    return metrics.exists() and metrics.read_text().count("\n") >= count


def expect_unbroken_bits(folder: Path, ranks: int, flags: str) -> None:
    """A few steps beyond the newest checkpoint, which may be newer than `latest`."""
    last = int(max((folder / "run").glob("step-??????")).name.removeprefix("step-")) + 4
    succeed(folder, ranks, f"{RESUME} --stop-after {last}")
    succeed(folder, ranks, f"{flags} --out unbroken --save-every 0 --stop-after {last}")
    assert bits(folder / "run") == bits(folder / "unbroken")


def kill_and_resume(folder: Path, ranks: int, victim: int) -> None:
    flags = f"{ENDLESS} --optimizer 8bit --dropout 0.1 --save-every 2"
    with started(folder, [flags] * ranks) as job:
        job.wait_until(lambda: has_steps(folder / "run", 5))
        os.kill(job.pid(victim), signal.SIGKILL)
        assert job.finish().status != 0
    expect_unbroken_bits(folder, ranks, flags)


def test_the_second_rank_is_killed(folder: Path) -> None:
    kill_and_resume(folder, 2, 1)


def test_the_first_rank_is_killed(folder: Path) -> None:
    kill_and_resume(folder, 3, 0)


def stop_by_signal(folder: Path, ranks: int, rank: int | None, number: int) -> None:
    """The signal goes to one rank, or else to mpirun."""
    with started(folder, [ENDLESS] * ranks) as job:
        job.wait_until(lambda: has_steps(folder / "run", 3))
        os.kill(job.process.pid if rank is None else job.pid(rank), number)
        outcome = job.finish()
    step = read_json(folder / "run/latest/trainer.json")["step"]
    assert outcome.status == 0, outcome
    assert outcome.said.count(f"stopped after step {step}; go on with: mpirun -n {ranks} ") == 1
    assert outcome.said.count("stopping after this step") <= 1
    assert len(losses(folder / "run")) == step
    expect_unbroken_bits(folder, ranks, ENDLESS)


def test_sigterm_to_the_last_rank(folder: Path) -> None:
    stop_by_signal(folder, 3, 2, signal.SIGTERM)


def test_sigint_to_the_first_rank(folder: Path) -> None:
    stop_by_signal(folder, 2, 0, signal.SIGINT)


def test_sigusr1_to_mpirun(folder: Path) -> None:
    stop_by_signal(folder, 2, None, signal.SIGUSR1)


def two_homes(folder: Path, first: bytes, second: bytes) -> list[Path]:
    """As on two machines, the same name is a different file for each rank."""
    homes = [folder, folder / "elsewhere"]
    for home, data in zip(homes, (first, second), strict=True):
        home.mkdir(exist_ok=True)
        (home / "train.bin").write_bytes(data)
    return homes


TOKENS = ENDLESS.replace("../text.txt", "train.bin --data-format uint16")
IDS = b"".join((number * number % 251).to_bytes(2, "little") for number in range(5000))


def test_one_rank_loses_its_data(folder: Path) -> None:
    homes = two_homes(folder, IDS, IDS)
    flags = f"{TOKENS} --save-every 0"
    with started(folder, [flags] * 2, homes=homes) as job:
        job.wait_until(lambda: has_steps(folder / "run", 3))
        os.truncate(homes[1] / "train.bin", 0)
        expect_error(job.finish(), 1, "rank 1", "train.bin", "is saved")
    assert read_json(folder / "run/latest/trainer.json")["step"] == len(losses(folder / "run"))
    assert not (homes[1] / "run").exists()
    expect_unbroken_bits(folder, 2, flags)


def test_ranks_with_different_data_are_refused(folder: Path) -> None:
    for other, phrase in ((IDS[:-2], "4999 tokens"), (IDS[2:] + IDS[:2], "5000 tokens")):
        with started(folder, [TOKENS] * 2, homes=two_homes(folder, IDS, other)) as job:
            expect_error(job.finish(), 1, f"train.bin is {phrase}", "the same data")
    assert not (folder / "run").exists()


def test_ranks_with_different_models_are_refused(folder: Path) -> None:
    homes = two_homes(folder, IDS, IDS)
    for seed, home in enumerate(homes):
        succeed(home, 1, f"{TOKENS} --seed {seed} --stop-after 1")
    data = "--data train.bin --data-format uint16 --device cpu --threads 1"
    for line in (f"eval run {data}", f"--init run --steps 1 {data}", f"{RESUME} --stop-after 2"):
        with started(folder, [line] * 2, homes=homes) as job:
            expect_error(job.finish(), 1, "on rank 1", "the same weights")


def test_ranks_resume_with_the_settings_that_the_first_reads(folder: Path) -> None:
    homes = two_homes(folder, IDS, IDS)
    succeed(folder, 2, f"{TOKENS} --stop-after 1")
    stale = shutil.copytree(folder / "run", homes[1] / "run", symlinks=True) / "settings.json"
    stale.write_text(json.dumps(read_json(stale) | {"lr": 0.5}))
    with started(folder, [f"{RESUME} --stop-after 3"] * 2, homes=homes) as job:
        assert job.finish().status == 0
    expect_unbroken_bits(folder, 2, TOKENS)


def test_the_first_rank_cannot_save(folder: Path) -> None:
    """The others are waiting to send it their shares."""
    succeed(folder, 2, f"{ENDLESS} --stop-after 2")
    (folder / "run/step-000004").symlink_to("nowhere")  # no folder can be renamed over it
    refuse(folder, [f"{RESUME} --stop-after 4"] * 2, 1, "step-000004", "step 2 is saved")
    (folder / "run/step-000004").unlink()
    expect_unbroken_bits(folder, 2, ENDLESS)


def test_a_damaged_checkpoint_is_passed_over_by_all(folder: Path) -> None:
    succeed(folder, 2, f"{SMALL} --out run --save-every 5")
    wanted = bits(folder / "run")
    state = folder / "run/step-000010/optimizer.safetensors"
    state.write_bytes(state.read_bytes()[:-4] + b"oops")
    assert succeed(folder, 2, RESUME).said.count("trying the checkpoint before it") == 1
    assert bits(folder / "run") == wanted
    assert succeed(folder, 3, RESUME).said.count("has done 10 steps already") == 1


def test_divergence(folder: Path) -> None:
    for name, flags in (("gradient", "--lr 1e30 --steps 40"), ("weights", "--lr 1e38 --steps 1")):
        line = f"{SMALL} {flags} --warmup 0 --schedule constant --weight-decay 1e3 --out {name}"
        refuse(folder, [line] * 2, 1, "training diverged", "mpirun -n 2")
        assert read_json(folder / name / "summary.json")["diverged"]
        assert not (folder / name / "latest").exists()


def test_the_best_is_kept_by_all_ranks(folder: Path) -> None:
    """It is validated again, carried into a branch, and outlasts the ranks' patience."""
    succeed(folder, 2, f"{SMALL} --batch 2 --optimizer kahan --out run")
    succeed(folder, 2, f"{RESUME} --steps 12 --lr 3")
    flags = "--batch 3 --eval-batches 2 --eval-every 1 --steps 99 --patience 3 --out branch"
    assert "best checkpoint again" in succeed(folder, 3, f"{RESUME} {flags}").said
    summary = read_json(folder / "branch/summary.json")
    assert (summary["step"], summary["best_step"]) == (15, 10), summary
    old, new = (folder / run / "best/model.safetensors" for run in ("run", "branch"))
    assert old.read_bytes() == new.read_bytes()
