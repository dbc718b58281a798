"""Someone with a home folder of their own, whose only hub is the test's."""

import json
import os
import shlex
import struct
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

from hub.server import REPOSITORY, Files, Hub
from tools.program import PROGRAM, train

NAME = f"hf:{REPOSITORY}"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
PATIENCE = 60  # seconds, after which the program has hung
MACHINE = "--device cpu --threads 1"
SCORE = f"{MACHINE} --data ../text.txt --json"
TUNE = f"{MACHINE} --data ../text.txt --batch 2 --steps 4 --sample-every 0"
ONE_AT_A_TIME = threading.Lock()


@cache
def trained(seed: int) -> Files:
    with tempfile.TemporaryDirectory() as root:
        run = Path(root, "run")
        train(
            model="llama-tiny",
            layers=1,
            context=32,
            batch=2,
            steps=1,
            seed=seed,
            threads=1,
            eval_batches=1,
            sample_every=0,
            out=run,
        )
        return {
            path.name: path.read_bytes()
            for path in (run / "latest").iterdir()
            if path.name.startswith(("config", "tokenizer", "model"))
        }


def model_files(seed: int = 1) -> Files:
    """A small Llama on bytes, as transformers would save it."""
    with ONE_AT_A_TIME:
        return dict(trained(seed))


def in_shards(files: Files) -> Files:
    """The same model, with its tensors dealt out to two files."""
    (length,) = struct.unpack_from("<Q", files[WEIGHTS])
    header, data = json.loads(files[WEIGHTS][8 : 8 + length]), files[WEIGHTS][8 + length :]
    header.pop("__metadata__", None)
    result = {name: contents for name, contents in files.items() if name != WEIGHTS}
    places = {}
    for number in range(2):
        name, own, body = f"model-0000{number + 1}-of-00002.safetensors", {}, b""
        for tensor, entry in list(header.items())[number::2]:
            first, end = entry["data_offsets"]
            own[tensor] = entry | {"data_offsets": [len(body), len(body) + end - first]}
            body += data[first:end]
            places[tensor] = name
        text = json.dumps(own).encode()
        result[name] = struct.pack("<Q", len(text)) + text + body
    return result | {INDEX: json.dumps({"metadata": {}, "weight_map": places}).encode()}


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never got there"
        time.sleep(0.01)


class User:
    def __init__(self, home: Path, hub: Hub, **variables: str) -> None:
        self.home = home
        self.cache = home / ".cache/huggingface/hub"
        self.entry = self.cache / "models--acme--tiny"
        self.program = [str(PROGRAM)]
        kept = {
            name: value
            for name, value in os.environ.items()
            if name == "PATH" or name.endswith("SAN_OPTIONS")
        }
        self.variables = kept | {"HOME": str(home), "HF_ENDPOINT": hub.url} | variables

    def start(
        self, line: str, stderr: int = subprocess.PIPE, **variables: str
    ) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [*self.program, *shlex.split(line)],
            cwd=self.home,
            env=self.variables | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            errors="backslashreplace",
        )

    def run(self, line: str, **variables: str) -> tuple[str, str]:
        """Returns stdout and stderr of a command that must succeed."""
        process = self.start(line, subprocess.PIPE, **variables)
        out, said = process.communicate(timeout=PATIENCE)
        assert process.returncode == 0, f"{line} exited with {process.returncode}: {said}"
        return out, said

    def refused(self, *parts: str, line: str = f"eval {NAME} {SCORE}", **variables: str) -> str:
        """Returns stderr of a command that must fail with all the parts in its last line."""
        process = self.start(line, subprocess.PIPE, **variables)
        _, said = process.communicate(timeout=PATIENCE)
        assert process.returncode == 1, f"{line} exited with {process.returncode}: {said}"
        last = said.splitlines()[-1]
        assert last.startswith("train: error: ") and all(part in last for part in parts), said
        return said

    def score(self, name: str = NAME, **variables: str) -> str:
        return self.run(f"eval {name} {SCORE}", **variables)[0]

    def score_of(self, files: Files) -> str:
        """What the model scores from a plain folder."""
        with tempfile.TemporaryDirectory() as folder:
            for name, contents in files.items():
                Path(folder, name).parent.mkdir(exist_ok=True)
                Path(folder, name).write_bytes(contents)
            return self.score(folder)

    def snapshot(self) -> Files:
        folder = self.entry / "snapshots" / (self.entry / "refs/main").read_text()
        return {
            str(path.relative_to(folder)): path.read_bytes()
            for path in folder.rglob("*")
            if not path.is_dir()
        }

    def part_bytes(self) -> int:
        """Of the unfinished downloads of large files."""
        return sum(path.stat().st_size for path in self.entry.glob(f"blobs/{'?' * 64}.incomplete"))


def meet(home: Path, files: Files | None = None, **variables: str) -> tuple[Hub, User]:
    hub = Hub(files or model_files())
    return hub, User(home, hub, **variables)
