"""from_pretrained opens our checkpoints as they are, and computes with them what we do."""

import json
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig, GPT2Tokenizer

from oracle.reference import ODD, check_near, load_model, save_random_model, text_loss
from oracle.test_inference import SPREAD
from oracle.test_tokenizers import save_pair
from tools.program import train, write_text


def opens(preset, dtype):
    text = write_text(Path("text.txt"), 2000)
    train(data="text.txt", optimizer=preset, steps=30, lr=3e-3, out="run", **asdict(ODD))
    as_saved = AutoModelForCausalLM.from_pretrained("run/latest")
    assert as_saved.dtype == dtype, f"the checkpoint opens as {as_saved.dtype}"

    wanted = text_loss(load_model("run/latest"), text)
    assert wanted < 4, f"the loss is {wanted}, so these are not the trained weights"
    found = json.loads(train("eval", "run", data="text.txt", json=True))["loss"]
    return f"loss {check_near('the loss', found, wanted, 2e-5):.0e}"


def returns_weights_unchanged():
    save_random_model("start", ODD)
    train(init="start", lr=0, steps=1, sample_every=0, out="run")
    returned, given = load_model("run/latest").state_dict(), load_model("start").state_dict()
    torch.testing.assert_close(returned, given, rtol=0, atol=0)


def save_chat_model(folder):
    save_pair("pair")
    tokenizer = GPT2Tokenizer.from_pretrained("pair", model_max_length=ODD.context)
    tokenizer.add_special_tokens({"pad_token": "[PAD]", "eos_token": "<|im_end|>"})
    tokenizer.chat_template = {"default": "{{ messages[0].content }}", "tools": "{{ tools }}"}
    tokenizer.save_pretrained(folder)
    save_random_model(folder, replace(ODD, vocab=len(tokenizer)), SPREAD)
    return tokenizer


def all_but_the_weights(folder):
    model, tokenizer = (a.from_pretrained(folder) for a in (AutoModelForCausalLM, AutoTokenizer))
    config = model.config.to_dict() | {"_name_or_path": None, "n_ctx": None}
    said = (tokenizer.special_tokens_map, tokenizer.model_max_length, tokenizer.chat_template)
    return config, model.generation_config.to_dict(), tokenizer.get_vocab(), said


def keeps_all_but_the_weights():
    save_chat_model("start")
    GenerationConfig(repetition_penalty=1.3, eos_token_id=[3, 4]).save_pretrained("start")
    write_text(Path("text.txt"), 2000)
    wanted = all_but_the_weights("start")
    train(init="start", data="text.txt", steps=1, sample_every=0, out="run")
    assert all_but_the_weights("run/latest") == wanted
    train(resume="run", steps=2, optimizer="bf16")
    wanted[0]["dtype"] = "bfloat16"
    assert all_but_the_weights("run/latest") == wanted


def stops_where_generate_does():
    tokenizer = save_chat_model("model")
    prompt = tokenizer("The quick", return_tensors="pt")
    endless = load_model("model").generate(**prompt, max_new_tokens=20)[0].tolist()
    GenerationConfig(eos_token_id=[endless[-1], endless[-9]]).save_pretrained("model")
    ended = load_model("model").generate(**prompt, max_new_tokens=20)[0].tolist()
    for ids, flags in ((ended[:-1], {}), (endless, {"ignore_eos": True})):
        found = train("sample", "model", prompt="The quick", tokens=20, temperature=0, **flags)
        assert found.decode(errors="replace") == tokenizer.decode(ids) + "\n", found


def tests():
    yield "checkpoint_keeps_all_but_the_weights", keeps_all_but_the_weights
    yield "sample_stops_where_generate_does", stops_where_generate_does
    yield "checkpoint_opens_adamw", partial(opens, "adamw", torch.float32)
    yield "checkpoint_opens_offload", partial(opens, "offload", torch.float32)
    yield "checkpoint_opens_bf16", partial(opens, "bf16", torch.bfloat16)
    yield "checkpoint_returns_weights_unchanged", returns_weights_unchanged
