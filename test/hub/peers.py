"""What the program downloads, huggingface_hub and transformers find offline, and the reverse."""

import sys
from pathlib import Path

from hub.server import REPOSITORY, Hub
from hub.user import NAME, SCORE, User, in_shards, meet, model_files
from ranks.run import run_tests

EXTRAS = {"README.md": b"# Tiny", "pytorch_model.bin": b"unwanted"}
LOAD = f"""
from transformers import AutoModelForCausalLM, AutoTokenizer
AutoModelForCausalLM.from_pretrained("{REPOSITORY}")
assert AutoTokenizer.from_pretrained("{REPOSITORY}").encode("Hi") == [72, 105]
"""


def run_python(user: User, script: str, **variables: str) -> None:
    program, user.program = user.program, [sys.executable, "-c", script]
    user.run("", HF_HUB_DISABLE_XET="1", HF_HUB_DISABLE_TELEMETRY="1", **variables)
    user.program = program


def meet_as_peers(home: Path) -> tuple[Hub, User]:
    """huggingface_hub tells the CDN from the hub by its host's name, not by its port."""
    hub, user = meet(home, in_shards(model_files()) | EXTRAS)
    hub.cdn_url = hub.cdn_url.replace("127.0.0.1", "localhost")
    return hub, user


def test_they_find_what_we_downloaded(home: Path) -> None:
    hub, user = meet_as_peers(home)
    user.score()
    scan = f"""
from huggingface_hub import scan_cache_dir, snapshot_download
assert snapshot_download("{REPOSITORY}").endswith("{hub.refs["main"]}")
cache = scan_cache_dir()
assert not cache.warnings and [set(repo.refs) for repo in cache.repos] == [{{"main"}}], cache
"""
    run_python(user, LOAD + scan, HF_HUB_OFFLINE="1")
    hub.requests.clear()
    run_python(user, f"import huggingface_hub as h; h.snapshot_download('{REPOSITORY}')")
    assert hub.downloaded() == ["pytorch_model.bin"]


def check_we_find(home: Path, script: str) -> None:
    hub, user = meet_as_peers(home)
    run_python(user, script)
    hub.requests.clear()
    out, said = user.run(f"eval {NAME} {SCORE}")
    assert out == user.score_of(model_files()) and not hub.requests, said


def test_we_find_what_transformers_downloaded(home: Path) -> None:
    check_we_find(home, LOAD)


def test_we_find_a_snapshot(home: Path) -> None:
    check_we_find(home, f"import huggingface_hub as h; h.snapshot_download('{REPOSITORY}')")


if __name__ == "__main__":
    run_tests({name: test for name, test in vars().items() if name.startswith("test_")}, 300)
