"""Injects a fault into each call that an export writes by, and checks what it leaves behind."""

import shutil
import signal
import sys
import tempfile
from pathlib import Path

from faults.sweep import START, copy, list_faults, run, succeed, traced
from tools.program import write_text

WRITING_CALLS = ("create", "write", "fsync", "rename", "mkdir")


def contents(out: Path) -> dict[str, bytes]:
    files = [out] if out.is_file() else sorted(out.glob("*"))
    return {path.name: path.read_bytes() for path in files}


def strike(before: Path, out: str, fault: str, wanted: dict[str, bytes]) -> None:
    folder, command = copy(before), f"export run --out {out}"
    status, said = run(folder, command, fault)
    found, action = contents(folder / out), fault.split()[-1]
    assert found in (wanted, contents(before / out)), "the export is neither whole nor as before"
    if action == "kill":
        assert status == -signal.SIGKILL, f"exit status {status}"
    elif action == "short":
        assert status == 0 and found == wanted, said
    else:
        cause = "No space left" if action == "full" else "Input/output error"
        assert status == 1 and out in said and cause in said, f"exit status {status}: {said}"
        assert not (folder / f"{out}.partial").exists(), "the failure left its files"
    if found != wanted:
        succeed(folder, command)
        assert contents(folder / out) == wanted and not (folder / f"{out}.partial").exists()
    shutil.rmtree(folder)


def sweep(before: Path, out: str) -> int:
    whole = copy(before)
    trace = [each for each in traced(whole, f"export run --out {out}") if each[0] in WRITING_CALLS]
    unsynced: set[str] = set()
    for call, path in trace:
        if call == "rename" and Path(path).parent.name == f"{out}.partial":
            assert not unsynced, f"{out} is published before syncing {unsynced}"
        if call == "write":
            unsynced.add(path)
        elif call == "fsync":
            unsynced.discard(path)
    faults = list_faults(trace, ["write"])
    for fault, path in faults:
        try:
            strike(before, out, fault, contents(whole / out))
        except AssertionError as problem:
            sys.exit(f"export to {out}, {fault} ({path}): {problem}")
    return len(faults)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        before = Path(name).resolve() / "before"
        before.mkdir()
        write_text(before.parent / "text.txt", 2000)
        succeed(before, START)
        succeed(before, "export run --out model.gguf --dtype f32")
        print(f"exports: {sweep(before, 'model.gguf') + sweep(before, 'model')} faults, 0 failed")


if __name__ == "__main__":
    main()
