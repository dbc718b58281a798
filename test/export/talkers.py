"""The greedy answers of `train chat`, transformers and llama.cpp to the questions of some chats.

Each program hears its own earlier answers. An answer that does not end its turn is a failure.
"""

import os
import pty
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from export import llama_cpp
from oracle.chats import chat, load_tokenizer
from oracle.reference import load_model
from tools.program import command_line

MOST_TOKENS = 24
Texts = list[list[str]]  # for each chat, its questions or its answers
Messages = list[dict[str, str]]


def texts_of(records: list[dict[str, Messages]], role: str) -> Texts:
    return [[m["content"] for m in record["messages"] if m["role"] == role] for record in records]


def in_train_chat(words: list[str], questions: Texts, **flags: object) -> Texts:
    """It reads from a terminal, where /reset starts the next chat. An answer is one line."""
    keyboard, terminal = pty.openpty()
    command = command_line(*words, temperature=0, tokens=MOST_TOKENS, **flags)
    try:
        os.write(keyboard, ("\n/reset\n".join(map("\n".join, questions)) + "\n\x04").encode())
        done = subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=600)
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert done.returncode == 0 and "was cut" not in done.stderr, done
    lines = done.stdout.splitlines()
    assert len(lines) == sum(map(len, questions)), done
    return [[lines.pop(0) for _ in asked] for asked in questions]


def in_rounds(answer: Callable[[list[Messages]], list[str]], questions: Texts) -> Texts:
    """Round n asks the nth question of every chat that has one."""
    said: Texts = [[] for _ in questions]
    for turn in range(max(map(len, questions))):
        going = [i for i, asked in enumerate(questions) if turn < len(asked)]
        for i in going:
            said[i].append(questions[i][turn])
        for i, text in zip(going, answer([chat(*said[i])["messages"] for i in going]), strict=True):
            said[i].append(text)
    return [texts[1::2] for texts in said]


def in_transformers(folder: str, questions: Texts) -> Texts:
    """The folder alone says where an answer ends."""
    model, tokenizer = load_model(folder), load_tokenizer(folder)
    tokenizer.padding_side, tokenizer.pad_token = "left", tokenizer.convert_ids_to_tokens(0)
    padding = tokenizer.pad_token_id

    def answer(chats: list[Messages]) -> list[str]:
        prompts = tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, padding=True, return_tensors="pt"
        )
        options = {"do_sample": False, "max_new_tokens": MOST_TOKENS, "pad_token_id": padding}
        rows = model.generate(**prompts, **options)[:, prompts["input_ids"].shape[1] :].tolist()
        assert len(rows[0]) < MOST_TOKENS, f"a turn does not end: {tokenizer.batch_decode(rows)}"
        for row in rows:
            while row.pop() == padding:  # the last to go is the token that ended the turn
                pass
        return list(tokenizer.batch_decode(rows))

    return in_rounds(answer, questions)


def in_llama_cpp(file: str, folder: str, questions: Texts, threads: int = 1) -> Texts:
    """Each prompt must also have as many tokens as transformers gives it from `folder`."""
    tokenizer = load_tokenizer(folder)

    def ask(messages: Messages) -> str:
        reply = llama_cpp.post_chat(messages=messages, temperature=0, max_tokens=MOST_TOKENS)
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        assert reply["usage"]["prompt_tokens"] == len(prompt), f"{reply}, from the ids {prompt}"
        assert reply["choices"][0]["finish_reason"] == "stop", f"a turn does not end: {reply}"
        return str(reply["choices"][0]["message"]["content"])

    with llama_cpp.serving(file, threads), ThreadPoolExecutor(llama_cpp.SLOTS) as pool:
        return in_rounds(lambda chats: list(pool.map(ask, chats)), questions)
