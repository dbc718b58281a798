"""What is downloaded, where it goes, and when the cache is enough."""

import os
import shutil
import socket
from dataclasses import replace
from functools import partial
from pathlib import Path

from hub.server import Reply, Request, etag_of
from hub.user import INDEX, NAME, SCORE, WEIGHTS, in_shards, meet, model_files

CARRIED = {
    "README.md": b"# Tiny",
    "LICENSE": b"",
    "generation_config.json": b"{}",
    "chat_template.jinja": b"{{ messages }}",
}
UNWANTED = dict.fromkeys(
    [
        "pytorch_model.bin",
        "consolidated.safetensors",
        "tiny.gguf",
        "onnx/model.onnx",
        "onnx/config.json",
        "original/model.safetensors",
        "original/LICENSE",
        "training_args.bin",
        ".gitattributes",
        "logo.png",
    ],
    b"unwanted",
)


def test_only_the_needed_files_are_fetched_and_only_once(home: Path) -> None:
    for number, files in enumerate([model_files(), in_shards(model_files())]):
        wanted = (
            files | CARRIED | {"LICENCE-MODEL": b"free", "additional_chat_templates/a.jinja": b"a"}
        )
        hub, user = meet(home, wanted | UNWANTED)
        assert user.score() == user.score_of(model_files()), number
        assert user.snapshot() == wanted
        assert hub.downloaded() == sorted(Path(name).name for name in wanted)
        assert (user.entry / "refs/main").read_text() == hub.refs["main"]
        blobs = {path.name for path in (user.entry / "blobs").iterdir()}
        assert blobs == {etag_of(name, contents) for name, contents in wanted.items()}
        hub.requests.clear()
        user.score()
        assert not hub.requests
        shutil.rmtree(user.cache)


def test_a_mirror_needs_no_list_and_no_error_codes(home: Path) -> None:
    wanted = in_shards(model_files()) | CARRIED
    hub, user = meet(home, wanted | UNWANTED)
    hub.mirror, hub.lists = True, False
    user.score(HF_ENDPOINT=hub.url + "/")
    assert user.snapshot() == wanted
    hub.requests.clear()
    user.score()
    assert not hub.requests
    user.refused("no such model or revision", line=f"eval hf:acme/absent {SCORE}")


def test_a_mirror_may_give_other_etags(home: Path) -> None:
    for etag in ['"../../../../escaped"', 'W/"5f-17"', ""]:
        hub, user = meet(home)
        hub.mirror = True
        hub.tamper = lambda _, reply, etag=etag: replace(
            reply, headers=reply.headers | {"ETag": etag}
        )  # type: ignore[misc]
        user.score()
        assert user.snapshot() == model_files()
        shutil.rmtree(user.entry)
        shutil.rmtree(user.cache / ".locks/models--acme--tiny")
        assert not [path for path in home.rglob("*") if not path.is_dir()]


def test_a_server_may_refuse_head(home: Path) -> None:
    def refuse(status: int, request: Request, reply: Reply) -> Reply:
        if request.method == "HEAD" and (request.at_cdn or status != 403):
            return Reply(status)
        kept = {name: value for name, value in reply.headers.items() if name != "X-Linked-Size"}
        return replace(reply, headers=kept)

    for status in [403, 405, 501]:
        hub, user = meet(home, model_files() | CARRIED)
        hub.tamper = partial(refuse, status)
        user.score()
        assert user.snapshot() == model_files() | CARRIED
        shutil.rmtree(user.cache)


def test_a_mirror_may_know_a_commit_only_by_its_branch(home: Path) -> None:
    def refuse(headers: dict[str, str], request: Request, reply: Reply) -> Reply:
        return reply if "/resolve/main/" in request.path else Reply(404, headers)

    for headers in [{}, {"X-Error-Code": "RevisionNotFound"}]:
        hub, user = meet(home)
        hub.mirror, hub.tamper = True, partial(refuse, headers)
        first = hub.refs["main"]
        user.run(f"plan --init {NAME}")
        hub.push(model_files(2))
        user.refused(first[:7], f"remove {user.entry}/refs/main")
        hub.refs["main"] = first
        user.score()
        assert user.snapshot() == model_files()
        shutil.rmtree(user.cache)


def test_a_commit_may_be_abbreviated(home: Path) -> None:
    hub, user = meet(home)
    hub.commits["abc1234"], hub.refs["main"] = model_files(), "abc1234"
    assert user.score() == user.score(HF_HUB_OFFLINE="1")
    assert (user.entry / "refs/main").read_text() == "abc1234"


def test_a_cache_without_the_ref_or_with_cut_weights_says_what_to_do(home: Path) -> None:
    hub, user = meet(home)
    pinned = f"{NAME}@{hub.refs['main']}"
    user.score(pinned)
    user.refused("no refs/main", f"{user.entry}/snapshots after an @", HF_HUB_OFFLINE="1")
    next(user.entry.glob(f"snapshots/*/{WEIGHTS}")).write_bytes(model_files()[WEIGHTS][:-1])
    user.refused("cut short", f"remove {user.entry} to", line=f"eval {pinned} {SCORE}")


def test_a_renamed_model_is_followed_with_the_token(home: Path) -> None:
    hub, user = meet(home, HF_TOKEN="hf_secret")
    hub.token = "hf_secret"
    assert user.score("hf:acme/renamed") == user.score_of(model_files())


