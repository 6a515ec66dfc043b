"""What a server refuses, and that it goes on serving others."""

import contextlib
import os
import select
import shutil
import signal
import socket
import struct
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest

import stepwell
from stepwell import nd, rpc, te, tir
from stepwell.runtime.rpc import handshake
from stepwell.runtime.rpc.limits import MAX_HANDSHAKES, MAX_REQUEST_BYTES
from stepwell.runtime.rpc.link import Remote, authenticate
from stepwell.runtime.rpc.server import risks
from stepwell.runtime.rpc.settings import Settings
from stepwell.runtime.rpc.wire import after, decode, encode, read_exactly
from stepwell.tools import cli
from tests.remote_harness import connect, is_running, serve, wait_until

FOR_EVER = 10**6


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With f.o, which raises the signal a[0], sleeps a[1] seconds, and gives its process's id."""

    def body(ins, outs):
        ib = tir.ir_builder.create()
        a, b = ib.buffer_ptr(ins[0]), ib.buffer_ptr(outs[0])
        b[0] = tir.call_extern("int32", "raise", a[0])
        b[1] = tir.call_extern("int32", "sleep", a[1])
        b[2] = tir.call_extern("int32", "getpgrp")  # a session leads its own group
        return ib.get()

    a = te.placeholder((2,), "int32")
    b = te.extern((3,), [a], body, dtype="int32")
    folder = tmp_path_factory.mktemp("guards")
    stepwell.build(te.create_schedule(b.op), [a, b]).save(folder / "f.o")
    return folder


@pytest.fixture(scope="module")
def shared_server(folder):
    limits = ["--max-sessions", "2", "--max-file-bytes", "64K", "--max-array-bytes", "1M"]
    with serve(folder, *limits) as server, connect(server) as bystander:
        yield server, nd.array([1, 2, 3], bystander.cpu())


@pytest.fixture
def server(shared_server, folder):
    """Afterwards, a session that was open all along still works, and no other is left."""
    server, array = shared_server
    yield server
    assert array.numpy().tolist() == [1, 2, 3]
    wait_until(lambda: len(os.listdir(folder / "tmp")) == 1)
    assert "Traceback" not in (log := (folder / "log").read_text()) and server.key not in log


class Kernel:
    def __init__(self, session, folder):
        session.upload(folder / "f.o")
        self.function = session.load_module("f.o")
        self.arrays = [nd.empty((size,), "int32", session.cpu()) for size in (2, 3)]
        self.pid = self.run()

    def run(self, signal=0, sleep=0):
        self.function(self.arrays[0].copyfrom([signal, sleep]), self.arrays[1])
        return int(self.arrays[1].numpy()[2])

    def start_for_ever(self):
        """Returns the session's channel, without waiting for a reply."""
        self.arrays[0].copyfrom([0, FOR_EVER])
        handles, channel = [[a._handle] for a in self.arrays], self.function._link._channel
        request = {"op": "call", "function": self.function._handle, "args": handles}
        channel.send(encode(request), after(30))
        return channel


def reply_on(channel):
    return decode(channel.receive(after(30))).fields


@contextlib.contextmanager
def raw_session(server):
    channel = authenticate(Remote(server.host, server.port, server.key))
    with channel.socket:
        channel.send(encode({}), after(30))
        assert "result" in reply_on(channel)
        yield channel


def is_closed(sock):
    sock.settimeout(30)
    with contextlib.suppress(ConnectionError):
        while sock.recv(4096):
            pass
    return True


@contextlib.contextmanager
def fake_server(behave):
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def attend():
            with listener.accept()[0] as sock:
                behave(sock)
                is_closed(sock)

        (thread := threading.Thread(target=attend, daemon=True)).start()
        yield listener.getsockname()
        thread.join()


def test_a_wrong_key_or_version(server, monkeypatch):
    with pytest.raises(rpc.RPCError, match=r"cannot connect to 127.*the key is wrong"):
        connect(server, key=server.key[:-1])
    monkeypatch.setattr(handshake, "VERSION", 2)
    with pytest.raises(rpc.RPCError, match=r"speaks version 2 .* the server version 1"):
        connect(server)


def test_a_client_refuses_a_server_without_the_key_and_does_not_send_it():
    heard = bytearray()

    def echo_the_proof(sock):
        sock.sendall(greeting := read_exactly(sock, handshake._GREETING.size, after(30)))
        sock.sendall(proof := read_exactly(sock, 32, after(30)))
        heard.extend(greeting + proof)

    for behave, message in [
        (echo_the_proof, "could not prove that it has the key"),
        (lambda sock: sock.sendall(b"SSH-2.0-other\r\n"), "does not speak Stepwell's protocol"),
    ]:
        with fake_server(behave) as address, pytest.raises(rpc.RPCError, match=message):
            rpc.connect(*address, key="the secret")
    assert heard and b"the secret" not in heard


