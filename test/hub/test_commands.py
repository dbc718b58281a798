"""hf: in each command, in a run's settings, and under mpirun."""

import json
import os
import pty
import shutil
from contextlib import suppress
from pathlib import Path

from hub.user import MACHINE, NAME, PATIENCE, SCORE, TUNE, WEIGHTS, meet, model_files, wait_until
from ranks.job import MPIRUN
from tools.program import read_steps


def losses(run: Path) -> list[float]:
    return [step["loss"] for step in read_steps(run)]


def test_each_command_gives_what_a_folder_gives(home: Path) -> None:
    hub, user = meet(home, model_files() | {"LICENSE": b"free"})
    (home / "plain").mkdir()
    for name, contents in model_files().items():
        (home / "plain" / name).write_bytes(contents)
    for line, needs_weights in [
        ("tokenize --tokenizer {} --data ../text.txt --out -", False),
        ("plan --init {} --json", False),
        (f"sample {{}} {MACHINE} --prompt The --tokens 8", True),
    ]:
        shutil.rmtree(user.cache, ignore_errors=True)
        hub.requests.clear()
        assert user.run(line.format(NAME))[0] == user.run(line.format("plain"))[0], line
        assert (WEIGHTS in hub.downloaded()) == needs_weights, line
    user.run(f"export {NAME} --out exported --dtype f32")
    assert user.score("exported") == user.score("plain")
    assert (home / "exported/LICENSE").read_text() == "free"


def test_a_tokenizer_alone(home: Path) -> None:
    line = f"tokenize --tokenizer {NAME} --data ../text.txt --out -"
    hub, user = meet(home, {"tokenizer.json": model_files()["tokenizer.json"]})
    hub.mirror, hub.lists = True, False
    assert user.run(line)[0].split() == [str(byte) for byte in (home / "../text.txt").read_bytes()]
    shutil.rmtree(user.cache)
    _, user = meet(home, {name: model_files()[name] for name in ["config.json", WEIGHTS]})
    user.refused("--tokenizer", "has neither tokenizer.json", line=line)
    assert "no tokenizer" in user.run(f"eval {NAME} {SCORE}")[1]


def test_a_run_keeps_the_name_and_resumes_without_the_cache(home: Path) -> None:
    hub, user = meet(home, model_files() | {"README.md": b"# Tiny"})
    line = f"--init {NAME} --tokenizer {NAME}@main {TUNE}"
    user.run(f"{line} --out whole")
    user.run(f"{line} --out run --stop-after 1")
    saved = json.loads((home / "run/settings.json").read_text())
    assert (saved["init"], saved["tokenizer"]) == (NAME, f"{NAME}@main")
    shutil.rmtree(user.cache)
    hub.requests.clear()
    user.run(f"{line} --resume run --stop-after 2")
    user.run("plan --resume run")
    user.run(f"--resume run {MACHINE}")
    assert not hub.requests and not user.cache.exists()
    assert losses(home / "run") == losses(home / "whole")
    assert (home / "run/latest/README.md").read_text() == "# Tiny"


def test_a_local_path_that_begins_with_hf_is_a_path(home: Path) -> None:
    hub, user = meet(home)
    (home / NAME).mkdir(parents=True)
    for name, contents in model_files(2).items():
        (home / NAME / name).write_bytes(contents)
    assert user.score() == user.score_of(model_files(2))
    line = f"--init {NAME} {TUNE} --optimizer disk --disk-dir hf:disk"
    user.run(f"{line} --out run --stop-after 1")
    saved = json.loads((home / "run/settings.json").read_text())
    assert (saved["init"], saved["disk_dir"]) == (f"{home}/{NAME}", f"{home}/hf:disk")
    shutil.rmtree(home / NAME)
    user.run(f"{line} --resume run")
    assert not hub.requests


def test_a_comparison_keeps_to_one_commit(home: Path) -> None:
    hub, user = meet(home)
    first, second = hub.refs["main"], hub.push(model_files(2), "next")
    user.score(f"{NAME}@next")
    event = hub.hold(WEIGHTS)
    process = user.start(
        f"compare --init {NAME} {TUNE} --optimizers adamw,8bit --seeds 1 --out both"
    )
    wait_until(user.part_bytes)
    (user.entry / "refs/main").write_text(second)  # as another program would, after a push
    event.set()
    _, said = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, said
    user.run(f"--init {NAME}@{first} {TUNE} --out alone")
    assert {losses(run)[0] for run in home.glob("both/*-seed*")} == {losses(home / "alone")[0]}


def test_ranks_agree_on_the_commit_and_share_a_download(home: Path) -> None:
    hub, user = meet(home)
    program = os.environ["TRAIN_MPI"]
    wanted = json.loads(user.score_of(model_files()))["loss"]
    user.program = [*MPIRUN.split(), "-n", "3", program]
    assert abs(json.loads(user.score())["loss"] - wanted) < 1e-5
    assert hub.downloaded() == sorted(model_files())

    # The second rank has an empty cache, as on another machine, and the hub has moved on.
    hub.push(model_files(2))
    rank = f"{program} eval {NAME} {SCORE}"
    user.program = MPIRUN.split()
    out, _ = user.run(f"-n 1 {rank} : -n 1 env HF_HUB_CACHE=other {rank}")
    assert abs(json.loads(out)["loss"] - wanted) < 1e-5
    assert next(home.glob(f"other/*/snapshots/*/{WEIGHTS}")).read_bytes() == model_files()[WEIGHTS]


def test_progress_suits_where_it_goes(home: Path) -> None:
    _, user = meet(home)
    out, said = user.run(f"eval {NAME} {SCORE}")
    assert json.loads(out) and f"downloading {NAME}" in said and WEIGHTS in said
    assert "\r" not in said and "\033" not in said
    assert "downloading" not in user.run(f"eval {NAME} {SCORE}")[1]
    shutil.rmtree(user.cache)
    assert user.run(f"eval {NAME} {SCORE} --quiet")[1] == ""
    shutil.rmtree(user.cache)

    screen, terminal = pty.openpty()
    process = user.start(f"eval {NAME} {SCORE}", terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # the terminal has closed
        while piece := os.read(screen, 4096):
            shown += piece
    os.close(screen)
    assert process.communicate(timeout=PATIENCE)[0] == out
    assert b"\r  [...................." in shown and WEIGHTS.encode() + b"\033[K" in shown