def test_revisions(home: Path) -> None:
    hub, user = meet(home)
    first = hub.refs["main"]
    second = hub.push(model_files(2), "refs/pr/1")
    scores = [user.score_of(model_files(seed)) for seed in (1, 2)]
    assert scores[0] != scores[1]
    assert user.score(f"{NAME}@{first}") == scores[0]
    assert not (user.entry / "refs").exists()
    hub.requests.clear()
    assert user.score(f"{NAME}@refs/pr/1") == scores[1]
    assert hub.downloaded() == [WEIGHTS], "the other files are the same blobs"
    assert (user.entry / "refs/refs/pr/1").read_text() == second
    assert user.score(f"{NAME}@refs/pr/1", HF_HUB_OFFLINE="1") == scores[1]
    assert user.score() == scores[0]


def test_a_part_is_completed_at_its_own_commit(home: Path) -> None:
    hub, user = meet(home)
    user.run(f"plan --init {NAME}")
    assert WEIGHTS not in hub.downloaded()
    hub.push(model_files(2))
    assert user.score() == user.score_of(model_files(1))
    (user.entry / "refs/main").unlink()
    assert user.score() == user.score_of(model_files(2))


def test_a_commit_that_is_gone_is_named(home: Path) -> None:
    hub, user = meet(home)
    user.run(f"plan --init {NAME}")
    gone = hub.refs["main"]
    hub.push(model_files(2))
    del hub.commits[gone]
    user.refused(gone[:7], f"remove {user.entry}/refs/main")


def test_a_cache_that_may_lack_a_template_is_completed_if_it_can_be(home: Path) -> None:
    hub, user = meet(home, model_files() | CARRIED)
    score = user.score()
    (user.entry / "snapshots" / hub.refs["main"] / "chat_template.jinja").unlink()
    hub.requests.clear()
    assert user.score(HF_HUB_OFFLINE="1") == score and not hub.requests
    hub.tamper = lambda request, reply: Reply(503)
    assert user.score() == score and len(hub.requests) == 1
    hub.tamper = lambda request, reply: reply
    user.score()
    assert "chat_template.jinja" in user.snapshot()


def test_the_cache_serves_without_a_network_or_libcurl(home: Path) -> None:
    hub, user = meet(home, in_shards(model_files()))
    _, bare = meet(home, HF_ENDPOINT=hub.url)
    bare.program = [os.environ["TRAIN_WITHOUT_LIBCURL"]]
    assert '"libcurl":false' in bare.run("info --json")[0]
    assert '"libcurl":true' in user.run("info --json")[0]
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        bare.refused("libcurl", "make setup")
        user.refused("HF_HUB_OFFLINE", str(user.cache), HF_HUB_OFFLINE="True")
        user.refused(nowhere, "check the network", HF_ENDPOINT=nowhere)
        assert not hub.requests and not user.cache.exists()
        score = user.score(HF_HUB_OFFLINE="0")
        assert bare.score() == user.score(HF_ENDPOINT=nowhere) == score
    next(user.entry.glob("snapshots/*/model-00002-*")).resolve().unlink()
    user.refused("lacks its safetensors weights", HF_HUB_OFFLINE="1")
    hub.requests.clear()
    assert user.score() == score
    assert hub.downloaded() == ["model-00002-of-00002.safetensors"]


def test_a_damaged_blob_is_not_linked_again(home: Path) -> None:
    _, user = meet(home)
    user.score()
    link = next(user.entry.glob(f"snapshots/*/{WEIGHTS}"))
    link.write_bytes(bytes(link.stat().st_size))
    link.unlink()
    user.score()
    assert user.snapshot() == model_files()


def test_nothing_else_uses_the_network(home: Path) -> None:
    hub, user = meet(home)
    for name in ["acme/tiny", "https://huggingface.co/acme/tiny", "hf://acme/tiny"]:
        user.refused(f"write {NAME}", line=f"eval {name} {SCORE}")
        user.refused(
            f"write {NAME}", line=f"tokenize --tokenizer {name} --data ../text.txt --out -"
        )
    user.refused(line=f"eval hf:acme/../../tiny {SCORE}")
    user.refused(line=f"eval {NAME}@../../main {SCORE}")
    assert not hub.requests and not user.cache.exists()


def test_the_servers_names_stay_in_the_cache(home: Path) -> None:
    for shard in [
        "../../../../../../escaped.safetensors",
        "/escaped.safetensors",
        "pytorch_model.bin",
    ]:
        index = b'{"weight_map": {"a": "%s"}}' % shard.encode()
        hub, user = meet(home, in_shards(model_files()) | {INDEX: index, shard: b"escaped"})
        user.refused(INDEX, "safetensors file in this folder")
        assert Path(shard).name not in hub.downloaded()
        shutil.rmtree(user.cache)

    def name_bad_commit(request: Request, reply: Reply) -> Reply:
        body = reply.body.replace(hub.refs["main"].encode(), b"../../escaped")
        return replace(reply, headers=reply.headers | {"X-Repo-Commit": "../../escaped"}, body=body)

    hub, user = meet(home, model_files() | {"../LICENSE": b"escaped", "a/../../README": b"escaped"})
    hub.tamper = name_bad_commit
    user.refused("names no commit")
    hub.tamper = lambda request, reply: reply
    user.score()
    assert hub.downloaded() == sorted(model_files())