def test_names_and_sizes(server, folder):
    with connect(server) as remote:
        for name in ("..", "../f.o", "a/../../f.o", str(folder / "g.o"), ".", "", "\0", "x" * 256):
            for use in (remote.download, remote.remove, remote.load_module):
                with pytest.raises(stepwell.StepwellError, match="a plain name"):
                    use(name)
            with pytest.raises(stepwell.StepwellError, match="a plain name"):
                remote.upload(b"x", name)
        assert not [path for path in (folder / "tmp").rglob("*") if path.is_file()]

        remote.upload(bytes(40_000), "a")
        remote.upload(bytes(50_000), "a")
        with pytest.raises(rpc.RPCError, match="over the server's limit of 65,536"):
            remote.upload(bytes(20_000), "b")
        remote.remove("a")
        remote.upload(bytes(20_000), "b")

        held = nd.empty((600_000,), "int8", remote.cpu())
        for size in (600_000, 2**50):
            with pytest.raises(rpc.RPCError, match="over the server's limit of 1,048,576"):
                nd.empty((size,), "int8", remote.cpu())
        del held
        nd.empty((600_000,), "int8", remote.cpu())

        with pytest.raises(rpc.RPCError, match=r"busy, with its limit of 2 session"):
            connect(server)


def test_malformed_requests_leave_the_session_usable(server):
    timing = {"number": 1, "repeat": 1, "min_repeat_ms": 0}
    with raw_session(server) as channel:
        channel.send(
            encode({"op": "empty", "shape": [2], "dtype": "int8", "device": "cpu"}), after(9)
        )
        array = reply_on(channel)["result"]
        for body in [
            b"",
            b"\xff" * 9,
            struct.pack("<I", 3) + b"[1]",
            struct.pack("<I", 9) + b"{}",
            struct.pack("<I", 10**5) + b"[" * 10**5,
            encode({}),
            encode({"op": "perform"}),
            encode({"op": ["facts"]}),
            encode({"op": "facts", "more": 1}),
            encode({"op": "facts", "free": [[]]}),
            encode({"op": "upload", "name": "a", "size": -1}),
            encode({"op": "upload", "name": "a", "size": 1}, b"xy"),
            encode({"op": "upload_more"}, b"x"),
            encode({"op": "empty", "shape": [-1], "dtype": "int8", "device": "cpu"}),
            encode({"op": "write", "array": array, "offset": 1}, b"xy"),
            encode({"op": "read", "array": array + 1, "offset": 0}),
            encode({"op": "time_run", "instance": array, **timing}),
        ]:
            channel.send(body, after(30))
            assert reply_on(channel)["message"].startswith("malformed"), body[:80]
        channel.send(encode({"op": "empty", "shape": [], "dtype": "O", "device": "cpu"}), after(9))
        assert reply_on(channel)["error"] == "InputError"
        channel.send(encode({"op": "read", "array": array, "offset": 0}), after(30))
        assert decode(channel.receive(after(30))).payload == bytes(2)


@pytest.mark.parametrize("fault", ["oversized", "changed", "replayed"])
def test_a_bad_frame_ends_its_session(server, fault):
    with raw_session(server) as channel:
        frame, message = channel.frame(encode({"op": "facts"})), "failed authentication"
        if fault == "oversized":
            frame, message = struct.pack("<I", MAX_REQUEST_BYTES + 1), "over the limit of 4,194,304"
        elif fault == "changed":
            frame = frame.replace(b"facts", b"Facts")
        else:
            channel.socket.sendall(frame)
            assert "result" in reply_on(channel)
        channel.socket.sendall(frame)
        reply = reply_on(channel)
        assert message in reply["message"] and reply["final"] and is_closed(channel.socket)


def test_strangers_keep_nobody_out(server):
    with contextlib.ExitStack() as stack:
        strangers = [
            stack.enter_context(socket.create_connection((server.host, server.port)))
            for _ in range(MAX_HANDSHAKES + 8)
        ]
        strangers[-1].sendall(b"GET / HTTP/1.1\r\n\r\n")
        strangers[-2].sendall(handshake.MAGIC)
        with connect(server) as remote:
            assert remote.facts().cores
        assert is_closed(strangers[0]) and is_closed(strangers[-1])


@pytest.mark.parametrize("during", ["a message", "a run"])
def test_a_client_that_vanishes(server, folder, during):
    kernel = Kernel(connect(server), folder)
    if during == "a run":
        channel = kernel.start_for_ever()
    else:
        channel = kernel.function._link._channel
        channel.socket.sendall(channel.frame(encode({"op": "facts"}))[:9])
    channel.socket.close()
    wait_until(lambda: not is_running(kernel.pid))
    logged = "left during a call" if during == "a run" else "left in the midst of a message"
    wait_until(lambda: logged in (folder / "log").read_text())


