"""A session with each of a deployment's nodes."""

import copy
import json
import resource
import shlex
import threading
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Self, TypeVar

from orchestrator.findings import Finding, Refusal
from orchestrator.node.system.operations import Call
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.remote import code, secrets
from orchestrator.remote.session import SUDO_PROMPT, Session
from orchestrator.remote.ssh import SshRoute
from orchestrator.resolve.deployment import Deployment
from orchestrator.spec.deployment import Address, HostSpec
from orchestrator.spec.digest import digest
from orchestrator.spec.findings import NodeFinding
from orchestrator.spec.protocol import PYTHON_COMMAND
from orchestrator.spec.record import Drain

HEARTBEAT_SECONDS = 2
LOGIN_ATTEMPTS = 4
# How an sshd that is past its MaxStartups turns a connection away.
_TURNED_AWAY = ("exchange_identification", "Exceeded MaxStartups")
# The prompt ends a line, for the session to read. printf makes the break, since tcsh cannot quote one.
_ASKING_SUDO = ["sh", "-c", f'exec sudo -H -S -p "$(printf "{SUDO_PROMPT}\\n ")" "$@"', "sh"]
Result = TypeVar("Result")
Calls = Call[Result] | Mapping[str, Call[Result]]


def finding(host: str, found: NodeFinding) -> Finding:
    return Finding(**found, node=host)


