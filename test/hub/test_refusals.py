"""What the hub or the model refuses, and where secrets may go."""

import base64
import json
import shutil
import ssl
import subprocess
from dataclasses import replace
from pathlib import Path

from hub.server import Hub, Port, Reply, Request
from hub.user import INDEX, NAME, SCORE, TUNE, WEIGHTS, User, in_shards, meet, model_files

TOKEN = "hf_secret"


def assert_nowhere(secret: str, home: Path, said: str) -> None:
    assert secret not in said
    assert not [
        path for path in home.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()
    ]


def test_a_missing_model_or_revision(home: Path) -> None:
    hub, user = meet(home)
    user.refused(
        "hf:acme/absent",
        "no such model",
        "or gated, set HF_TOKEN",
        line=f"eval hf:acme/absent {SCORE}",
    )
    user.refused(
        "no such model", "token in HF_TOKEN", line=f"eval hf:acme/absent {SCORE}", HF_TOKEN=TOKEN
    )
    user.refused(f"{NAME}@v9", "no such revision", line=f"eval {NAME}@v9 {SCORE}")
    assert len(hub.requests) == 3 and not user.cache.exists()


def test_a_gated_model(home: Path) -> None:
    hub, user = meet(home)
    hub.token = TOKEN
    user.refused("gated", f"{hub.url}/acme/tiny", "set HF_TOKEN")
    said = user.refused("gated", "token in HF_TOKEN", HF_TOKEN="hf_other")
    assert "hf_other" not in said
    user.refused("gated", HF_TOKEN=TOKEN, HF_HUB_DISABLE_IMPLICIT_TOKEN="1")
    hub.requests.clear()
    out, said = user.run(f"--init {NAME} {TUNE}", HF_TOKEN=TOKEN)
    assert_nowhere(TOKEN, home, out + said)
    assert {(r.at_cdn, "Authorization" in r.headers) for r in hub.requests} == {
        (False, True),
        (True, False),
    }


def test_the_token_is_found_where_the_hub_keeps_it(home: Path) -> None:
    hub, user = meet(home, HF_HUB_CACHE=str(home / "cache"))
    hub.token = TOKEN
    places: list[tuple[str, dict[str, str]]] = [
        (".cache/huggingface/token", {"HF_TOKEN": ""}),
        ("xdg/huggingface/token", {"XDG_CACHE_HOME": "~/xdg"}),
        ("hf/token", {"HF_HOME": "$HOME/hf"}),
        ("mine", {"HF_TOKEN_PATH": "mine"}),
    ]
    for place, variables in places:
        (home / place).parent.mkdir(parents=True, exist_ok=True)
        (home / place).write_text(f"\ufeff {TOKEN}\r\n")
        user.score(NAME, **variables)
        shutil.rmtree(home / "cache")
        (home / place).unlink()


def test_a_bad_token(home: Path) -> None:
    hub, user = meet(home)
    said = user.refused("HF_TOKEN must hold a token", HF_TOKEN=f"{TOKEN}\nX-Other: 1")
    assert TOKEN not in said and not hub.requests
    (home / "token").write_text("hf_expired\n")
    assert "hf_expired" not in user.refused("rejects the token", f"{home}/token", HF_HOME=str(home))
    hub.tamper = lambda request, reply: Reply(403, {"X-Error-Message": TOKEN}, TOKEN.encode())
    assert TOKEN not in user.refused("denies access", HF_TOKEN=TOKEN)


def test_credentials_in_the_endpoint(home: Path) -> None:
    hub, user = meet(home)
    endpoint = hub.url.replace("//", "//ada:p%40ss-word@")
    said = user.refused(
        "user and password in HF_ENDPOINT",
        line=f"eval hf:acme/absent {SCORE}",
        HF_ENDPOINT=endpoint,
    )
    said += user.refused("must begin with", HF_ENDPOINT=endpoint.removeprefix("http://"))
    said += "".join(user.run(f"--init {NAME} {TUNE}", HF_ENDPOINT=endpoint))
    assert_nowhere("ss-word", home, said)
    basic = "Basic " + base64.b64encode(b"ada:p@ss-word").decode()
    assert {(r.at_cdn, r.headers.get("Authorization")) for r in hub.requests} == {
        (False, basic),
        (True, None),
    }