def test_a_kernel_that_crashes_or_never_ends(server, folder):
    kernel = Kernel(remote := connect(server), folder)
    with pytest.raises(rpc.SessionCrashError, match=r"killed by SIGSEGV \(Segmentation fault"):
        kernel.run(signal=signal.SIGSEGV)
    with pytest.raises(rpc.RPCError, match=r"is over \(.*SIGSEGV.*connect again"):
        remote.facts()

    kernel = Kernel(connect(server, call_timeout=3), folder)
    with pytest.raises(rpc.SessionTimeoutError, match="ran past its limit of 3 s"):
        kernel.run(sleep=FOR_EVER)
    assert not is_running(kernel.pid)


def test_a_session_has_its_time_limit_and_is_not_for_a_forked_child(server):
    with connect(server) as remote:
        if (child := os.fork()) == 0:
            try:
                remote.facts()
            except rpc.RPCError as error:
                remote.close()
                os._exit("forked" not in str(error))
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0 and remote.facts().cores
    remote = connect(server, session_timeout=0.2)
    with pytest.raises(rpc.SessionTimeoutError, match=r"session_timeout of 0\.2 s"):
        wait_until(lambda: not remote.facts())


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_sessions_end_with_their_server(folder, tmp_path, how):
    with serve(tmp_path, key="from the environment") as server:
        kernel = Kernel(connect(server), folder)
        with contextlib.suppress(FileNotFoundError):
            assert server.key.encode() not in Path(f"/proc/{kernel.pid}/environ").read_bytes()
        channel = kernel.start_for_ever()
        server.process.send_signal(how)
        assert server.process.wait() == (0 if how == signal.SIGTERM else -how)
        wait_until(lambda: not os.listdir(tmp_path / "tmp"))
        assert is_closed(channel.socket)


@pytest.mark.skipif(not shutil.which("openssl"), reason="a certificate needs openssl")
def test_tls_and_slow_clients(server, tmp_path):
    for name in ("ours", "other"):
        command = [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ed25519",
            "-nodes",
            "-subj",
            "/CN=test",
            "-days",
            "1",
        ]
        command += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", f"{name}.key"]
        subprocess.run([*command, "-out", name], cwd=tmp_path, check=True, capture_output=True)
    ours = tmp_path / "ours"
    with rpc.Server(
        tls_certificate=ours,
        tls_private_key=tmp_path / "ours.key",
        handshake_timeout=2,
        idle_timeout=2,
    ) as secure:
        with socket.create_connection((secure.host, secure.port)) as silent:
            for target, options, message in [
                (secure, {}, "the server demands TLS"),
                (secure, {"tls_certificate": tmp_path / "other"}, "certificate is not trusted"),
                (secure, {"tls_certificate": ours, "key": "wrong"}, "the key is wrong"),
                (server, {"tls_certificate": ours}, "started with --tls-certificate"),
            ]:
                with pytest.raises(rpc.RPCError, match=message):
                    connect(target, **options)
            remote, values = connect(secure, tls_certificate=ours), np.arange(10**6)
            np.testing.assert_array_equal(nd.array(values, remote.cpu()).numpy(), values)
            assert is_closed(silent)
        assert select.select([remote._link._channel.socket], [], [], 30)[0]
        with pytest.raises(rpc.SessionTimeoutError, match="idle for 2 s"):
            remote.facts()


def test_a_server_that_cannot_start_says_why(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("empty").write_text("\n")
    for flags, message in [
        (f"--port {server.port}", "cannot listen on 127.0.0.1"),
        ("--port 65536", "a port is a whole number"),
        ("--key-file empty", "the key file 'empty' is empty"),
        ("--tls-certificate empty", "cannot use the certificate 'empty'"),
        ("--tls-private-key empty", "needs its certificate"),
        ("--vta-runtime empty", "cannot load the VTA runtime 'empty'"),
        ("--call-timeout nan", "call_timeout must be a positive number"),
        ("--max-file-bytes 2T", "must be a size"),
    ]:
        assert cli.main(["serve", "--port", "0", *flags.split()]) == 1
        assert message in capsys.readouterr().err
    with pytest.raises(rpc.RPCError, match="cannot listen"):
        rpc.Server(port=server.port)
    with pytest.raises(stepwell.StepwellError, match="did you mean 'max_sessions'"):
        rpc.Server(max_session=1)


def test_a_server_beyond_loopback_warns_of_what_it_lacks():
    """Nothing here opens a socket."""
    weak, strong = Settings("short"), Settings("long" * 4, tls_certificate="c.pem")
    assert not risks(weak, "127.0.0.1") and not risks(weak, "::1") and not risks(strong, "0.0.0.0")
    plain, short = risks(weak, "0.0.0.0")
    assert "without TLS" in plain and "under 16 characters" in short
