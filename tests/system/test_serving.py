"""Roles on addresses of their own, and the keys that let them in. All addresses are loopback."""

import random
import select
import shutil
import socket
import socketserver
import stat
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import psutil
import pytest
import zmq
from namespaces import unshared
from peers import TINY, assert_same_play, external, flawed, kept_sessions, leaving_nothing, run_tiny
from support import TUTELAGE, alive, tutelage, wait_until

from tutelage.orchestrator import BadInput, Fault
from tutelage.orchestrator.replay.reading import find_records
from tutelage.protocol.messages import VERSION, Error, Hello, encode
from tutelage.protocol.transport import tcp
from tutelage.protocol.transport.connection import Connection
from tutelage.protocol.transport.tcp import load_keys, make_keys

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs many loopback addresses")
HELLO = Hello(0, VERSION, "teacher")


class Forwarder(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, front, back, turned_away):
        super().__init__(front, None)
        self.back, self.turned_away = back, turned_away

    def finish_request(self, caller, _):
        with socket.socket() as callee, suppress(OSError):
            if callee.connect_ex(self.back):
                self.turned_away[self.back[1]] += 1
                return
            other = {caller: callee, callee: caller}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(2**16):
                other[ready].sendall(data)


class Hosts:
    """Three addresses that no other test has, and on each the key of one role alone."""

    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        net = "127.{}.{}".format(*random.SystemRandom().choices(range(1, 255), k=2))
        self.of = {
            role: f"{net}.{n}" for n, role in enumerate(("environment", "student", "teacher"), 1)
        }
        self.address = tcp.Address.parse(self.of["environment"])
        for path in make_keys(folder / "keys", ["orchestrator", "student", "teacher", "teacher-2"]):
            (folder / path.stem).mkdir()
            shutil.copy(path, folder / path.stem)

    def serve(self, role, *rest):
        command = [*TUTELAGE, "serve", role, "--keys", ".", "--environment", self.of["environment"]]
        command += [] if role == "environment" else ["--source", self.of[role.removesuffix("-2")]]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = psutil.Popen([*command, *rest], cwd=self.folder / role, **pipes)
        self.stack.enter_context(process)
        self.stack.callback(lambda: alive(process) and process.kill())
        assert process.stdout.readline(), process.stderr.read()
        return process

    def run(self, keys, address=None):
        address = address or self.of["environment"]
        served = {"environment": address, "keys": self.folder / "orchestrator"}
        return run_tiny(self.folder / "served", keys, **served)

    def caller(self, role, keys):
        connection = self.stack.enter_context(closing(Connection("environment", 20)))
        tcp.call(connection, self.address, role, keys)
        return connection

    def forward(self):
        """Another address, which leads to the environment's as `ssh -L` would."""
        front = tcp.Address(self.address.host, 7480)
        self.turned_away = dict.fromkeys(range(7470, 7473), 0)
        for port in self.turned_away:
            server = Forwarder((front.host, port + 10), (front.host, port), self.turned_away)
            self.stack.enter_context(server)
            threading.Thread(target=server.serve_forever, args=[0.05]).start()
            self.stack.callback(server.shutdown)
        return front

    def keys(self, role):
        return load_keys(self.folder / role, role, [])


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    with leaving_nothing(monkeypatch, tmp_path), ExitStack() as stack:
        yield Hosts(tmp_path, stack)


def test_three_addresses_give_the_results_of_a_local_run(hosts, tmp_path):
    program = flawed("teacher", "none", from_session=0)
    keys = {"teacher": [{"kind": "mistake-correcting", "threshold": 0}, external(program)]}
    teacher = hosts.serve("teacher", "--", *program)
    environment = hosts.serve("environment", "--record", "record")
    student = hosts.serve("student")

    def callers():
        return {c.raddr.ip for c in environment.net_connections() if c.raddr}

    wait_until(lambda: callers() == {hosts.of["student"], hosts.of["teacher"]})
    assert {c.laddr.ip for c in environment.net_connections()} == {hosts.of["environment"]}
    assert_same_play(hosts.run(keys), run_tiny(tmp_path / "local", keys))
    assert [role.wait(20) for role in (teacher, environment, student)] == [0, 0, 0]
    assert find_records(tmp_path / "environment/record")


def test_what_a_served_program_logs_reaches_the_run(hosts):
    code = "from tutelage.agents.own import *; run_teacher(lambda q: q.session.log(step=q.step))"
    program = [sys.executable, "-c", code]
    for role in (("teacher", "--", *program), ("environment",), ("student",)):
        hosts.serve(*role)
    measures = hosts.run({"teacher": external(program)}).measures
    assert measures["value"].to_list() == measures["step"].to_list()
    assert measures["value"].max() > 0