class Cluster:
    def __init__(
        self,
        loaded: LoadedProfile,
        deployment: Deployment,
        for_playbooks: bool = False,
        excluded: Iterable[str] = (),
        pool: str | None = None,
    ) -> None:
        self.loaded = loaded
        self.deployment = deployment
        self.route = SshRoute(loaded)
        # The hosts that the profile lists, whichever release is in use.
        self.listed = set(deployment.hosts)
        self.strangers: set[str] = set()
        self.addresses: dict[str, Address] = {}
        self.unreachable: dict[str, Finding] = {}
        # The hosts that are passed over: those of --exclude, and those that are drained.
        self.excluded = set(excluded)
        self.drained: dict[str, Drain] = {}
        # With --pool: its name, and the release from which `deployment` has the other pools.
        self.pool = pool
        self.built_on: str | None = None
        # The ssh options with which Ansible joins each session, and needs no login of its own.
        self.joining: dict[str, list[str]] = {}
        self._for_playbooks = for_playbooks
        self._sessions: dict[str, Session] = {}
        # The release that each session was last given.
        self._sent: dict[str, Deployment] = {}
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        with suppress(ValueError, OSError):  # two pipes for each node
            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 10_000)), hard))
        threading.Thread(target=self._keep_alive, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        for session in self._sessions.values():
            session.hang_up()
        deadline = time.monotonic() + 2
        for session in self._sessions.values():
            session.finish(deadline - time.monotonic())

    @property
    def hosts(self) -> list[str]:
        return sorted(self._sessions)

    def secret(self, name: str) -> str | None:
        """One of the deployment's secrets, if it is set on this machine."""
        spec = self.deployment.spec["secrets"].get(name)
        return secrets.of(self.loaded, spec) if spec else None

    def connect(self, addresses: Mapping[str, Address]) -> None:
        """Log in to hosts. Those that fail land in `unreachable`."""
        self.addresses |= addresses
        _ = self.route.folder, self.route.options, self.route.env  # made once, before threads ask
        pool = ThreadPoolExecutor(self.route.settings.concurrency)
        # The code is packed while the first logins are under way.
        order = pool.submit(lambda: json.dumps({"name": self.deployment.name, **code.for_session()}).encode())
        document = json.dumps(self.deployment.spec)

        def log_in(host: str) -> None:
            try:
                session = self._log_in(host)
            except Refusal as refusal:
                self.unreachable[host] = refusal.findings[0]
                return
            files = json.dumps(self._files(host, document)).encode()
            session.write(order.result()[:-1] + b', "files": ' + files + b"}")
            self._sessions[host] = session
            self._sent[host] = self.deployment

        try:
            list(pool.map(log_in, sorted(addresses.keys() - self.excluded)))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def for_release(self, deployment: Deployment, built_on: str | None = None) -> Self:
        """The same sessions, for operations that concern another release."""
        other = copy.copy(self)
        other.deployment, other.built_on = deployment, built_on
        return other

    def reword_unreachable(self, host: str, message: str, fix: str) -> None:
        self.unreachable[host] = self.unreachable[host]._replace(message=message, fix=fix)

    def leave_alone(self, host: str) -> None:
        """Drop a remembered host on which another deployment of this name has turned out to run."""
        self.strangers.add(host)
        del self.addresses[host]
        self._hang_up(host)

    def pass_over(self, host: str) -> None:
        """Go on as if a host had been excluded from the start."""
        self.excluded.add(host)
        self.unreachable.pop(host, None)
        self._hang_up(host)

    def gather(
        self, calls: Calls[Result], hosts: Iterable[str] | None = None, timeout_seconds: float = 60
    ) -> tuple[dict[str, Result], list[Finding]]:
        """Make one call on all of `hosts`, or each host's own call, at once. A failure becomes a finding."""
        if isinstance(calls, Call):
            calls = dict.fromkeys(self.hosts if hosts is None else hosts, calls)
        self._send_release(calls)
        replies = {host: self._sessions[host].ask(call.op, call.args) for host, call in calls.items()}
        wait(replies.values(), timeout_seconds)
        results, findings = {}, []
        for host, reply in replies.items():
            if not reply.done():
                fix = "Look at its load and disks. To go on without it, add --exclude HOST."
                findings.append(Finding("unreachable", f"no reply in {timeout_seconds:g} s", fix, node=host))
            elif "fault" in reply.result():
                findings.append(finding(host, reply.result()["fault"]))
            else:
                results[host] = reply.result()["result"]
        return results, findings

    def call(
        self, calls: Calls[Result], hosts: Iterable[str] | None = None, timeout_seconds: float = 60
    ) -> dict[str, Result]:
        """As `gather`, and a failure on any host is a refusal."""
        results, findings = self.gather(calls, hosts, timeout_seconds)
        if findings:
            raise Refusal(*findings)
        return results

    def one(self, host: str, call: Call[Result], timeout_seconds: float = 60) -> Result:
        return self.call(call, [host], timeout_seconds)[host]

    def _hang_up(self, host: str) -> None:
        if session := self._sessions.pop(host, None):
            session.hang_up()
            session.finish(2)

    def _send_release(self, hosts: Iterable[str]) -> None:
        """Give this release to those of these hosts' sessions that last had another."""
        behind = [host for host in hosts if self._sent[host] is not self.deployment]
        document = json.dumps(self.deployment.spec) if behind else ""
        for host in behind:
            self._sessions[host].write(json.dumps({"files": self._files(host, document)}).encode())
            self._sent[host] = self.deployment

    def _files(self, host: str, document: str) -> dict[str, str]:
        leaving = HostSpec(host=host, fabric_address=None, fabric_interface=None, servers=[])
        return {
            "deployment.json": document,
            "host.json": json.dumps(self.deployment.hosts.get(host, leaving)),
        }

    def _log_in(self, host: str, attempt: int = 1) -> Session:
        route, address = self.route, self.addresses[host]
        command = PYTHON_COMMAND
        if route.settings.become:
            command = [*(_ASKING_SUDO if route.become_password else ["sudo", "-H", "-n"]), *command]
        if not address["local"]:
            command = [*route.argv(address, *self._multiplexing(host)), shlex.join(command)]
        session = Session(host, command, route.env, route.become_password)
        try:
            session.log_in(2 * route.settings.connect_timeout_seconds + 5)
        except Refusal as refusal:
            failure = refusal.findings[0]
            said = failure.detail or ""
            is_busy = failure.code == "unreachable" and any(words in said for words in _TURNED_AWAY)
            if (
                attempt == LOGIN_ATTEMPTS
                or not is_busy
                or "open failed" in said
                or self._closed.wait(attempt / 2)
            ):
                raise
            return self._log_in(host, attempt + 1)
        return session

    def _multiplexing(self, host: str) -> list[str]:
        """The ssh options that share a connection, unless the user's own configuration does so already."""
        if not self._for_playbooks:
            return []
        resolved = self.route.resolved(self.addresses[host])
        if resolved.get("controlmaster") == "auto" and "controlpath" in resolved:
            self.joining[host] = []
            return []
        path = ["-o", f"ControlPath={self.route.folder}/{digest(host)}"]
        self.joining[host] = [*path, "-o", "ControlMaster=no"]
        return [*path, "-o", "ControlMaster=yes", "-o", "ControlPersist=no"]

    def _keep_alive(self) -> None:
        while not self._closed.wait(HEARTBEAT_SECONDS):
            for session in list(self._sessions.values()):
                session.beat()
