"""A model that is given --chat-template hands it on, with the token that ends a turn.

Each model learns a few chats by heart, and must then recite them in every program.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from transformers import AutoConfig, AutoModelForCausalLM, set_seed

from export import models, talkers
from oracle import tokenizer_families
from oracle.chats import chat, write_chats
from tools.program import train

RECORDS = [
    chat("Who jumps?", "The fox."),
    chat("Over what?", "13 dogs", "And then?", "It sleeps."),
]
LEARNING = {"steps": 120, "batch": 1, "seq_len": 128, "lr": 5e-3, "val_fraction": 0}


def base_model(model_type: str, family: str, end: str) -> dict[str, object]:
    """It stops only at `end`, and has a template of its own, which must give way."""
    tokenizer, settings = tokenizer_families.FAMILIES[family](600)
    settings |= {"eos_token": end, "chat_template": "{{ messages[-1].content }}"}
    tokenizer_families.write("base", (tokenizer, settings))
    keys = models.SIZES | ({} if model_type == "gpt2" else {"intermediate_size": 96})
    keys |= {"vocab_size": tokenizer.get_vocab_size(), "max_position_embeddings": 256}
    keys |= {"bos_token_id": None, "eos_token_id": tokenizer.token_to_id(end)}
    set_seed(1)
    config = AutoConfig.for_model(model_type, **keys)
    AutoModelForCausalLM.from_config(config).save_pretrained("base")
    return {"init": "base"}


def on_bytes() -> dict[str, object]:
    return {"model": "llama-tiny", "layers": 2, "width": 64, "context": 256}


def recites(start: Callable[[], dict[str, object]], template: str) -> None:
    flags = start() | LEARNING | {"chat_template": template, "threads": 1, "sample_every": 0}
    train(data=write_chats(RECORDS), out="run", **flags)
    train("export", "run", out="folder")
    train("export", "run", out="f32.gguf", dtype="f32")
    assert Path("run/latest/chat_template.jinja").is_file()
    questions, wanted = (talkers.texts_of(RECORDS, role) for role in ("user", "assistant"))
    answers = {
        "train chat": talkers.in_train_chat(["chat", "run"], questions, threads=1),
        "transformers": talkers.in_transformers("run/latest", questions),
        "transformers, from the export": talkers.in_transformers("folder", questions),
        "llama.cpp": talkers.in_llama_cpp("f32.gguf", "run/latest", questions),
    }
    for program, found in answers.items():
        assert found == wanted, f"{program} answers {found}, not {wanted}"


def tests() -> Iterator[tuple[str, Callable[[], object]]]:
    smollm2 = partial(base_model, "llama", "smollm2", "<|endoftext|>")
    gpt2 = partial(base_model, "gpt2", "gpt2", "<|endoftext|>")
    llama3 = partial(base_model, "llama", "llama3", "<|end_of_text|>")  # it has a beginning token
    yield "chat_by_chatml_on_smollm2", partial(recites, smollm2, "chatml")
    yield "chat_by_plain_on_gpt2", partial(recites, gpt2, "plain")
    yield "chat_by_plain_on_llama3", partial(recites, llama3, "plain")
    yield "chat_by_plain_on_bytes", partial(recites, on_bytes, "plain")
