"""llama.cpp's programs, which are in the folder that $LLAMA_CPP names."""

import json
import math
import os
import subprocess
from pathlib import Path

# By default it keeps keys and values in fp16.
EXACT = ["-ctk", "f32", "-ctv", "f32", "-fa", "off", "--no-warmup", "-t", "1"]
RESULT = b"Final estimate: PPL ="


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