def test_the_orchestrator_may_come_first_and_the_environment_last(hosts, tmp_path):
    program = flawed("student", "none")
    vote = {"kind": "vote", "members": [{"kind": "early"}, {"kind": "early", "noise": 0.5}]}
    keys = {"student": external(program), "teacher": [vote, {"kind": "early"}]}
    with ThreadPoolExecutor() as threads:
        results = threads.submit(hosts.run, keys)
        roles = [
            hosts.serve("student", "--", *program),
            *map(hosts.serve, ("teacher-2", "teacher")),
        ]
        roles.append(hosts.serve("environment", "--teachers", "2"))
        assert_same_play(results.result(), run_tiny(tmp_path / "local", keys))
    assert [role.wait(20) for role in roles] == [0, 0, 0, 0]


@pytest.mark.parametrize("victim", ["environment", "teacher"])
def test_a_served_role_that_dies_ends_the_run_everywhere(hosts, tmp_path, victim):
    roles = {role: hosts.serve(role) for role in hosts.of}
    with ThreadPoolExecutor() as threads:
        # The budget is soon spent, so the teacher dies while nobody is asking it anything.
        long = {"task": "mountain-car", "episodes": 50_000, "sessions": 1}
        results = threads.submit(hosts.run, long)
        start = roles["student"].num_ctx_switches().voluntary
        wait_until(lambda: roles["student"].num_ctx_switches().voluntary > start + 5000, 280)
        roles.pop(victim).kill()
        with pytest.raises(Fault, match=f"^the {victim} hung up"):
            results.result(5)
    assert [role.wait(5) for role in roles.values()] == [1, 1]


@pytest.mark.parametrize(
    ("served", "named", "kept"),
    [
        (["--", *flawed("teacher", "dies", 2)], "(?s)status 3.*last words of dies", [0, 1]),
        ([], "serve it with its program", []),
    ],
    ids=["dies", "missing"],
)
def test_the_orchestrator_hears_what_became_of_a_served_program(
    hosts, tmp_path, served, named, kept
):
    roles = [hosts.serve("teacher", *served), *map(hosts.serve, ("student", "environment"))]
    with pytest.raises(Fault, match=named):
        hosts.run({"teacher": external(["never", "run"])})
    assert kept_sessions(tmp_path / "served/out", TINY["sessions"]) == kept
    assert [role.wait(10) for role in roles] == [1, 1, 1]
    assert roles[1].stderr.read() == "tutelage: the environment gave up: the run failed elsewhere\n"


def test_only_a_roles_own_key_is_let_in_and_only_once(hosts, tmp_path):
    make_keys(tmp_path / "foreign", ["teacher"])
    foreign, own = load_keys(tmp_path / "foreign", "teacher", []), hosts.keys("teacher")
    stranger = type(own)(1, foreign.secret, foreign.public, own.peers)
    connections = [
        hosts.stack.enter_context(closing(Connection(role, 20))) for role in ("teacher", "student")
    ]

    with tcp.listening(connections, hosts.address, hosts.keys("environment")):
        with zmq.Context() as context, context.socket(zmq.DEALER) as keyless:
            keyless.linger = 0
            with keyless.get_monitor_socket(zmq.EVENT_DISCONNECTED) as events:
                keyless.connect(f"tcp://{hosts.address.of('teacher')}")
                keyless.send(encode(HELLO))
                assert events.poll(20_000)
                keyless.disable_monitor()
        for keys in (hosts.keys("student"), hosts.keys("orchestrator"), stranger, foreign):
            with pytest.raises(Fault, match="refused this key"):
                hosts.caller("teacher", keys).send(HELLO)
        assert not connections[0].met()
        assert not connections[0].socket.poll(0)

        hosts.caller("teacher", own).send(HELLO)
        assert connections[0].expect(Hello) == HELLO
        with pytest.raises(Fault, match="refused this key"):
            hosts.caller("teacher", own).send(HELLO)
        connections[0].check_idle()

    # With the gate gone and the socket still bound, even the right key must stay out.
    with pytest.raises(Fault, match=r"refused this key|never connected"):
        hosts.caller("student", hosts.keys("student")).send(HELLO)
    assert not connections[1].met()


def test_callers_wait_behind_a_forwarder_until_the_environment_listens(hosts, tmp_path):
    front = hosts.forward().of("orchestrator")
    roles = [hosts.serve(role, "--environment", front) for role in ("student", "teacher")]
    with ThreadPoolExecutor() as threads:
        results = threads.submit(hosts.run, {}, front)
        wait_until(lambda: results.done() or min(hosts.turned_away.values()) > 20)
        roles.append(hosts.serve("environment"))
        assert_same_play(results.result(), run_tiny(tmp_path / "local"))
    assert [role.wait(20) for role in roles] == [0, 0, 0]


