"""From our GGUF files, llama.cpp gives the ids, the greedy text and the loss that `train` does."""

import json
import re
from array import array
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from huggingface_hub import snapshot_download
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from export import llama_cpp, models
from oracle.reference import check_near
from oracle.tokenizer_families import PROSE
from tools.program import train, write_text

PROMPT = "The quick brown fox, who was 93,"
# llama.cpp does not normalize, so the accents are composed. " unmerged" and "999" are one token
# each under its name for Llama 3's split, and several under its name for Qwen's.
MIXED_TEXT = PROSE.replace("e\u0301", "\u00e9") + " unmerged  999 \u20ac\u00df\x01 <tool_call>."
SPECIAL_TEXT = "<|im_start|>one<|im_end|><|eot_id|> two<|endoftext|>."
STORY = """The ferry leaves the north bank at seven, and it has done so for as long as anyone in the
village can remember. In winter the river runs high and brown, and the crossing takes twenty
minutes. In summer it takes half as long, and the children sit on the rail to count the fish.

The woman who steers it learnt the work from her father. She knows where the gravel lies after a
flood, and which wind will push the boat towards the old mill. When a bridge was planned in 1987,
most people thought that the ferry would soon be gone. But the money ran out, and all that was
built was a single pier, on which a pair of herons now makes a nest every spring.

There is room on the deck for two cars, or for one tractor and a few bicycles. The fare is paid into
a tin box, and nobody checks it. On market days the queue reaches up the hill as far as the church,
and the baker walks along it with a basket of bread. Visitors often ask why there is no timetable
for the way back. She tells them to ring the bell on the far side, and to wait until she has
finished her tea. In the evening she ties up the boat, writes the height of the water in a book, and
walks home across the fields with her dog.
"""
# llama.cpp looks GELU up in a table of fp16.
F32_TOLERANCE, F32_GELU_TOLERANCE = 1e-4, 1e-3
ROUNDED_TOLERANCE = 0.02


def same_ids(model: object, text: str) -> list[int]:
    Path("text.txt").write_bytes(text.encode())
    printed = train("tokenize", tokenizer=model, data="text.txt", data_format="raw", out="-")
    ours, theirs = list(map(int, printed.split())), llama_cpp.ids("f32.gguf", "text.txt")
    at = next((i for i, pair in enumerate(zip(ours, theirs, strict=False)) if len({*pair}) > 1), 0)
    assert theirs == ours, f"from id {at} come {theirs[at : at + 8]}, not {ours[at : at + 8]}"
    return ours


def same_greedy_text(model: object, tokens: int) -> None:
    printed = train("sample", model, prompt=PROMPT, tokens=tokens, temperature=0, threads=1)
    ours = printed.removeprefix(PROMPT.encode()).removesuffix(b"\n")
    theirs = llama_cpp.greedy("f32.gguf", PROMPT, tokens)
    assert len(ours) >= tokens // 2, f"the sample {ours!r} is too short to tell"
    ours = ours.replace(b"\0", b"")  # llama.cpp prints each token as a C string
    assert theirs == ours, f"llama.cpp writes {theirs!r}, not {ours!r}"


def total_loss(model: object, ids: list[int]) -> float:
    Path("ids.bin").write_bytes(array("I", ids).tobytes())
    flags = {"data_format": "uint32", "seq_len": len(ids) - 1, "batch": 1, "threads": 1}
    found = json.loads(train("eval", model, data="ids.bin", json=True, **flags))
    assert found["tokens"] == len(ids) - 1
    return float(found["loss"] * found["tokens"])


def runs_alike(model: object, text: str, window: int, dtypes: list[str]) -> str:
    train("export", model, out="f32.gguf", dtype="f32")
    same_greedy_text(model, 24)
    same_ids(model, MIXED_TEXT + SPECIAL_TEXT)
    ids = same_ids(model, text)[:window]
    unscored = window // 2 + 1
    ours = (total_loss(model, ids) - total_loss(model, ids[:unscored])) / (window - unscored)
    is_gpt2 = "GPT2" in Path(str(model), "config.json").read_text()
    notes = []
    for dtype in dtypes:
        if dtype != "f32":
            train("export", model, out=f"{dtype}.gguf", dtype=dtype)
        exact = F32_GELU_TOLERANCE if is_gpt2 else F32_TOLERANCE
        theirs = llama_cpp.second_half_loss(f"{dtype}.gguf", "text.txt", window)
        tolerance = exact if dtype == "f32" else ROUNDED_TOLERANCE
        notes.append(f"{dtype} {check_near(f'the {dtype} loss', theirs, ours, tolerance):.0e}")
    return f"loss {ours:.3f}, off by " + ", ".join(notes)


