"""transformers opens exported folders, and checkpoints whose weights are in several files."""

import json
import os
import subprocess
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from export import models
from oracle.tokenizer_families import PROSE
from tools.program import command_line, train, write_text

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
TUNE = {"data": "text.txt", "batch": 2, "seq_len": 16, "sample_every": 0, "threads": 1, "steps": 3}


def train_with_small_files(*words: object, **flags: object) -> None:
    command = [os.environ["TRAIN_SMALL_FILES"], *command_line(*words, **flags)[1:], "--quiet"]
    subprocess.run(command, check=True)


def weights_of(folder: str) -> Any:
    model, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), f"from_pretrained reports {report}"
    return model.state_dict()


def names_in(folder: str) -> set[str]:
    return {path.name for path in Path(folder).iterdir()}


def check_rounded(folder: str, original: str, dtype: str) -> None:
    wanted = {name: tensor.to(DTYPES[dtype]) for name, tensor in weights_of(original).items()}
    torch.testing.assert_close(weights_of(folder), wanted, rtol=0, atol=0)


def exports(name: str) -> None:
    models.save(models.VARIANTS[name], "model")
    write_text(Path("text.txt"), 2000)
    train(init="model", out="run", **TUNE)
    for dtype in DTYPES:
        train("export", "run", out=dtype, dtype=dtype)
        check_rounded(dtype, "run/latest", dtype)
        assert names_in(dtype) == names_in("model")
    found, wanted = (AutoTokenizer.from_pretrained(folder)(PROSE) for folder in ["f16", "model"])
    assert found == wanted


def splits(name: str) -> str:
    models.save(models.VARIANTS[name], "model")
    write_text(Path("text.txt"), 2000)
    train(init="model", out="whole", **TUNE)
    train_with_small_files(init="model", out="run", stop_after=1, save_every=1, keep=1, **TUNE)
    train_with_small_files(resume="run", out="branch")
    files = {path.name: path.read_bytes() for path in Path("branch/latest").iterdir()}
    parts = [name for name in files if name.startswith("model-")]
    assert len(parts) > 2 and "model.safetensors" not in files
    crcs = json.loads(files["trainer.json"])["crc32"]
    files["trainer.json"] = files["trainer.json"].rpartition(b",")[0]
    assert crcs == {name: zlib.crc32(data) for name, data in files.items()}
    assert files["optimizer.safetensors"] == Path("whole/latest/optimizer.safetensors").read_bytes()
    check_rounded("branch/latest", "whole/latest", "f32")
    assert train("eval", "branch", data="text.txt") == train("eval", "whole", data="text.txt")

    train_with_small_files("export", "branch", out="split")
    assert Path("split/model.safetensors.index.json").exists()
    check_rounded("split", "whole/latest", "bf16")
    return f"{len(parts)} files"


def tests() -> Iterator[tuple[str, Callable[[], object]]]:
    for name in ["gpt2", "llama_odd_biases", "qwen3_tied_linear"]:
        yield f"folder_{name}", partial(exports, name)
    for name in ["gpt2", "qwen3"]:
        yield f"several_files_{name}", partial(splits, name)