def test_a_forwarder_hides_neither_a_refused_key_nor_an_absent_environment(hosts, tmp_path):
    make_keys(tmp_path / "foreign", ["teacher"])
    behind, hosts.address = hosts.address, hosts.forward()
    foreign = hosts.caller("teacher", load_keys(tmp_path / "foreign", "teacher", []))
    foreign.allow(1.5)
    with pytest.raises(Fault, match="never connected"):
        foreign.send(HELLO)
    foreign.allow(20)
    teacher = hosts.stack.enter_context(closing(Connection("teacher", 20)))
    with tcp.listening([teacher], behind, hosts.keys("environment")):
        for caller in (foreign, hosts.caller("teacher", hosts.keys("student"))):
            with pytest.raises(Fault, match="refused this key"):
                caller.send(HELLO)


_ECHO = """
import sys
from pathlib import Path
from tutelage.protocol.transport import connection, tcp

keys = tcp.load_keys(Path("teacher"), "teacher", [])
peer = connection.Connection("environment", 60)
tcp.call(peer, tcp.Address.parse(sys.argv[1]), "teacher", keys)
peer.send(peer.receive())
peer.receive()
"""


def test_a_paused_peer_keeps_its_deadline_with_a_large_message_waiting(hosts):
    teacher = hosts.stack.enter_context(closing(Connection("teacher", 60)))
    with tcp.listening([teacher], hosts.address, hosts.keys("environment")):
        command = [sys.executable, "-c", _ECHO, hosts.address.host]
        peer = hosts.stack.enter_context(psutil.Popen(command, cwd=hosts.folder))
        hosts.stack.callback(peer.kill)
        assert teacher.met(60)
    peer.suspend()
    wait_until(lambda: peer.status() == psutil.STATUS_STOPPED)
    teacher.send(large := Error(0, "x" * 8_000_000))
    for _ in range(120):  # long enough for the kernel's probes to be over 4 s apart
        time.sleep(0.1)
        teacher.check_idle()
    peer.resume()
    assert teacher.receive() == large


_LOSING_THE_NETWORK = """
import subprocess
from pathlib import Path
from tutelage.protocol.errors import Fault
from tutelage.protocol.messages import Error
from tutelage.protocol.transport import connection, tcp

roles, address = ["student", "teacher"], tcp.Address.parse("127.0.0.1")
servers, callers = ([connection.Connection(role, 30) for role in roles] for _ in range(2))
with tcp.listening(servers, address, tcp.load_keys(Path("keys"), "environment", [])):
    for role, caller in zip(roles, callers):
        tcp.call(caller, address, role, tcp.load_keys(Path("keys"), role, []))
    assert all(end.met(30) for end in servers + callers)
subprocess.run("ip link set lo down".split(), check=True)
servers[0].send(Error(0, "small"))
callers[1].send(Error(0, "large" * 100_000))
for end in servers + callers:
    try:
        end.receive()
    except Fault as fault:
        print(fault)
"""


def test_a_lost_host_is_noticed_before_the_deadline_with_or_without_data_on_the_way(hosts):
    command = [*unshared("--net", "ip link set lo up"), sys.executable, "-c", _LOSING_THE_NETWORK]
    ended = subprocess.run(command, cwd=hosts.folder, capture_output=True, text=True, timeout=200)
    assert ended.stdout.count("became unreachable") == 4, ended


def test_keys_are_made_for_their_owner_only_and_never_overwritten(tmp_path):
    assert tutelage("keys", "keys", "--teachers", "2", cwd=tmp_path).returncode == 0
    files = {path.stem: path for path in (tmp_path / "keys").iterdir()}
    assert files.keys() == {"environment", "orchestrator", "student", "teacher", "teacher-2"}
    assert stat.S_IMODE((tmp_path / "keys").stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in files.values()} == {0o600}
    secret = load_keys(tmp_path / "keys", "student", []).secret
    assert [role for role, path in files.items() if secret in path.read_text()] == ["student"]
    with pytest.raises(BadInput, match="already holds keys"):
        make_keys(tmp_path / "keys", ["student"])

    files["student"].chmod(0o644)
    files["teacher"].write_text("{}")
    for role, named in {
        "student": "chmod 600",
        "teacher": "not a key file",
        "x": "cannot read",
    }.items():
        with pytest.raises(BadInput, match=named):
            load_keys(tmp_path / "keys", role, [])


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"environment": "127.0.0.1"}, "go together"),
        ({"environment": "127.0.0.1:port", "keys": "."}, "is not an address"),
        ({"environment": "127.0.0.1", "keys": "nowhere"}, "orchestrator.key"),
        ({"environment": "127.0.0.1", "keys": ".", "record": "r"}, "--record to `tutelage serve`"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(options, named, tmp_path):
    with pytest.raises(BadInput, match=named):
        run_tiny(tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_by_default_the_environment_listens_on_this_machine_alone(hosts):
    command = [*TUTELAGE, "serve", "environment", "--keys", "environment", "--wait", "3"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen(command, cwd=hosts.folder, **pipes) as process:
        process.stdout.readline()
        listening = {tuple(c.laddr) for c in process.net_connections()}
        assert "the orchestrator never connected" in process.communicate(timeout=30)[1]
    assert listening == {("127.0.0.1", port) for port in (7470, 7471, 7472)}
