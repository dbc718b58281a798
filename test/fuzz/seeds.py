"""Writes a target's seeds, which are small valid inputs, and its dictionary.

Usage: seeds.py TARGET FOLDER
"""

import json
import re
import struct
import sys
from functools import partial
from pathlib import Path

END = "<|endoftext|>"
TEXT = f"the thin one's  42 caf\u00e9s\r\n\n{END}\u4e16\U0001f600 there\t!"
JSON_WORDS = ["null", "true", "false", "[]", "{}", '"":', "\\u0000", "\\ud83d\\ude00", "\\udc80"]
NUMBERS = ["-1", "-0", "0.5", "1e-320", "1e999", "nan", "inf"] + [
    str(2**bits + step) for bits in (10, 16, 19, 24, 31, 32, 48, 63, 64) for step in (-1, 0)
]


def dump(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def llmc_header(*words):
    return struct.pack(f"<{len(words)}i", *words).ljust(1024, b"\0")


def json_seeds():
    value = {"a": [1, -2.5e-7, 2**64 - 1, None, True], "b": {"": TEXT}}
    return [dump(value), json.dumps(value, indent=1).encode(), b"[" * 64 + b"]" * 64]


def safetensors_seeds():
    header = {"__metadata__": {"format": "pt", "U8": "4bit"}}
    for i, (dtype, shape) in enumerate([("F32", [1, 2]), ("BF16", [4]), ("U8", [2, 4])]):
        header[dtype] = {"dtype": dtype, "shape": shape, "data_offsets": [8 * i, 8 * i + 8]}
    empty = {"e": {"dtype": "F16", "shape": [0, 3], "data_offsets": [0, 0]}}
    files = [(dump(header), bytes(range(24))), (dump(empty), b"")]
    return [struct.pack("<Q", len(text)) + text + data for text, data in files]


def family_descriptions(letters: list[str]) -> list[object]:
    """The stages of SmolLM2, Llama 3, Qwen2, Llama 2 and Mistral, around a few tokens."""

    def step(kind: str, **settings: object) -> dict[str, object]:
        return {"type": kind, **settings}

    def describe(
        tokens: list[str], space: str, model: dict[str, object], **stages: object
    ) -> object:
        merges = [["t", "h"], ["th", "e"], [space, "the"], [space, space]]
        tokens = ["<unk>", "<s>", *tokens, *("".join(pair) for pair in merges)]
        added = [
            {"id": 1, "content": "<s>", "special": True},
            {"id": len(tokens), "content": "in", "normalized": True, "rstrip": False},
        ]
        vocab = {token: i for i, token in enumerate(tokens)}
        bpe = step("BPE", vocab=vocab, merges=merges, **model)
        return {"added_tokens": added, "model": bpe, **stages}

    def by_pattern(digits: str) -> object:
        regex = (
            rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{digits}"
            r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
        )
        split = step("Split", pattern={"Regex": regex}, behavior="Isolated", invert=False)
        return step("Sequence", pretokenizers=[split, step("ByteLevel", use_regex=False)])

    def replace(old: str, new: str) -> object:
        return step("Replace", pattern={"String": old}, content=new)

    single = [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {}}]
    begin = step("TemplateProcessing", single=single, special_tokens={"<s>": {"ids": [1]}})
    digits = [step("Digits", individual_digits=True), step("ByteLevel", add_prefix_space=False)]
    of_bytes = partial(describe, letters[1:], "\u0120")
    space = "\u2581"
    pieces = [space, *"thein\u00e9", *(f"<0x{byte:02X}>" for byte in range(256))]
    fallback = {"byte_fallback": True, "fuse_unk": True, "unk_token": "<unk>"}
    of_text = partial(describe, pieces, space, fallback, post_processor=begin)
    prepend = [step("Prepend", prepend=space), replace(" ", space)]
    strip = step("Strip", content=" ", start=1, stop=0)
    restore = [replace(space, " "), step("ByteFallback"), step("Fuse"), strip]
    metaspace = step("Metaspace", replacement=space, prepend_scheme="first", split=False)
    return [
        of_bytes({}, pre_tokenizer=step("Sequence", pretokenizers=digits)),
        of_bytes({"ignore_merges": True}, pre_tokenizer=by_pattern("{1,3}"), post_processor=begin),
        of_bytes({}, normalizer=step("NFC"), pre_tokenizer=by_pattern("")),
        of_text(
            normalizer=step("Sequence", normalizers=prepend),
            decoder=step("Sequence", decoders=restore),
        ),
        of_text(pre_tokenizer=metaspace, decoder=metaspace),
    ]


