"""Downloads that break, stall, are interrupted or meet each other."""

import fcntl
import hashlib
import shutil
import signal
from dataclasses import replace
from pathlib import Path

from hub.server import Hub, Reply, Request, etag_of
from hub.user import NAME, PATIENCE, SCORE, WEIGHTS, meet, model_files, wait_until


def ranges(hub: Hub) -> list[str | None]:
    return [request.headers.get("Range") for request in hub.downloads() if request.at_cdn]


def cut(reply: Reply) -> Reply:
    return replace(reply, cut_at=1000)


def damage(reply: Reply) -> Reply:
    return replace(reply, body=reply.body[:-1] + bytes([reply.body[-1] ^ 1]))


def test_a_server_that_stays_down_leaves_the_part_for_the_next_run(home: Path) -> None:
    hub, user = meet(home)
    hub.tamper_with(WEIGHTS, cut, *[lambda _: Reply(503)] * 4)
    user.refused("status 503", "run this again", "kept")
    assert user.part_bytes() == 1000 and WEIGHTS not in user.snapshot()
    hub.requests.clear()
    user.score()
    assert ranges(hub) == ["bytes=1000-"] and user.snapshot() == model_files()


def test_breaks_that_bring_progress_are_not_counted(home: Path) -> None:
    hub, user = meet(home)
    hub.tamper_with(WEIGHTS, *[cut] * 6)
    user.score()
    assert ranges(hub) == [None, *(f"bytes={n}000-" for n in range(1, 7))]
    assert user.snapshot() == model_files() and user.part_bytes() == 0


def test_a_server_may_ignore_or_mistake_the_range(home: Path) -> None:
    whole = model_files()[WEIGHTS]
    wrong = {"Content-Range": f"bytes 0-{len(whole) - 1}/{len(whole)}"}
    for answer, requests in [
        (Reply(200, body=whole), 2),
        (Reply(206, wrong, whole), 3),
        (Reply(416), 3),
    ]:
        hub, user = meet(home)
        hub.tamper_with(WEIGHTS, cut, lambda _, answer=answer: answer)  # type: ignore[misc]
        _, said = user.run(f"eval {NAME} {SCORE}")
        assert len(ranges(hub)) == requests and "damaged" not in said
        assert user.snapshot() == model_files()
        shutil.rmtree(user.cache)


def test_a_body_of_another_length_is_not_taken(home: Path) -> None:
    hub, user = meet(home)
    hub.tamper_with(
        WEIGHTS,
        lambda reply: replace(reply, body=reply.body + b"more"),
        lambda reply: replace(reply, body=reply.body[:500]),
    )
    user.score()
    assert ranges(hub) == [None, None, "bytes=500-"] and user.snapshot() == model_files()


def test_a_silent_server_is_asked_again(home: Path) -> None:
    hub, user = meet(home)
    hub.hold(WEIGHTS)
    user.score(HF_HUB_DOWNLOAD_TIMEOUT="1")
    assert ranges(hub) == [None, f"bytes={len(model_files()[WEIGHTS]) // 2}-"]


def test_a_wrong_checksum_is_tried_twice_and_never_kept(home: Path) -> None:
    hub, user = meet(home)
    for name in ["tokenizer.json", WEIGHTS]:
        hub.tamper_with(name, damage, damage)
        user.refused(name, "checksum")
        assert name not in user.snapshot() and not list(user.entry.glob("blobs/*.incomplete"))
    hub.tamper_with(WEIGHTS, damage)
    user.score()
    assert user.snapshot() == model_files()


def test_a_plain_sha1_is_checked_too(home: Path) -> None:
    def give_plain_sha1(request: Request, reply: Reply) -> Reply:
        reply.headers["ETag"] = hashlib.sha1(reply.body).hexdigest()
        return damage(reply) if request.downloads(WEIGHTS) else reply

    hub, user = meet(home)
    hub.mirror, hub.tamper = True, give_plain_sha1
    user.refused(WEIGHTS, "checksum")


def test_any_part_that_was_left_behind_does_no_harm(home: Path) -> None:
    whole = model_files()[WEIGHTS]
    for part, wanted in [(whole, []), (b"junk", ["bytes=4-", None]), (whole + b"junk", [None])]:
        hub, user = meet(home)
        (user.entry / "blobs").mkdir(parents=True)
        (user.entry / "blobs" / f"{etag_of(WEIGHTS, whole)}.incomplete").write_bytes(part)
        user.score()
        assert ranges(hub) == wanted and user.snapshot() == model_files()
        shutil.rmtree(user.cache)


def test_an_interrupt_keeps_the_part(home: Path) -> None:
    hub, user = meet(home)
    half = len(model_files()[WEIGHTS]) // 2
    hub.hold(WEIGHTS)
    process = user.start(f"eval {NAME} {SCORE}")
    wait_until(lambda: user.part_bytes() == half)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=PATIENCE)
    assert process.returncode == -signal.SIGINT and WEIGHTS not in user.snapshot()
    user.score()
    assert ranges(hub) == [None, f"bytes={half}-"] and user.snapshot() == model_files()


def test_processes_that_start_together_download_each_file_once(home: Path) -> None:
    hub, user = meet(home)
    processes = [user.start(f"eval {NAME} {SCORE}") for _ in range(4)]
    outcomes = [process.communicate(timeout=PATIENCE) for process in processes]
    assert [out for out, _ in outcomes] == [user.score_of(model_files())] * 4, outcomes
    assert hub.downloaded() == sorted(model_files())


def test_the_hubs_own_lock_is_honoured(home: Path) -> None:
    hub, user = meet(home)
    locks = user.cache / ".locks" / user.entry.name
    locks.mkdir(parents=True)
    with (locks / f"{etag_of(WEIGHTS, model_files()[WEIGHTS])}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        process = user.start(f"eval {NAME} {SCORE}")
        assert process.stderr and any("waiting for another" in line for line in process.stderr)
        assert not ranges(hub)
    assert process.communicate(timeout=PATIENCE)[0] == user.score_of(model_files())
