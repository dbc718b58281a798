"""A model gives transformers' loss in every form in which it is saved."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

from oracle.reference import ODD, check_near, load_model, save_random_model, text_loss
from oracle.test_inference import SPREAD
from tools.program import train, write_text


def in_several_files(model):
    model.save_pretrained("saved", max_shard_size="50KB")
    assert len(list(Path("saved").glob("*.safetensors"))) > 2
    return "saved"


def with_head_and_masks(model, keep_table):
    model.config.save_pretrained("saved")
    tensors = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    tensors["transformer.h.0.attn.bias"] = torch.ones(1, 1, 37, 37, dtype=torch.bool).tril()
    tensors["transformer.h.0.attn.masked_bias"] = torch.tensor(-1e4)
    if not keep_table:
        del tensors["transformer.wte.weight"]
    save_file(tensors, "saved/model.safetensors")
    return "saved/model.safetensors"


def with_other_keys(model):
    model.save_pretrained("saved")
    path = Path("saved/config.json")
    other = {"n_ctx": 5, "reorder_and_upcast_attn": True, "n_head": 1, "num_attention_heads": 3}
    path.write_text(json.dumps(json.loads(path.read_text()) | other))
    reopened = load_model("saved")
    reopened.set_attn_implementation("eager")  # the only one that reorders
    tokens = torch.arange(ODD.context)[None]
    torch.testing.assert_close(reopened(tokens).logits, model(tokens).logits, atol=1e-3, rtol=0)
    return "saved"


def wrapped(model):
    """As a Lightning module would hold it, in DataParallel, with checkpointed layers."""
    model.config.save_pretrained("saved")
    model.transformer.h[0] = checkpoint_wrapper(model.transformer.h[0])
    holder = torch.nn.ModuleDict({"net": torch.nn.DataParallel(model)})
    tensors = {name: tensor.detach().clone() for name, tensor in holder.named_parameters()}
    assert "net.module.transformer.h.0._checkpoint_wrapped_module.ln_1.bias" in tensors
    save_file(tensors, "saved/model.safetensors")
    return "saved"


def with_a_head_for(task, model):
    model.save_pretrained("plain")
    getattr(transformers, task).from_pretrained("plain").save_pretrained("saved")
    return "saved"


def with_activation(name, model):
    model.config.activation_function = name
    model.save_pretrained("saved")
    tokens = torch.arange(ODD.context)[None]
    reopened = load_model("saved")(tokens).logits
    torch.testing.assert_close(reopened, model(tokens).logits, atol=2e-4, rtol=0)
    return "saved"


def converted_as_told(model):
    model.config.save_pretrained("saved")
    torch.save(model.state_dict(), "saved/pytorch_model.bin")
    try:
        train("sample", "saved")
    except RuntimeError as refusal:
        command = sys.executable + str(refusal).partition("python3")[2]
        subprocess.run(command, shell=True, cwd="saved", check=True, capture_output=True)
    return "saved"


def as_llmc_file(model, version):
    weights, padding = model.transformer.state_dict(), 57
    header = [20240326, version, ODD.context, ODD.vocab, ODD.layers, ODD.heads, ODD.width]
    header += [ODD.vocab + padding] + [0] * 248
    parts = [torch.tensor(header, dtype=torch.int32), weights["wte.weight"]]
    parts += [torch.full((padding, ODD.width), torch.nan, dtype=model.dtype), weights["wpe.weight"]]
    for module in ("ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj"):
        for role in ("weight", "bias"):
            parts += [weights[f"h.{layer}.{module}.{role}"].t() for layer in range(ODD.layers)]
    parts += [weights["ln_f.weight"], weights["ln_f.bias"]]
    data = torch.cat([part.flatten().view(torch.uint8) for part in parts])
    Path("model.bin").write_bytes(data.numpy().tobytes())
    return "model.bin"


def gives_their_loss(save, dtype=torch.float32):
    save_random_model("model", ODD, SPREAD)
    model = load_model("model").to(dtype)
    text = write_text(Path("text.txt"), 300)
    found = json.loads(train("eval", save(model), data="text.txt", json=True))["loss"]
    return f"loss {check_near('the loss', found, text_loss(model.float(), text), 2e-5):.0e}"


def tests():
    for name in ("gelu_pytorch_tanh", "gelu_python_tanh", "gelu_fast", "gelu_accurate"):
        yield f"model_with_{name}", partial(gives_their_loss, partial(with_activation, name))
    for task in ("DoubleHeadsModel", "ForSequenceClassification", "ForTokenClassification"):
        save = partial(with_a_head_for, "GPT2" + task)
        yield f"model_from_{task}", partial(gives_their_loss, save)
    for name, *arguments in (
        ("fp16_files", in_several_files, torch.float16),
        ("bf16_files", in_several_files, torch.bfloat16),
        ("head_and_table", partial(with_head_and_masks, keep_table=True)),
        ("head_alone", partial(with_head_and_masks, keep_table=False)),
        ("wrappers", wrapped),
        ("question_answering", partial(with_a_head_for, "GPT2ForQuestionAnswering")),
        ("other_keys", with_other_keys),
        ("converted_pickle", converted_as_told),
        ("llmc_fp32", partial(as_llmc_file, version=3)),
        ("llmc_bf16", partial(as_llmc_file, version=5), torch.bfloat16),
    ):
        yield f"model_from_{name}", partial(gives_their_loss, *arguments)
