"""Added tokens give transformers' ids, in every layout in which it has saved them."""

import json
import random
import shutil
from functools import partial
from pathlib import Path

from tokenizers import ByteLevelBPETokenizer, Tokenizer
from transformers import AutoTokenizer, GPT2Config

from tools.program import SENTENCE, train

END = "<|endoftext|>"
# They overlap, hold each other, lie in the vocabulary, or are white space.
TOKENS = [END, "[PAD]", "[PAD][", "]<", "<a>", "a>", "<a> b", "the", "ox j", " the", "é", "日本"]
TOKENS += ["\n", "  ", "_", "!!", "Ġt", "</s>", "<終 >"]
FILLING = [*SENTENCE.split(), *" \n\t<>[]!_a1'\u00a0\u0301²", " ", " ", "'s", "<|endoft"]
RULES = ("single_word", "lstrip", "rstrip", "normalized")


def write_json(path, value):
    Path(path).write_text(json.dumps(value))


def save_pair(folder, specials=(END,)):
    """Writes vocab.json and merges.txt, and returns their tokenizer."""
    bpe = ByteLevelBPETokenizer()
    bpe.train_from_iterator(
        [SENTENCE] * 3, vocab_size=300, special_tokens=list(specials), show_progress=False
    )
    Path(folder).mkdir()
    bpe.save_model(folder)
    return bpe


def draw_tokens(draw, vocab):
    """Some tokens with random rules, by id."""
    tokens, next_id = {}, len(vocab)
    for text in dict.fromkeys([*draw.sample(TOKENS, draw.randint(1, 8)), "<終 >"]):
        rules = {rule: draw.random() < 0.3 for rule in RULES}
        # tokenizers panics if white space strips to the left after another token has taken it.
        rules["lstrip"] &= not text.isspace()
        tokens[vocab.get(text, next_id)] = {"content": text, "special": draw.random() < 0.5} | rules
        next_id += text not in vocab
    return tokens


def in_tokenizer_json(bpe, tokens, draw):
    added = [{"id": number} | token for number, token in tokens.items()]
    write_json("saved/tokenizer.json", json.loads(bpe.to_str()) | {"added_tokens": added})
    kind = draw.choice(["GPT2Tokenizer", "PreTrainedTokenizerFast", None])
    if kind:
        write_json("saved/tokenizer_config.json", {"tokenizer_class": kind})


def in_the_decoder(_, tokens, draw):
    roles = {role: draw.choice(TOKENS) for role in draw.sample(["eos", "pad", "unk", "image"], 2)}
    settings = {f"{role}_token": text for role, text in roles.items()}
    settings["additional_special_tokens"] = draw.sample(TOKENS, 2)
    write_json("saved/tokenizer_config.json", settings | {"added_tokens_decoder": tokens})
    write_json("saved/special_tokens_map.json", {"mask_token": "fox"})  # not read


def in_the_older_files(_, tokens, draw):
    write_json("saved/added_tokens.json", {t["content"]: n for n, t in reversed(tokens.items())})
    pad = {"content": "dogs"} | {rule: draw.random() < 0.5 for rule in RULES}
    specials = {"pad_token": pad, "eos_token": draw.choice(TOKENS), "sep_token": "<sep>"}
    write_json("saved/special_tokens_map.json", specials | {"additional_special_tokens": ["lazy"]})
    write_json("saved/tokenizer_config.json", {"eos_token": "overridden", "cls_token": "]"})


def our_ids(folder, data):
    return list(map(int, train("tokenize", tokenizer=folder, data=data, out="-").split()))


def check_ids(found, wanted, what):
    if found != wanted:
        at = next((i for i, (a, b) in enumerate(zip(found, wanted, strict=False)) if a != b), 0)
        near = slice(max(at - 3, 0), at + 5)
        raise AssertionError(f"{what}: near id {at}, {found[near]} should be {wanted[near]}")


def adds_as_transformers(save, trials=25):
    for seed in range(trials):
        draw = random.Random(seed)
        shutil.rmtree("saved", ignore_errors=True)
        bpe = save_pair("saved", draw.choice([[END], ["</s>", "<終 >"]]))
        save(bpe, draw_tokens(draw, bpe.get_vocab()), draw)
        GPT2Config().save_pretrained("saved")
        tokenizer = AutoTokenizer.from_pretrained("saved")
        # The first is long enough to be cut into pieces for the threads.
        parts = [*TOKENS, *FILLING, "<sep>"]
        texts = ["".join(draw.choices(parts, k=count)) for count in (25000, *[3] * 200)]
        Path("texts.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in texts))
        end = tokenizer.get_vocab().get(tokenizer.eos_token or END)
        if end is None:
            texts = ["".join(texts)]
        wanted = [i for ids in tokenizer(texts)["input_ids"] for i in [end, *ids]][1:]
        check_ids(our_ids("saved", "texts.jsonl"), wanted, f"seed {seed}")


def lone_description_stays_as_it_is():
    """Beside a config.json it would get GPT-2's class, and so one more id than the model has."""
    bpe = save_pair("pair", ["</s>"])
    Path("lone").mkdir()
    bpe.save("lone/tokenizer.json")
    text = SENTENCE * 30 + END + "</s>"
    Path("text.txt").write_text(text)
    wanted = Tokenizer.from_file("lone/tokenizer.json").encode(text).ids
    train(tokenizer="lone", data="text.txt", context=8, layers=1, steps=1, out="run")
    check_ids(our_ids("run", "text.txt"), wanted, "ours")
    check_ids(AutoTokenizer.from_pretrained("run/latest").encode(text), wanted, "theirs")


def tests():
    for save in (in_tokenizer_json, in_the_decoder, in_the_older_files):
        yield f"tokens_added_{save.__name__}", partial(adds_as_transformers, save)
    yield "tokens_of_a_lone_description", lone_description_stays_as_it_is
