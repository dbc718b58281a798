"""llama.cpp's programs, which are in the folder that $LLAMA_CPP names."""

import json
import math
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

# By default it keeps keys and values in fp16.
EXACT = ["-ctk", "f32", "-ctv", "f32", "-fa", "off", "--no-warmup", "-t", "1"]
RESULT = b"Final estimate: PPL ="
SOCKET = "llama.sock"  # in the test's folder
SLOTS = 8  # chats that the server answers at once


def run(program: str, *words: object) -> subprocess.CompletedProcess[bytes]:
    command = [str(Path(os.environ["LLAMA_CPP"], program)), *map(str, words)]
    done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=False)
    assert done.returncode == 0, f"{command}: {done.stderr.decode(errors='replace')[-2000:]}"
    return done


def run_logged(last_words: bytes, program: str, *words: object) -> tuple[bytes, bytes]:
    """These programs print through a thread that their exit may cut short. Returns the stdout and
    stderr of a run whose log got as far as `last_words`."""
    for _ in range(20):
        done = run(program, *words)
        if last_words in done.stderr:
            return done.stdout, done.stderr
    raise AssertionError(done.stderr.decode(errors="replace")[-2000:])


def ids(model: str, text_file: str) -> list[int]:
    printed = run("llama-tokenize", "-m", model, "-f", text_file, "--ids", "--no-escape").stdout
    return list(json.loads(printed))


def load_log(model: str) -> str:
    words = ["-m", model, "-p", "a", "-n", 1, "-c", 256, "-no-cnv", "--verbose", *EXACT]
    return run_logged(b"total time", "llama-completion", *words)[1].decode(errors="replace")


def greedy(model: str, prompt: str, tokens: int, *flags: object) -> bytes:
    """What follows the prompt, with its special tokens, and " [end of text]" if it stopped."""
    words = ["-m", model, "-p", prompt, "-n", tokens, "-c", 256, "--temp", 0, "--special"]
    words += [*EXACT, "--no-display-prompt", *(flags or ["-no-cnv"])]
    return run_logged(b"total time", "llama-completion", *words)[0].removesuffix(b"\n\n")


def second_half_loss(model: str, text_file: str, window: int) -> float:
    """The mean loss of the tokens after number `window` / 2, in the text's first window."""
    words = ["-m", model, "-f", text_file, "-c", window, "-b", window, "--chunks", 1, "--no-escape"]
    _, log = run_logged(RESULT, "llama-perplexity", *words, *EXACT)
    return math.log(float(log.split(RESULT)[1].split()[0]))


def request(method: str, path: str, body: str | None = None) -> tuple[int, Any]:
    with closing(HTTPConnection("localhost")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(300)
        connection.sock.connect(SOCKET)
        connection.request(method, path, body)
        response = connection.getresponse()
        return response.status, json.load(response)


def is_serving() -> bool:
    with suppress(FileNotFoundError, ConnectionError):
        return request("GET", "/health")[0] == 200
    return False


@contextmanager
def serving(model: str, threads: int) -> Iterator[None]:
    """llama-server, which renders chats with the file's template, for `post_chat`."""
    words = ["-m", model, "--host", SOCKET, "--offline", "--jinja", *EXACT, "-t", threads]
    words += ["-np", SLOTS, "-c", 256 * SLOTS, "--cache-ram", 0]
    command = [str(Path(os.environ["LLAMA_CPP"], "llama-server")), *map(str, words)]
    log, deadline = Path("llama.log"), time.monotonic() + 120
    with log.open("wb") as out, subprocess.Popen(command, stdout=out, stderr=out) as server:
        try:
            while not is_serving():
                is_starting = server.poll() is None and time.monotonic() < deadline
                assert is_starting, log.read_text(errors="replace")[-2000:]
                time.sleep(0.02)
            yield
        finally:
            server.kill()
            Path(SOCKET).unlink(missing_ok=True)


def post_chat(**fields: object) -> Any:
    status, reply = request("POST", "/v1/chat/completions", json.dumps(fields))
    assert status == 200, reply
    return reply
