"""Each family of tokenizer gives the ids of the `tokenizers` package, on hostile text."""

import json
import random
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

from huggingface_hub import snapshot_download
from tokenizers import AddedToken, Tokenizer, normalizers, pre_tokenizers
from transformers import AutoModelForCausalLM, AutoTokenizer

from oracle import tokenizer_families as families
from oracle.test_tokenizers import check_ids, our_ids
from tools.program import SENTENCE, train

SIZE = 700
SPACES = " \t\n\r\v\f\x1c\x85\u00a0\u1680\u180e\u2003\u200b\u2028\u202f\u3000\ufeff\u2581"
# Versions of Unicode, or ways of folding case, disagree on these, or NFC lengthens them.
DISPUTED = "\u017f\u212a\u0130\u07fd\u11a7\u1c89\u0958\u0344\ufb2c\u0338\u0323\u0301\u1100\u1161"
DISPUTED += "\u11a8\uac00\U000105d2\u0307\U00011935\U00011930\U00011de0\U00016ff4\U0001d160"
DISPUTED += "\U0001e4d0\U0001e4f0\U0002ebf0\U000323b0\U00010d40\U0010ffff\x00\x04"
WORDS = ["'s", "'S", "'LL", "'\u017f", "'", "'re", "999", "1234567", " unmerged", "<0x41>", "<"]
# Mistral NeMo's, for which no rule says where a text can be cut.
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
CASED_PATTERN = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*|\p{{N}}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@cache
def characters() -> list[str]:
    """Every one of the planes that are in use, whether or not it is assigned."""
    codes = [*range(0xD800), *range(0xE000, 0x33500), *range(0xE0000, 0xE0200)]
    return list(map(chr, codes))


@cache
def marks() -> list[str]:
    return [c for c in characters() if unicodedata.combining(c) or unicodedata.decomposition(c)]


def hostile_text(draw: random.Random, parts: int, tokens: list[str], is_any: bool = True) -> str:
    def prose() -> str:
        at = draw.randrange(len(families.PROSE))
        return families.PROSE[at : at + draw.randint(1, 12)]

    kinds: list[Callable[[], str]] = [
        prose,
        prose,
        lambda: draw.choice(SPACES) * draw.choice([1, 1, 2, 5]),
        lambda: draw.choice(WORDS + tokens),
        lambda: " ",
    ]
    if is_any:
        kinds += [
            lambda: "".join(draw.choices(DISPUTED, k=2)),
            lambda: draw.choice(characters()),
            lambda: unicodedata.normalize(draw.choice(["NFC", "NFD"]), draw.choice(marks())),
        ]
    return "".join(draw.choice(kinds)() for _ in range(parts))


