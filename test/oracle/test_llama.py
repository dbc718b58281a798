"""Random models of each Llama-style family, as transformers writes them, at odd sizes."""

import json
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM

from oracle.reference import INSTRUCTION_SETS, check_near, disturb_vectors, load_model, text_loss
from oracle.test_training import Recipe, compare_training
from tools.program import EMULATED, train, write_text

# No tile divides any of these.
ODD = {
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "hidden_size": 60,
    "intermediate_size": 83,
    "vocab_size": 263,
    "max_position_embeddings": 96,
    "bos_token_id": None,
    "eos_token_id": None,
}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
LINEAR = {"rope_type": "linear", "factor": 3.0}

MODELS = {
    "llama": ("llama", {}),
    "llama_tied_and_scaled": (
        "llama",
        {"tie_word_embeddings": True, "rope_parameters": {**LLAMA3, "rope_theta": 50.0}},
    ),
    "llama_with_biases": (
        "llama",
        {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 6, "rms_norm_eps": 1e-2},
    ),
    "llama_padded_by_the_space": ("llama", {"pad_token_id": ord(" "), "head_dim": 14}),
    "mistral": (
        "mistral",
        {"sliding_window": 37, "rope_parameters": {**LINEAR, "rope_theta": 300.0}},
    ),
    # Softmax would ignore the keys' bias in a pair that hardly turns, and its gradient be noise.
    "qwen2": ("qwen2", {"num_key_value_heads": 1, "rope_theta": 20.0}),
    "qwen3": ("qwen3", {"head_dim": 18, "tie_word_embeddings": True, "rope_theta": 1e6}),
    "qwen3_with_wide_heads": ("qwen3", {"num_attention_heads": 2, "attention_bias": True}),
}
RECIPE = Recipe(seq_len=37, batch=3, clip=1.0)


def save_model(name, folder="start", dtype=torch.float32, spread=0.1, sizes=None, **saving):
    """The weights are large enough for attention to be uneven, so that a wrong frequency shows."""
    kind, keys = MODELS[name]
    torch.manual_seed(1)
    keys = deepcopy(ODD | keys | (sizes or {}))
    config = AutoConfig.for_model(kind, initializer_range=spread, **keys)
    model = disturb_vectors(AutoModelForCausalLM.from_config(config))
    model.to(dtype).save_pretrained(folder, **saving)


def trains(name, recipe=RECIPE, **flags):
    save_model(name)
    return compare_training("start", recipe, init="start", sample_every=0, **flags)


def trains_from_scratch(model):
    """A step at rate 0 saves the weights that the same seed starts from."""
    sizes = {"layers": 2, "width": 48, "heads": 4, "kv_heads": 2, "mlp_width": 70, "vocab": 263}
    flags = {"model": model, "seed": 7, "sample_every": 0, **sizes}
    train(lr=0, steps=1, batch=1, seq_len=8, val_fraction=0, out="start", **flags)
    return compare_training("start/latest", RECIPE, **flags)


def same_loss(folder, theirs=None):
    text = write_text(Path("text.txt"), 200)
    found = json.loads(train("eval", folder, data="text.txt", seq_len=37, json=True))["loss"]
    return check_near("the loss", found, text_loss(load_model(theirs or folder), text, 37), 1e-5)


def samples(name, **flags):
    save_model(name, spread=0.4)
    prompt, count = b"The quick", 26
    ids = torch.tensor([list(prompt)])
    options = {"do_sample": False, "suppress_tokens": list(range(256, ODD["vocab_size"]))}
    wanted = (
        load_model("start")
        .generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=count, **options)[0]
        .tolist()
    )
    assert len(set(wanted[len(prompt) :])) > 5, f"{wanted} is too dull to show a fault"
    found = train("sample", "start", prompt=prompt.decode(), tokens=count, temperature=0, **flags)
    assert list(found[:-1]) == wanted, f"the sample is {list(found)}, not {wanted}"