def tokenizer_seeds():
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = [chr(code) for code in visible + list(range(256, 512 - len(visible)))]
    pairs = [["t", "h"], ["th", "e"], ["\u0120", "the"], ["i", "n"]]
    lines = [" ".join(pair) for pair in pairs]
    tokens = letters + ["".join(pair) for pair in pairs] + [END]
    vocab = {token: i for i, token in enumerate(tokens)}
    stages = {
        "added_tokens": [{"id": vocab[END], "content": END, "lstrip": False}],
        "pre_tokenizer": {"type": "ByteLevel", "use_regex": True},
        "post_processor": {"type": "TemplateProcessing", "single": [{"Sequence": {}}]},
        "decoder": {"type": "ByteLevel"},
    }
    config = dump({"tokenizer_class": "GPT2Tokenizer", "eos_token": END, "add_bos_token": False})
    palette = dump({"image_size": 4, "colors": [[0, 0, 0], [255, 128, 7]]})
    folders = [
        [dump(stages | {"model": {"type": "BPE", "merges": merges, "vocab": vocab}})]
        for merges in (pairs, lines)
    ]
    merges_file = "\n".join(["#version: 0.2", *lines, ""]).encode()
    folders.append([b"", dump(vocab), merges_file, config, dump({END: vocab[END]})])
    rules = {"lstrip": True, "rstrip": True, "single_word": True, "normalized": False}
    added = {len(vocab): {"content": "e t"} | rules, len(vocab) + 1: {"content": "he "}}
    config = dump({"added_tokens_decoder": added, "pad_token": "n t"})
    folders.append([b"", dump(vocab), merges_file, config])
    folders.append([b""] * 5 + [palette])
    folders += [[dump(description)] for description in family_descriptions(letters)]
    text = (
        TEXT + "<s>e\u0301\u0323 \u1100\u1161 1234!\r\n\u2581"
    ).encode() + b"\xfe<document>\xffa"
    return [b"\0".join(files + [b""] * (6 - len(files)) + [text]) for files in folders]


def npy_file(version, descr, shape, data):
    header = repr({"descr": descr, "fortran_order": False, "shape": shape}).encode() + b"\n"
    length = struct.pack("<H" if version == 1 else "<I", len(header))
    return b"\x93NUMPY" + bytes([version, 0]) + length + header + data


def shards_seeds():
    return [
        llmc_header(20240520, 1, 3) + struct.pack("<3H", 1, 2, 50256),
        llmc_header(20240801, 7, 2) + struct.pack("<2I", 1, 128000),
        npy_file(1, "<u2", (3,), struct.pack("<3H", 1, 2, 50256)),
        npy_file(3, ">i8", (2, 1), struct.pack(">2q", 128000, -100)),
        struct.pack("<4Q", 1, 2, 50256, 128000),
    ]


def documents_seeds():
    records = [{"id": float("nan"), "text": TEXT}, {"id": 2, "text": None}]
    turns = [
        {"role": "user", "content": [{"type": "text", "text": TEXT}]},
        {"role": "assistant", "tool_calls": [{"name": "f"}], "weight": 0},
    ]
    texts = [
        TEXT,
        "\r\n\n".join(map(json.dumps, records)),
        json.dumps([*records, TEXT], indent=1),
        json.dumps({"data": records}),
        json.dumps({"text": {"0": TEXT}}),
        json.dumps({"0": records[0]}),
        json.dumps({"columns": ["text"], "data": [[TEXT]]}),
        f'Title\r\n,,\r\nid, Text,\r\n1,"{TEXT}""",\r\n',
        "sep=;\nid;text\n1;a\n",
        'text\tid\n"No," he said\t1\n',
        json.dumps({"messages": turns, "tools": [{"name": "f"}]}) + "\n",
        json.dumps([{"conversations": [{"from": "gpt", "value": TEXT}], "system": TEXT}]),
        json.dumps({"prompt": {"0": TEXT}, "completion": {"0": 1}}),
        json.dumps({"data": [{"instruction": TEXT, "output": "", "history": [["a", "b"]]}]}),
        'instruction;input;output\na;;"b"\n',
    ]
    wide = [("\ufeff" + text).encode(f"utf-16-{end}") for text in texts[:2] for end in ("le", "be")]
    return [text.encode() for text in texts] + wide


