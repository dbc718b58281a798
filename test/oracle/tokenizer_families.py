"""Small tokenizers with the exact stages of each family, trained here with `tokenizers`.

`save("qwen2", folder)` writes tokenizer.json and tokenizer_config.json, and returns the tokenizer.
"""

import json
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN2_PATTERN = LLAMA3_PATTERN.replace("{1,3}", "")
SPACE = "\u2581"
PROSE = (
    "The quick brown fox jumps over 13 lazy dogs, and then sleeps.\n"
    "I'll say it's 2024; WE'VE 1000000 don't!\r\n\n    if (a == b) {\n\t\treturn -1;\n  }  \n"
    "caf\u00e9 cafe\u0301 na\u00efve \u65e5\u672c\u8a9e\u3002 \ud55c\uae00 \u043c\u0438\u0440 "
    "\u0928\u092e\u0938\u094d\u0924\u0947 \u0663\u00bd \U0001f600 \u00a0\u3000"
)
Family = tuple[Tokenizer, dict[str, object]]  # with its tokenizer_config.json


def corpus() -> list[str]:
    """Runs of the prose at random, so that merges of all kinds are learnt."""
    draw = random.Random(0)
    starts = [draw.randrange(len(PROSE)) for _ in range(900)]
    return ["".join(PROSE[at : at + 14] for at in starts[i::60]) for i in range(60)]


def train(tokenizer: Tokenizer, size: int, specials: list[str], alphabet: list[str]) -> None:
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=specials, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(corpus(), trainer)


def byte_level(size: int, *splits: object, ignore_merges: bool = False) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(ignore_merges=ignore_merges))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(list(splits)) if splits[1:] else splits[0]
    tokenizer.decoder = decoders.ByteLevel()
    train(tokenizer, size, [], pre_tokenizers.ByteLevel.alphabet())
    return tokenizer


def by_pattern(size: int, pattern: str, ignore_merges: bool = False) -> Tokenizer:
    split = pre_tokenizers.Split(Regex(pattern), "isolated")
    spell = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    learnt = byte_level(size - 2, split, spell, ignore_merges=ignore_merges)
    description = json.loads(learnt.to_str())
    vocab = description["model"]["vocab"]
    for word in ("\u0120unmerged", "999"):  # only ignore_merges reaches these
        vocab.setdefault(word, len(vocab))
    return Tokenizer.from_str(json.dumps(description))


def begin_with(tokenizer: Tokenizer, token: str) -> processors.TemplateProcessing:
    return processors.TemplateProcessing(
        single=f"{token} $A",
        pair=f"{token} $A {token}:1 $B:1",
        special_tokens=[(token, tokenizer.token_to_id(token))],
    )


def gpt2(size: int, add_prefix_space: bool = False) -> Family:
    tokenizer = byte_level(size, pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space))
    tokenizer.add_special_tokens(["<|endoftext|>"])
    return tokenizer, {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": add_prefix_space}


def smollm2(size: int) -> Family:
    digits = pre_tokenizers.Digits(individual_digits=True)
    tokenizer = byte_level(size, digits, pre_tokenizers.ByteLevel(add_prefix_space=False))
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    return tokenizer, {"tokenizer_class": "GPT2Tokenizer", "eos_token": "<|endoftext|>"}


def llama3(size: int) -> Family:
    begin, end = "<|begin_of_text|>", "<|end_of_text|>"
    tokenizer = by_pattern(size, LLAMA3_PATTERN, ignore_merges=True)
    tokenizer.add_special_tokens([begin, end, "<|eot_id|>"])
    offsets = processors.ByteLevel(trim_offsets=False)
    tokenizer.post_processor = processors.Sequence([offsets, begin_with(tokenizer, begin)])
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": begin, "eos_token": end}
    return tokenizer, dict(settings)


def qwen2(size: int) -> Family:
    tokenizer = by_pattern(size, QWEN2_PATTERN)
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.post_processor = processors.ByteLevel(trim_offsets=False)
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens([AddedToken("<tool_call>", normalized=False)])
    roles = {"bos_token": None, "unk_token": None, "pad_token": "<|endoftext|>"}
    return tokenizer, {"tokenizer_class": "Qwen2Tokenizer", "eos_token": "<|im_end|>", **roles}


def sentencepiece_model(size: int) -> models.BPE:
    """As transformers converts one: three special tokens, the bytes, the merged pieces, and the
    characters. Every way to make a piece from two others is a merge, in the pieces' order."""
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.Split(Regex(f"{SPACE}*[^{SPACE}]*"), "isolated")
    learner.normalizer = normalizers.Sequence(
        [normalizers.Replace(Regex("[\n\t\U0001f600]"), ""), normalizers.Replace(" ", SPACE)]
    )
    train(learner, size - 259, [], [])
    learnt = learner.get_vocab()
    pieces = sorted(learnt, key=lambda piece: (len(piece) == 1, learnt[piece]))
    cuts = ((piece[:at], piece[at:]) for piece in pieces for at in range(1, len(piece)))
    merges = [(left, right) for left, right in cuts if left in learnt and right in learnt]
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *pieces]
    vocab = {token: number for number, token in enumerate(tokens)}
    return models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)


def sentencepiece(size: int, prepend_scheme: str | None = None, split: bool = False) -> Family:
    """Llama 2 and TinyLlama, or with a `prepend_scheme` the Metaspace form that Mistral has."""
    tokenizer = Tokenizer(sentencepiece_model(size))
    if prepend_scheme:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(SPACE, prepend_scheme, split)
    else:
        steps = [normalizers.Prepend(SPACE), normalizers.Replace(" ", SPACE)]
        tokenizer.normalizer = normalizers.Sequence(steps)
    steps = [decoders.Replace(SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    is_prefixed = prepend_scheme != "never"
    tokenizer.decoder = decoders.Sequence(steps + [decoders.Strip(" ", left=1)] * is_prefixed)
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    tokenizer.post_processor = begin_with(tokenizer, "<s>")
    roles = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    switches = {"add_bos_token": True, "add_prefix_space": is_prefixed, "legacy": False}
    return tokenizer, {"tokenizer_class": "LlamaTokenizer", **roles, **switches}


FAMILIES: dict[str, Callable[[int], Family]] = {
    "gpt2": gpt2,
    "smollm2": smollm2,
    "llama3": llama3,
    "qwen2": qwen2,
    "llama2": sentencepiece,
    "mistral": partial(sentencepiece, prepend_scheme="first"),
}


def write(folder: str | Path, family: Family) -> Tokenizer:
    tokenizer, settings = family
    Path(folder).mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(Path(folder) / "tokenizer.json"))
    (Path(folder) / "tokenizer_config.json").write_text(json.dumps(settings))
    return tokenizer


def save(name: str, folder: str | Path, size: int = 600) -> Tokenizer:
    """The vocabulary has at most `size` tokens, from 400 up, and then up to four added ones."""
    return write(folder, FAMILIES[name](size))
