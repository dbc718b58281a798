"""llama.cpp's programs, which are in the folder that $LLAMA_CPP names."""

import json
import math
import os
import re
import subprocess
from pathlib import Path

# By default it keeps keys and values in fp16.
EXACT = ["-ctk", "f32", "-ctv", "f32", "-fa", "off", "--no-warmup", "-t", "1"]


def run(program: str, *words: object) -> subprocess.CompletedProcess[bytes]:
    command = [str(Path(os.environ["LLAMA_CPP"], program)), *map(str, words)]
    done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=False)
    assert done.returncode == 0, f"{command}: {done.stderr.decode(errors='replace')[-2000:]}"
    return done


def ids(model: str, text_file: str) -> list[int]:
    printed = run("llama-tokenize", "-m", model, "-f", text_file, "--ids", "--no-escape").stdout
    return list(json.loads(printed))


def greedy(model: str, prompt: str, tokens: int, *flags: object) -> bytes:
    """What follows the prompt, with its special tokens, and " [end of text]" if it stopped."""
    words = ["-m", model, "-p", prompt, "-n", tokens, "-c", 256, "--temp", 0, "--special"]
    words += [*EXACT, "--no-display-prompt", *(flags or ["-no-cnv"])]
    return run("llama-completion", *words).stdout.removesuffix(b"\n\n")


def second_half_loss(model: str, text_file: str, window: int) -> float:
    """The mean loss of the tokens after number `window` / 2, in the text's first window."""
    words = ["-m", model, "-f", text_file, "-c", window, "-b", window, "--chunks", 1, "--no-escape"]
    done = run("llama-perplexity", *words, *EXACT)
    found = re.search(rb"Final estimate: PPL = (\S+)", done.stdout + done.stderr)
    assert found, done.stderr.decode(errors="replace")[-2000:]
    return math.log(float(found[1]))