def test_a_rate_limit(home: Path) -> None:
    hub, user = meet(home)
    hub.tamper = lambda request, reply: Reply(429, {"RateLimit": '"resolvers";r=0;t=172'})
    user.refused("rate limit", "172 seconds", "HF_TOKEN")
    assert len(hub.requests) == 1
    hub.tamper_with(WEIGHTS, lambda reply: Reply(429, {"Retry-After": "1"}))
    assert "trying again in 1 s" in user.run(f"eval {NAME} {SCORE}")[1]


def test_redirects_that_lead_nowhere(home: Path) -> None:
    hub, user = meet(home)
    (home / "local.json").write_text("{}")
    for location in ["/again", (home / "local.json").as_uri()]:
        hub.tamper = lambda request, reply, location=location: Reply(302, {"Location": location})  # type: ignore[misc]
        user.refused("lead to no file")


def test_repositories_without_safetensors(home: Path) -> None:
    small = {name: contents for name, contents in model_files().items() if name != WEIGHTS}
    shards = in_shards(model_files())
    del shards["model-00002-of-00002.safetensors"]
    for files, lists, words in [
        (small | {"pytorch_model.bin": b"x"}, True, "pickle"),
        (small | {"pytorch_model.bin.index.json": b"{}"}, False, "pickle"),
        ({"tiny-q4.gguf": b"x"}, True, "only as GGUF"),
        ({"adapter_config.json": b"{}", "adapter_model.safetensors": b"x"}, False, "adapter"),
        (small | {"consolidated.safetensors": b"x"}, True, f"has no {WEIGHTS}"),
        ({"README.md": b"x"}, True, "has no config.json"),
        (shards, True, "lacks model-00002-of-00002.safetensors"),
    ]:
        hub, user = meet(home, files)
        hub.lists = lists
        user.refused(NAME, words)
        assert set(hub.downloaded()) <= {*small, INDEX}
        shutil.rmtree(user.cache, ignore_errors=True)


def test_what_cannot_be_run_is_refused_before_its_weights(home: Path) -> None:
    for name, key, value in [
        ("config.json", "model_type", "mamba"),
        ("tokenizer.json", "model", {"type": "Unigram"}),
    ]:
        files = model_files()
        files[name] = json.dumps(json.loads(files[name]) | {key: value}).encode()
        hub, user = meet(home, files)
        user.refused(name)
        assert WEIGHTS not in hub.downloaded()
        shutil.rmtree(user.cache)


def test_a_full_disk_is_noticed_before_the_first_shard(home: Path) -> None:
    def claim_most_of_the_disk(request: Request, reply: Reply) -> Reply:
        size = {"X-Linked-Size": str(shutil.disk_usage(home).free * 2 // 3)}
        return replace(reply, headers=reply.headers | size) if reply.status == 302 else reply

    hub, user = meet(home, in_shards(model_files()))
    hub.tamper = claim_most_of_the_disk
    user.refused("MiB free", "HF_HUB_CACHE")
    assert not any(request.at_cdn for request in hub.requests)


def test_a_cache_that_cannot_be_written(home: Path) -> None:
    hub, user = meet(home)
    user.refused("HF_HUB_CACHE", HF_HUB_CACHE="../text.txt/cache")
    program, user.program = user.program, ["prlimit", "--fsize=20000", *user.program]
    user.refused("cannot write it")
    user.program = program
    user.score()
    assert hub.downloads()[-1].headers["Range"] == "bytes=20000-"


def test_a_proxy_is_used(home: Path) -> None:
    hub, user = meet(home)
    proxy = Port(lambda request: Reply(407)).url.replace("//", "//ada:pass-word@")
    for variable in ["http_proxy", "HTTP_PROXY", "ALL_PROXY"]:
        said = user.refused("the proxy asks", line=f"eval {NAME} {SCORE}", **{variable: proxy})
        assert "pass-word" not in said and not hub.requests
    user.score(HTTP_PROXY=proxy, NO_PROXY="127.0.0.1")


def test_certificates_are_checked(home: Path) -> None:
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem "
        "-out own.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(command.split(), cwd=home, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(home / "own.pem", home / "key.pem")
    hub = Hub(model_files(), tls)
    user = User(home, hub)
    user.refused("cannot verify", "SSL_CERT_FILE")
    assert not hub.requests
    for variable in ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"]:
        user.score(NAME, **{variable: "own.pem"})
        shutil.rmtree(user.cache)
