"""Runs the tests whose names contain one of the arguments, or all, each in a new folder."""

import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ranks import test_commands, test_stops, test_training
from tools.program import write_text

AT_ONCE = 3  # much of a job's time is mpirun's waiting


def passes(test: Callable[[Path], None], folder: Path) -> bool:
    start = time.monotonic()
    folder.mkdir()
    try:
        test(folder)
    except Exception:
        print(f"FAILED  {folder.name}\n{traceback.format_exc()}", flush=True)
        return False
    print(f"ok  {folder.name}  {time.monotonic() - start:.1f} s", flush=True)
    return True


def run_tests(tests: dict[str, Callable[[Path], None]], text_bytes: int) -> None:
    # A shell's background job ignores SIGINT, and so would the programs that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    parts = sys.argv[1:] or [""]
    tests = {name: test for name, test in tests.items() if any(part in name for part in parts)}
    with tempfile.TemporaryDirectory() as root, ThreadPoolExecutor(AT_ONCE) as pool:
        write_text(Path(root, "text.txt"), text_bytes)
        results = list(pool.map(passes, tests.values(), (Path(root, name) for name in tests)))
    print(f"{sum(results)} of {len(results)} tests passed")
    sys.exit(0 if results and all(results) else 1)


if __name__ == "__main__":
    found = vars(test_training) | vars(test_stops) | vars(test_commands)
    run_tests({name: test for name, test in found.items() if name.startswith("test_")}, 10_003)
