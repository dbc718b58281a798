"""Small random models of each family, as transformers saves them."""

from dataclasses import dataclass, field

import torch
from transformers import AutoConfig, AutoModelForCausalLM, GenerationConfig

from oracle import tokenizer_families

# llama.cpp stops at these whatever a file says, so the models stop at them too.
ENDS = ["<|endoftext|>", "<|im_end|>", "<|end_of_text|>", "<|eot_id|>", "</s>"]
SIZES = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
LLAMA_SIZES = {"num_key_value_heads": 2, "intermediate_size": 96, "rms_norm_eps": 0.01}
ROTARY = {"rope_type": "default", "rope_theta": 300.0}
LINEAR = ROTARY | {"rope_type": "linear", "factor": 2.5}
LLAMA3 = ROTARY | {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


@dataclass
class Variant:
    model_type: str
    tokenizer: str
    config: dict[str, object] = field(default_factory=dict)


ODD_LLAMA = {"hidden_size": 60, "intermediate_size": 77, "num_attention_heads": 6, "head_dim": 10}
BIASES: dict[str, object] = {"attention_bias": True, "mlp_bias": True}
VARIANTS = {
    "gpt2": Variant("gpt2", "gpt2"),
    "gpt2_odd": Variant("gpt2", "smollm2", {"hidden_size": 60, "num_attention_heads": 3}),
    "llama_tied": Variant("llama", "smollm2", {"tie_word_embeddings": True}),
    "llama_odd_biases": Variant("llama", "llama2", {**ODD_LLAMA, **BIASES}),
    "llama_linear": Variant("llama", "llama2", {"rope_parameters": LINEAR, "head_dim": 32}),
    "llama_3": Variant("llama", "llama3", {"rope_parameters": LLAMA3, "num_key_value_heads": 1}),
    "mistral": Variant("mistral", "mistral", {"sliding_window": 128, "head_dim": 8}),
    "qwen2": Variant("qwen2", "qwen2", {"tie_word_embeddings": True, "rope_parameters": LINEAR}),
    "qwen2_wide_heads": Variant("qwen2", "qwen2", {"head_dim": 24}),
    "qwen2_llama3_scaling": Variant("qwen2", "qwen2", {"rope_parameters": LLAMA3}),
    "qwen3": Variant("qwen3", "qwen2", {"head_dim": 32}),
    "qwen3_tied_linear": Variant(
        "qwen3", "qwen2", {"head_dim": 12, "tie_word_embeddings": True, "rope_parameters": LINEAR}
    ),
}


def save(variant: Variant, folder: str) -> None:
    """The weights are large, so that attention is sharp and a misplaced row or bias shows. The
    table has rows that no token names. `train` never draws those, so their logits are made 0."""
    tokenizer = tokenizer_families.save(variant.tokenizer, folder)
    ends = [end for end in map(tokenizer.token_to_id, ENDS) if end is not None]
    keys = SIZES | {"vocab_size": tokenizer.get_vocab_size() + 5, "max_position_embeddings": 256}
    if variant.model_type != "gpt2":
        keys |= LLAMA_SIZES | {"rope_parameters": ROTARY}
    keys |= {"bos_token_id": None, "eos_token_id": ends[0]} | variant.config
    torch.manual_seed(1)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(variant.model_type, **keys))
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            is_gain = parameter.dim() == 1 and name.endswith("weight")
            parameter.copy_(is_gain + 0.2 * torch.randn_like(parameter))
        model.get_output_embeddings().weight[tokenizer.get_vocab_size() :] = 0
    model.generation_config = GenerationConfig(eos_token_id=ends)
    model.save_pretrained(folder)