def random_model(name: str) -> str:
    models.save(models.VARIANTS[name], "model")
    dtypes = ["f32", "f16", "bf16", "q8_0"] if name.startswith(("gpt2", "llama_odd")) else ["f32"]
    return runs_alike("model", STORY, 128, dtypes)


def run_on_bytes(shape: str) -> str:
    text = write_text(Path("words.txt"), 4000).decode()
    sizes = {"layers": 2, "width": 64, "context": 64, "batch": 4, "threads": 1}
    train(model=shape, data="words.txt", steps=80, lr=5e-3, sample_every=0, out="run", **sizes)
    return runs_alike("run/latest", text[:500] + "\v.", 64, ["f32"])


def downloaded(name: str) -> str:
    return str(snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"]))


def real_model(name: str, dtypes: list[str]) -> str:
    return runs_alike(downloaded(name), 2 * STORY, 256, dtypes)


def stops_at_each_id() -> None:
    """The ids are ordinary tokens, which llama.cpp would not know for an end by their text."""
    models.save(models.VARIANTS["gpt2"], "model")
    tokenizer = AutoTokenizer.from_pretrained("model")
    prompt = tokenizer(PROMPT, return_tensors="pt")
    loaded = AutoModelForCausalLM.from_pretrained("model")
    endless = loaded.generate(**prompt, max_new_tokens=12)[0, -12:].tolist()
    unseen = next(token for token in range(20, 99) if token not in endless)
    for stops in ([endless[-1], unseen], [unseen, endless[-1]]):
        GenerationConfig(eos_token_id=stops).save_pretrained("model")
        train("export", "model", out="f32.gguf", dtype="f32")
        theirs = llama_cpp.greedy("f32.gguf", PROMPT, 24).decode(errors="replace")
        wanted = tokenizer.decode(endless[: endless.index(endless[-1]) + 1])
        assert theirs.rstrip("\n") == wanted + " [end of text]", f"{theirs!r}, not {wanted!r}"


def special_tokens_keep_their_roles() -> None:
    """With Llama 3.2's stops, and a token that Qwen adds without marking it as special."""
    models.save(models.VARIANTS["llama_3"], "model")
    tokenizer = Tokenizer.from_file("model/tokenizer.json")
    tokenizer.add_special_tokens(["<|eom_id|>", "<|im_end|>", "<|endoftext|>"])
    tokenizer.add_tokens(["<|fim_prefix|>"])
    tokenizer.save("model/tokenizer.json")
    stops = ["<|end_of_text|>", "<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|endoftext|>"]
    GenerationConfig(eos_token_id=list(map(tokenizer.token_to_id, stops))).save_pretrained("model")
    train("export", "model", out="f32.gguf", dtype="f32")
    log = llama_cpp.load_log("f32.gguf")
    assert set(re.findall(r"EOG token += \d+ '(.*)'", log)) == set(stops), log
    assert set(re.findall(r"EOM token += \d+ '(.*)'", log)) == {"<|eom_id|>"}, log
    assert "was not control-type" not in log, log


def chats_by_its_template() -> None:
    models.save(models.VARIANTS["gpt2"], "model")
    Path("model/chat_template.jinja").write_text(
        "{% for m in messages %}{{ m.role }} says {{ m.content }}; {% endfor %}reply:"
    )
    train("export", "model", out="f32.gguf", dtype="f32")
    plain = llama_cpp.greedy("f32.gguf", "user says hello; reply:", 16)
    assert plain != llama_cpp.greedy("f32.gguf", "hello", 16)
    chatted = llama_cpp.greedy("f32.gguf", "hello", 16, "--jinja", "--single-turn")
    assert chatted == plain, f"the reply is {chatted!r}, not {plain!r}"


def tests() -> Iterator[tuple[str, Callable[[], object]]]:
    for name in models.VARIANTS:
        yield f"gguf_random_{name}", partial(random_model, name)
    for shape in ["tiny", "llama-tiny"]:
        yield f"gguf_bytes_{shape}", partial(run_on_bytes, shape)
    yield "gguf_stops_at_each_id", stops_at_each_id
    yield "gguf_special_tokens_keep_their_roles", special_tokens_keep_their_roles
    yield "gguf_chats_by_its_template", chats_by_its_template
    yield "gguf_real_distilgpt2", partial(real_model, "distilbert/distilgpt2", ["f32"])
    yield "gguf_real_smollm2", partial(real_model, "HuggingFaceTB/SmolLM2-135M", ["f32", "q8_0"])
