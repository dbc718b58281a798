"""`train sample` and `train chat` on SmolLM2-135M-Instruct, beside llama.cpp at the same dtype."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import IO

from bench.cases import SMOLLM2_INSTRUCT
from bench.measure import Options, in_turn, ratios, verdict
from bench.peers import llama_cpp
from tools.program import command_line, has_bf16_products, train

PROMPT_TOKENS, ANSWER_TOKENS = 512, 128
PROMPT = " the" * PROMPT_TOKENS
# The greedy answer is longer than ANSWER_TOKENS, or chat_rates says so.
QUESTION = "Write a long story about a lighthouse keeper."
DTYPES = {"fp32": "f32", "bf16": "bf16", "fp16": "f16"}

Rates = tuple[float, float]  # tokens a second, of the prompt and of the answer


def arrivals(stream: IO[bytes], end: bytes = b"") -> list[float]:
    """When each piece came, up to the end of the stream or a piece that holds `end`."""
    times = []
    while piece := stream.read(1 << 16):
        times.append(time.perf_counter())
        if end and end in piece:
            break
    return times


def sample_rates(**flags: object) -> Rates:
    """It prints the prompt and then each token, so the times leave out the loading."""
    times = {}
    for prompt, tokens in ((PROMPT, 1), (" the", ANSWER_TOKENS)):
        sizes = {"tokens": tokens, "ignore_eos": True, "quiet": True}
        command = command_line("sample", SMOLLM2_INSTRUCT, prompt=prompt, **sizes, **flags)
        with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as process:
            assert process.stdout
            echo = b""
            while len(echo) < len(prompt) and (
                more := process.stdout.read(len(prompt) - len(echo))
            ):
                echo += more
            started = time.perf_counter()
            times[tokens] = max(arrivals(process.stdout), default=0) - started
        if process.returncode != 0:
            raise SystemExit(f"train sample exited with {process.returncode}")
    return PROMPT_TOKENS / times[1], ANSWER_TOKENS / times[ANSWER_TOKENS]


def chat_rates(**flags: object) -> Rates:
    """The question, and then the prompt as a second turn. The template's tokens are not counted."""
    command = command_line("chat", SMOLLM2_INSTRUCT, tokens=ANSWER_TOKENS, temperature=0, **flags)
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, bufsize=0
    ) as process:
        assert process.stdin and process.stdout
        while not process.stdout.readline().startswith(b"device"):
            if process.poll() is not None:
                raise SystemExit(f"train chat exited with {process.returncode}")
        process.stdin.write(f"{QUESTION}\n{PROMPT}\n".encode())
        process.stdin.close()
        answer = arrivals(process.stdout, end=b"was cut at --tokens")
        reply = arrivals(process.stdout)
    if not reply:
        raise SystemExit(f"train chat answered in fewer than {ANSWER_TOKENS} tokens, or failed")
    return PROMPT_TOKENS / (reply[0] - answer[-1]), (ANSWER_TOKENS - 1) / (answer[-1] - answer[0])


def report_precision(precision: str, gguf: Path, options: Options) -> Iterator[str]:
    train("export", SMOLLM2_INSTRUCT, out=gguf, dtype=DTYPES[precision])
    flags = {"precision": precision, "threads": options.threads}
    if precision == "bf16" and has_bf16_products():  # llama.cpp then rounds activations too
        flags["matmul"] = "bf16"
    sides = {
        "llama.cpp": partial(llama_cpp.rates, gguf, options.threads, PROMPT_TOKENS, ANSWER_TOKENS),
        "sample": partial(sample_rates, **flags),
        "chat": partial(chat_rates, **flags),
    }
    rates = in_turn(sides, options.rounds)
    yield precision + ", with --matmul bf16" * ("matmul" in flags)
    for index, part in enumerate(("prompt", "answer")):
        peer = [pair[index] for pair in rates["llama.cpp"]]
        for side in ("sample", "chat"):
            ours = [pair[index] for pair in rates[side]]
            what = f"  {side}, {part}: {median(ours):.0f} tokens/s / {median(peer):.0f}"
            yield verdict(what, ratios(ours, peer), least=0.9)


def report(options: Options) -> Iterator[str]:
    yield f"a prompt of {PROMPT_TOKENS} tokens and an answer of {ANSWER_TOKENS}, over llama.cpp's"
    with tempfile.TemporaryDirectory(prefix="adamant-bench-") as folder:
        for precision in DTYPES:
            yield from report_precision(precision, Path(folder, f"{precision}.gguf"), options)