def check_documents(folder: str, texts: list[str], end: str | None) -> None:
    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    Path("texts.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in texts))
    between = [tokenizer.token_to_id(end)] if end else []
    wanted = [i for text in texts for i in between + tokenizer.encode(text).ids][len(between) :]
    check_ids(our_ids(folder, "texts.jsonl"), wanted, folder)


def check_hostile_text(folder: str, end: str, is_any: bool = True) -> None:
    """The first text is cut into pieces for the threads."""
    added = Tokenizer.from_file(f"{folder}/tokenizer.json").get_added_tokens_decoder().values()
    tokens = [token.content for token in added]
    draw = random.Random(0)
    texts = [hostile_text(draw, parts, tokens, is_any) for parts in (12000, *[1, 3, 9] * 150)]
    texts += [unit * 1500 + "x" for unit in (" ", "\n ", "o", "1", "\u0301\u0323", "\u65e5")]
    check_documents(folder, texts, end)


def end_of(family: families.Family) -> str:
    return str(family[1].get("eos_token", "<|endoftext|>"))


def encodes_as_the_package(make: Callable[[], families.Family], is_any: bool = True) -> None:
    family = make()
    families.write("saved", family)
    check_hostile_text("saved", end_of(family), is_any)


def with_added_tokens(name: str, seed: int) -> families.Family:
    tokenizer, settings = families.FAMILIES[name](SIZE)
    draw = random.Random(seed)
    for text in ("[PAD]", "azy do", "caf\u00e9!", "e\u0301?", "?!", "\u65e5?"):
        rules = {rule: draw.random() < 0.3 for rule in ("single_word", "lstrip", "rstrip")}
        tokenizer.add_tokens([AddedToken(text, normalized=draw.random() < 0.6, **rules)])
    return tokenizer, settings


def without_fallback(**options: object) -> families.Family:
    """With `byte_fallback` left on, some of its tokens are gone."""
    tokenizer, settings = families.sentencepiece(SIZE, "always")
    description = json.loads(tokenizer.to_str().replace("<0xE", "<gone"))
    description["model"] |= options
    return Tokenizer.from_str(json.dumps(description)), settings


def with_stages(name: str, **stages: object) -> families.Family:
    tokenizer, settings = families.FAMILIES[name](SIZE)
    for stage, value in stages.items():
        setattr(tokenizer, stage, value)
    return tokenizer, settings


def with_cased_pattern() -> families.Family:
    tokenizer = families.by_pattern(SIZE, CASED_PATTERN)
    tokenizer.add_special_tokens(["<|endoftext|>"])
    return tokenizer, {}


def variants() -> Iterator[tuple[str, Callable[[], families.Family]]]:
    for name, make in families.FAMILIES.items():
        yield name, partial(make, SIZE)
        yield f"{name}_with_added_tokens", partial(with_added_tokens, name, len(name))
    for scheme in ("always", "first", "never"):
        for split in (False, True):
            yield (
                f"metaspace_{scheme}_{split}",
                partial(families.sentencepiece, SIZE, scheme, split),
            )
    yield "prefix_space", partial(families.gpt2, SIZE, add_prefix_space=True)
    yield "some_fallback", without_fallback
    yield "fused_unknown", partial(without_fallback, byte_fallback=False)
    yield "unknown", partial(without_fallback, byte_fallback=False, fuse_unk=False)
    yield "no_unknown", partial(without_fallback, byte_fallback=False, unk_token=None)
    yield "composed_pieces", partial(with_stages, "mistral", normalizer=normalizers.NFC())
    steps = [pre_tokenizers.Digits(), pre_tokenizers.ByteLevel(use_regex=False)]
    yield "numbers", partial(with_stages, "smollm2", pre_tokenizer=pre_tokenizers.Sequence(steps))


def encodes_as_the_real_file(name: str) -> None:
    """For the tests that may download."""
    folder = snapshot_download(name, allow_patterns=["tokenizer.json", "tokenizer_config.json"])
    check_hostile_text(folder, "<|endoftext|>")


def every_character(name: str) -> None:
    """Between a letter and a digit, and between marks, each shows its class and its composition."""
    tokenizer, settings = families.FAMILIES[name](SIZE)
    description = json.loads(tokenizer.to_str())
    model = description["model"]
    # These merges are made only within a word, so they show where the words end.
    for letter in pre_tokenizers.ByteLevel.alphabet():
        for pair in (["q", letter], [letter, "7"]):
            if "".join(pair) not in model["vocab"]:
                model["vocab"]["".join(pair)] = len(model["vocab"])
                model["merges"].insert(0, pair)
    description["added_tokens"] = []
    families.write("saved", (Tokenizer.from_str(json.dumps(description)), {}))
    settled = ("Lo", "So")  # most ideographs and symbols
    tried = [c for c in characters() if unicodedata.category(c) not in settled or ord(c) % 16 == 0]
    check_documents("saved", ["".join(f"q{c}7" for c in tried)], None)
    if settings.get("tokenizer_class") == "Qwen2Tokenizer":
        check_documents("saved", ["".join(f"{c}\u0334\u0307" for c in marks())], None)


def survives_the_cuts_of_a_stream(name: str) -> None:
    """The reader takes 2 MiB at a time. A long token fills most of that, for the package's sake."""
    family = families.FAMILIES[name](SIZE)
    filler = "{" + "#" * 998 + "}"
    family[0].add_tokens([AddedToken(filler, normalized=False)])
    families.write("saved", family)
    draw = random.Random(1)
    text = "".join(filler * 2090 + hostile_text(draw, 4000, []) for _ in range(2))
    check_documents("saved", [text], None)


def opens_in_transformers(name: str | None, model: str) -> None:
    """A new model's checkpoint has the tokenizer's files, and samples as transformers does."""
    Path("text.txt").write_text(SENTENCE * 60)
    flags = {"tokenizer": "saved"} if name else {}
    package = families.save(name, "saved") if name else None
    if model == "tiny":  # with no class named, GPT-2's would take over
        Path("saved/tokenizer_config.json").write_text('{"eos_token": "</s>"}')
    train(model=model, data="text.txt", layers=1, context=32, steps=30, lr=0.01, out="run", **flags)
    tokenizer = AutoTokenizer.from_pretrained("run/latest")
    if package:
        assert Path("saved/tokenizer.json").read_bytes() == (
            Path("run/latest/tokenizer.json").read_bytes()
        )
    prompt = "The quick"
    wanted = package.encode(prompt).ids if package else list(prompt.encode())
    check_ids(tokenizer.encode(prompt), wanted, "transformers")
    network = AutoModelForCausalLM.from_pretrained("run/latest")
    for text in (prompt, ""):
        start = tokenizer(text, return_tensors="pt").input_ids if text else None
        ids = network.generate(start, max_new_tokens=8, do_sample=False)[0].tolist()
        continued = ids if text else ids[1:]
        theirs = (package or tokenizer).decode(continued, skip_special_tokens=True)
        ours = train("sample", "run", prompt=text, tokens=8, temperature=0).decode(errors="replace")
        assert ours == theirs + "\n", f"{ours!r} should be {theirs!r}"


def tests() -> Iterator[tuple[str, Callable[[], None]]]:
    for name, make in variants():
        yield f"family_{name}", partial(encodes_as_the_package, make)
    yield "family_cased_pattern", partial(encodes_as_the_package, with_cased_pattern, is_any=False)
    for name in ("smollm2", "qwen2"):
        yield f"family_every_character_{name}", partial(every_character, name)
    for name in ("qwen2", "mistral"):
        yield f"family_streamed_{name}", partial(survives_the_cuts_of_a_stream, name)
    for source, model in ((None, "llama-tiny"), ("llama2", "tiny"), ("qwen2", "llama-tiny")):
        yield f"family_checkpoint_{source}_{model}", partial(opens_in_transformers, source, model)
