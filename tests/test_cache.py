"""The store behind the kernel cache, and the workers that share its misses."""

import os
import sys
import threading
import time
from pathlib import Path

import pytest

from stepwell.support.cache import Cache, key_of, user_cache_folder
from stepwell.support.workers import Jobs

KEY, OTHER = key_of("a"), key_of("b")


def test_a_key_tells_where_its_parts_meet():
    assert key_of("ab", "c") != key_of("a", "bc")


@pytest.mark.parametrize(
    ("platform", "base", "expected"),
    [
        ("linux", "/x", "/x/stepwell"),
        ("linux", "relative", "/home/u/.cache/stepwell"),
        ("darwin", "/x", "/x/stepwell"),
        ("darwin", "", "/home/u/Library/Caches/stepwell"),
    ],
)
def test_the_folder(monkeypatch, platform, base, expected):
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setenv("HOME", "/home/u")
    monkeypatch.setenv("XDG_CACHE_HOME", base)
    assert user_cache_folder() is None  # as in every test that does not ask for a cache
    monkeypatch.setenv("STEPWELL_NO_CACHE", "0")
    assert user_cache_folder() == Path(expected)


def test_a_damaged_entry_is_missing_until_it_is_written_again(tmp_path):
    cache = Cache(tmp_path)
    cache.put(KEY, b"code")
    cache.put(OTHER, b"other")
    entry = (tmp_path / KEY).read_bytes()
    flips = [entry[:k] + bytes([entry[k] ^ 1]) + entry[k + 1 :] for k in range(len(entry))]
    for damaged in (b"", entry[:-1], entry + b"0", (tmp_path / OTHER).read_bytes(), *flips):
        (tmp_path / KEY).write_bytes(damaged)
        assert cache.get(KEY) is None
    cache.put(KEY, b"code")
    assert cache.get(KEY) == b"code"


def test_a_folder_that_cannot_or_should_not_be_used_holds_nothing(tmp_path):
    (tmp_path / "file").touch()
    (shared := tmp_path / "shared").mkdir()
    shared.chmod(0o777)
    caches = [Cache(folder) for folder in (None, tmp_path / "file/in", shared, tmp_path / "gone")]
    (tmp_path / "gone").rmdir()
    for cache in caches:
        cache.put(KEY, b"code")
        cache.trim()
        assert cache.get(KEY) is None


def test_trimming_drops_what_was_used_longest_ago_and_nothing_foreign(tmp_path):
    cache, keys = Cache(tmp_path, limit=3 * 4096), [key_of(str(k)) for k in range(5)]
    for key in keys:
        cache.put(key, b"code")
    for age, name in enumerate(["notes.txt", ".stepwell-0a.tmp", *keys]):
        if name not in keys:
            (tmp_path / name).write_bytes(b"x")
        os.utime(tmp_path / name, (age, age))
    assert cache.get(keys[0])
    cache.trim()
    assert set(os.listdir(tmp_path)) == {"notes.txt", keys[0], keys[3], keys[4]}


def test_a_reader_never_sees_half_an_entry(tmp_path):
    contents = [bytes([k]) * 100_000 for k in range(2)]
    (reader := Cache(tmp_path)).put(KEY, contents[0])

    def write(content):
        for _ in range(100):
            Cache(tmp_path).put(KEY, content)

    writers = [threading.Thread(target=write, args=[content]) for content in contents]
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers):
        assert reader.get(KEY) in contents


WORKER = """
import os, pathlib, time
from stepwell.support.workers import serve

def work(request):
    print("noise", flush=True)
    pathlib.Path(__file__).with_name("pid").write_text(str(os.getpid()))
    if request == b"die":
        os._exit(9)
    if request == b"hang":
        time.sleep(600)
    return b"there"

def main():
    serve("me", work)
"""


@pytest.fixture
def share(tmp_path, monkeypatch):
    """Runs two jobs. This process holds the first until a worker has the second."""
    (tmp_path / "some_worker.py").write_text(WORKER)
    monkeypatch.syspath_prepend(tmp_path)

    def run(second, identity="me", patience=30, interrupt=False):
        def work(request):
            deadline, pid = time.monotonic() + patience, tmp_path / "pid"
            while not (pid.exists() and pid.read_text()) and time.monotonic() < deadline:
                time.sleep(0.01)
            if interrupt:
                raise KeyboardInterrupt
            return b"here"

        replies = {}
        count = Jobs([b"first", second], identity, replies.__setitem__).run(work, "some_worker", 1)
        return count, replies

    return run


def test_a_worker_takes_a_share(share):
    assert share(b"second") == (2, {0: b"here", 1: b"there"})


def test_the_job_of_a_dead_worker_is_done_here(share, tmp_path):
    assert share(b"die") == (1, {0: b"here", 1: b"here"})
    assert (tmp_path / "pid").exists()


def test_a_worker_with_other_source_gets_no_job(share):
    assert share(b"second", identity="another", patience=0.5) == (1, {0: b"here", 1: b"here"})


def test_an_embedded_interpreter_is_not_started_again(share, monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    assert share(b"second", patience=0.5)[0] == 1


def test_an_interrupt_ends_a_busy_worker(share, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        share(b"hang", interrupt=True)
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)