def reads_config(changes):
    """Each key in `changes` is replaced, or removed if it is given as `...`."""
    save_model("llama")
    before = json.loads(train("eval", "start", data=write_sample(), json=True))["loss"]
    path = Path("start/config.json")
    config = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in config.items() if value is not ...}))
    same_loss("start")
    after = json.loads(train("eval", "start", data=write_sample(), json=True))["loss"]
    assert abs(after - before) > 1e-3, "the change makes too little difference to show a fault"


def write_sample():
    write_text(Path("sample.txt"), 90)
    return "sample.txt"


def reads_shards_in_bf16():
    save_model("qwen2", dtype=torch.bfloat16, max_shard_size="30KB")
    assert len(list(Path("start").glob("*.safetensors"))) > 3
    same_loss("start")


def reads_other_names():
    """A base model's names lack "model.", and older files hold the rotary frequencies."""
    save_model("llama_tied_and_scaled")
    save_model("llama_tied_and_scaled", "renamed")
    tensors = load_file("start/model.safetensors")
    tensors = {"_orig_mod." + name.removeprefix("model."): t for name, t in tensors.items()}
    tensors["layers.0.self_attn.rotary_emb.inv_freq"] = torch.ones(5)
    tensors["lm_head.weight"] = tensors["_orig_mod.embed_tokens.weight"].clone()
    save_file(tensors, "renamed/model.safetensors")
    same_loss("renamed", theirs="start")


def opens_in_transformers(preset):
    save_model("qwen3_with_wide_heads", dtype=torch.bfloat16)
    train(
        init="start", data=write_sample(), optimizer=preset, steps=3, lr=1e-2, seq_len=8, out="run"
    )
    same_loss("run/latest")
    as_it_is = AutoModelForCausalLM.from_pretrained("run/latest").state_dict()
    for name, saved in load_file("run/latest/model.safetensors").items():
        assert torch.equal(as_it_is[name].float(), saved.float()), f"transformers rounds {name}"


def tests():
    for name in MODELS:
        yield f"llama_training_{name}", partial(trains, name)
        yield f"llama_greedy_text_{name}", partial(samples, name)
        if EMULATED:
            yield f"llama_emulated_training_{name}", partial(trains, name, device="emulator")
    if EMULATED:
        yield "llama_emulated_greedy_text", partial(samples, "qwen3", device="emulator")
    for isa in INSTRUCTION_SETS:
        yield f"llama_training_on_{isa}", partial(trains, "qwen3", isa=isa)
    accumulated = replace(RECIPE, accumulate=2, batch=2)
    yield "llama_training_accumulated", partial(trains, "llama", accumulated, recompute=True)
    frozen = replace(RECIPE, freeze="model.embed_tokens.weight")
    yield "llama_training_with_a_frozen_table", partial(trains, "llama", frozen)
    for model in ("llama-tiny", "qwen3-0.6b", "llama3.2-1b", "llama3-8b"):
        yield f"llama_training_from_scratch_{model}", partial(trains_from_scratch, model)

    version_4 = {"rope_parameters": ..., "rope_theta": 50.0}
    configs = {
        "version_4": {**version_4, "rope_scaling": None},
        "version_4_llama3": {**version_4, "rope_scaling": LLAMA3},
        "version_4_with_type": {**version_4, "rope_scaling": {"type": "linear", "factor": 3.0}},
        "both_versions": {"rope_theta": 50.0, "rope_scaling": LLAMA3},
        "base_outside": {"rope_parameters": LINEAR, "rope_theta": 50.0},
    }
    for name, changes in configs.items():
        yield f"llama_config_{name}", partial(reads_config, changes)
    yield "llama_shards_in_bf16", reads_shards_in_bf16
    yield "llama_other_names", reads_other_names
    for preset in ("adamw", "mixed", "minimal"):
        yield f"llama_checkpoint_of_{preset}", partial(opens_in_transformers, preset)