def llmc_seeds():
    config = {"model_type": "gpt2", "n_layer": 2, "n_head": 2, "n_embd": 8, "n_inner": 32}
    config |= {"activation_function": "gelu_new", "layer_norm_epsilon": 1e-5, "pruned_heads": {}}
    elements = (4 + 2 + 2) * 2 + (12 * 2 + 13) * 2
    rope = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
    qwen = {"model_type": "qwen3", "head_dim": 8, "rope_parameters": rope, "pad_token_id": -1}
    qwen |= {"layer_types": ["sliding_attention"], "sliding_window": 9, "attention_bias": True}
    return [dump(config | {"tie_word_embeddings": True, "vocab_size": 9}), dump(qwen)] + [
        llmc_header(20240326, version, 2, 3, 1, 1, 2, 4) + bytes(elements * size)
        for version, size in [(3, 4), (5, 2)]
    ]


def flags_seeds():
    saved = dump({"steps": 9, "lr": 0.01, "data": ["/a"], "model": "tiny", "derived": ["warmup"]})
    lines = [
        "--data a.txt --steps 20 --lr=3e-4 --batch 4 --out run --device cpu",
        "--layers 2 --heads 2 --width 32 --optimizer adamw --freeze wte*",
        "sample run --prompt hello --top-k 5",
        "plan --model gpt2 --budget 8GiB",
        "compare --optimizers all",
        "eval run --data a.txt",
        "plot a b --out c.svg",
    ]
    lines += [
        f"--{name} 1" for name in re.findall(r'\{"([a-z0-9-]+)",', source("cli/flags/flags.c"))
    ]
    words = [line.replace(" ", "\0").encode() for line in lines]
    return [b"\0" + line for line in words] + [saved + b"\0--resume\0run"]


def jinja_seeds():
    expressions = [
        "messages[1].content|trim ~ s[::-1] + s[1:-1] * 2",
        "messages|tojson(indent=2), messages[2], f, {'a': (n,), s: none}",
        "s.split(',', 1)|join(s)|replace('', 'x', 2), s.strip('xy').split()",
        "messages|selectattr('role', 'ne', 'user')|map(attribute='content')|list",
        "n // -3 % 5 - 1.5e3 / 2 if 1 < 2 <= 3 and s not in f or not b else u|default(1)",
        "messages.0.get('role').upper().startswith(('S', s)), s is not string",
        "strftime_now('%-d %b %Y' + s) + '\\x41\\u00e9\\n' \"b\"",
        "raise_exception(range(1, 9, 2)|last)",
    ]
    statements = [
        "{% for m in messages %}{{ m.role[0] ~ m.content|trim ~ eos_token }} {% endfor %}"
        "{{ 'a' if add_generation_prompt }}",
        "{% for m in messages if m.content %}\n  {{- m.role + s -}}\n"
        "  {% if loop.last %}{% break %}{% elif b %}{% continue %}{% else %}a{% endif %}\r\n"
        "{% else %}{# none #}{% endfor %}",
        "{% set ns = namespace(t=s) %}{% for k, v in messages[2]|items %}"
        "{% set ns.t = ns.t ~ v ~ ns.t %}{{ loop.previtem }}{% endfor %}{{ ns.t }}",
        "{%+ set t %}{% generation %}{{ s }}{% endgeneration %}{% endset -%} {{ t|list|first }}",
    ]
    return [text.encode() for text in ["{{ " + one + " }}" for one in expressions] + statements]


def source(pattern):
    return "".join(path.read_text() for path in sorted(Path().glob(pattern)))


# A target's seeds, and the files whose one-word strings make its dictionary.
TARGETS = {
    "json": (json_seeds, []),
    "safetensors": (safetensors_seeds, ["data/checkpoint/safetensors.c"]),
    "tokenizer": (
        tokenizer_seeds,
        ["data/tokenizer/*.c", "data/tokenizer_files/*.c", "data/image/palette.c"],
    ),
    "shards": (shards_seeds, ["data/npy.c"]),
    "documents": (documents_seeds, ["data/json_records.c"]),
    "llmc": (llmc_seeds, ["data/checkpoint/*config*.c", "model/llama.c"]),
    "flags": (flags_seeds, ["cli/flags/flag*.c", "optim/presets.c"]),
    "jinja": (jinja_seeds, ["data/chat/jinja/*.c"]),
}


def main(target, folder):
    make_seeds, patterns = TARGETS[target]
    corpus = Path(folder, "corpus")
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(make_seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    names = sorted(set(re.findall(r'"([\w-]+)"', "".join(map(source, patterns)))))
    forms = {"flags": ["\0--{}\0", "\0{}\0"], "jinja": ["{}", "|{}", ".{}()"]}.get(target, [])
    words = [form.format(name) for name in names for form in [*forms, '"{}"']]
    words += [*JSON_WORDS, *NUMBERS, END]
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in words)
    Path(folder, "dictionary").write_text("".join(f'"{word}"\n' for word in escaped))


if __name__ == "__main__":
    main(*sys.argv[1:])
