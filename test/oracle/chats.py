"""What transformers makes of a chat: its ids, and which of them belong to answers.

The real templates come from the `trl` package, which is never imported.
"""

import json
import re
from dataclasses import dataclass
from datetime import date
from importlib.metadata import distribution
from pathlib import Path

from tokenizers import AddedToken
from transformers import PreTrainedTokenizerFast

from oracle import tokenizer_families

DATE = date(2021, 3, 4)
# Group 1 is an answer: all after the generation prompt, through the token that ends the turn.
CHATML_ANSWER = r"(?s)<\|im_start\|>assistant\n(.*?<\|im_end\|>)"
LLAMA3_ANSWER = r"(?s)<\|start_header_id\|>assistant<\|end_header_id\|>\n\n(.*?<\|eot_id\|>)"
LLAMA3_TOKENS = ("<|start_header_id|>", "<|end_header_id|>", "<|eom_id|>", "<|python_tag|>")


@dataclass(frozen=True)
class Template:
    family: str
    answer: str
    special_tokens: tuple[str, ...] = ()  # those that the family's small tokenizer lacks
    other_tokens: tuple[str, ...] = ()
    has_tools: bool = True


TEMPLATES = {
    "smollm2": Template("smollm2", CHATML_ANSWER, has_tools=False),
    "llama3": Template("llama3", LLAMA3_ANSWER, LLAMA3_TOKENS, has_tools=False),
    "llama3_1": Template("llama3", LLAMA3_ANSWER, LLAMA3_TOKENS),
    "llama3_2": Template("llama3", LLAMA3_ANSWER, LLAMA3_TOKENS),
    "qwen2_5": Template("qwen2", CHATML_ANSWER, (), ("</tool_call>",)),
    "qwen3": Template(
        "qwen2",
        CHATML_ANSWER,
        (),
        ("</tool_call>", "<tool_response>", "</tool_response>", "<think>", "</think>"),
    ),
}


def save_tokenizer(name, folder):
    """A small tokenizer of the template's family, with the template. Returns its size."""
    template = TEMPLATES[name]
    tokenizer, settings = tokenizer_families.FAMILIES[template.family](600)
    tokenizer.add_special_tokens(list(template.special_tokens))
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in template.other_tokens])
    tokenizer_families.write(folder, (tokenizer, settings))
    source = distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja")
    Path(folder, "chat_template.jinja").write_bytes(source.read_bytes())
    return tokenizer.get_vocab_size()


def load_tokenizer(folder):
    """AutoTokenizer would drop SmolLM2's split of digits."""
    return PreTrainedTokenizerFast.from_pretrained(folder)


def chat(*texts, system=None):
    """A record of questions and answers in turn."""
    messages = [] if system is None else [{"role": "system", "content": system}]
    for turn, text in enumerate(texts):
        messages.append({"role": "assistant" if turn % 2 else "user", "content": text})
    return {"messages": messages}


def write_chats(records, path="chats.jsonl"):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def encode(tokenizer, record, answer=CHATML_ANSWER):
    """Pairs of an id and whether it is scored, which it is if it holds any of an answer's text."""
    render = {"tools": record.get("tools"), "strftime_now": DATE.strftime}
    ids = tokenizer.apply_chat_template(record["messages"], **render)["input_ids"]
    text = tokenizer.apply_chat_template(record["messages"], tokenize=False, **render)
    spans = [match.span(1) for match in re.finditer(answer, text)]
    assert len(spans) == sum(message["role"] == "assistant" for message in record["messages"])
    offsets = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True).offset_mapping
    return [
        (token, any(start < last and first < end for first, last in spans))
        for token, (start, end) in zip(ids, offsets, strict=True)
    ]
