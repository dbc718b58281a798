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
# The greedy answer must be longer than ANSWER_TOKENS.
QUESTION = "Write a long story about a lighthouse keeper."
DTYPES = {"fp32": "f32", "bf16": "bf16", "fp16": "f16"}

Rates = tuple[float, float]  # tokens a second, of the prompt and of the answer


def wait_for(stream: IO[bytes], text: bytes) -> list[float]:
    """When each piece came, up to the one that completes `text`."""
    said = b""
    times = []
    while text not in said:
        if not (piece := stream.read(1 << 16)):
            raise SystemExit(f"train ended before printing {text[:40]!r}:\n{said[-1000:]!r}")
        times.append(time.perf_counter())
        said += piece
    return times


def sample_seconds(prompt: str, tokens: int, **flags: object) -> float:
    """From the prompt's echo to the last token, which leaves out the loading."""
    sizes = {"tokens": tokens, "ignore_eos": True, "quiet": True}
    command = command_line("sample", SMOLLM2_INSTRUCT, prompt=prompt, **sizes, **flags)
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as process:
        assert process.stdout
        times = wait_for(process.stdout, prompt.encode())[-1:]
        times += [time.perf_counter() for _ in iter(partial(process.stdout.read, 4096), b"")]
    if process.returncode != 0:
        raise SystemExit(f"train sample exited with {process.returncode}")
    return times[-1] - times[0]


def sample_rates(**flags: object) -> Rates:
    return (
        PROMPT_TOKENS / sample_seconds(PROMPT, 1, **flags),
        ANSWER_TOKENS / sample_seconds(" the", ANSWER_TOKENS, **flags),
    )


def chat_arrivals(turns: dict[str, bytes], **flags: object) -> list[list[float]]:
    """For each turn, when the pieces of its answer came, up to the text that it names."""
    command = command_line("chat", SMOLLM2_INSTRUCT, temperature=0, **flags)
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, bufsize=0
    ) as process:
        assert process.stdin and process.stdout
        wait_for(process.stdout, b"\n")  # the device is named once the model is loaded
        answers = []
        for turn, end in turns.items():
            process.stdin.write(f"{turn}\n".encode())
            answers.append(wait_for(process.stdout, end))
        process.communicate()
    return answers


def chat_rates(**flags: object) -> Rates:
    """The prompt is a second turn, since llama-bench warms up too. Its template is not counted."""
    cut = b"was cut at --tokens"
    greeting, reply = chat_arrivals({"Hello": cut, PROMPT: b"\n"}, tokens=1, **flags)
    (answer,) = chat_arrivals({QUESTION: cut}, tokens=ANSWER_TOKENS, **flags)
    return PROMPT_TOKENS / (reply[-1] - greeting[-1]), (ANSWER_TOKENS - 1) / (
        answer[-1] - answer[0]
    )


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
