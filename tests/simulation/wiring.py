"""Where the simulation is joined to the product. Everything that is not replaced here is the real code."""

import contextlib
import gc
import io
import json
import os
import sys
import tempfile
import time
from concurrent.futures import Future
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import yaml

import orchestrator
from orchestrator.cli.options import Source
from orchestrator.findings import Finding, Refusal
from orchestrator.monitor import preflight
from orchestrator.node.gateway import client
from orchestrator.node.gateway import ops as gateway
from orchestrator.node.ops import readings
from orchestrator.node.preflight import ops as preflight_ops
from orchestrator.node.runtimes import needs, systemd
from orchestrator.node.runtimes.container import boot, containers, docker_socket, images
from orchestrator.node.servers import health, lifecycle, logs, observe
from orchestrator.node.staging import claims, damage, store
from orchestrator.node.staging import ops as staging
from orchestrator.node.state import identity, lock, record
from orchestrator.node.system import context, network, web
from orchestrator.node.system import files as node_files
from orchestrator.profile import git
from orchestrator.profile.load import load_profile
from orchestrator.remote import cluster, playbooks, ssh
from orchestrator.render.bundle import host_files, sent
from orchestrator.resolve.build import resolve
from orchestrator.resources import data_folder
from orchestrator.spec import layout
from orchestrator.spec.digest import digest
from orchestrator.spec.findings import Fault
from orchestrator.spec.router import ROUTERS
from tests.simulation import router, speed

# The world of the series that is running.
current = SimpleNamespace(world=None)


@contextlib.contextmanager
def wired():
    with pytest.MonkeyPatch.context() as patch:
        for wire in (_wire_time, _wire_operator, _wire_machine, _wire_servers, _wire_staging, speed.wire):
            wire(patch.setattr)
        thresholds = gc.get_threshold()
        gc.set_threshold(50_000)
        try:
            yield
        finally:
            gc.set_threshold(*thresholds)


class _Stand:
    """A module or an object with some of its attributes replaced."""

    def __init__(self, real, **replaced):
        self.__dict__.update({name: getattr(real, name) for name in dir(real) if name[0] != "_"} | replaced)


class _CurrentClock:
    def __getattr__(self, name):
        return getattr(current.world.clock, name)


def _wire_time(replace):
    for package in ("node", "rollout", "monitor", "remote"):
        prefix = f"orchestrator.{package}."
        for found in walk_packages([f"{orchestrator.__path__[0]}/{package}"], prefix):
            if ".preflight." not in found.name:
                import_module(found.name)
        for name, module in list(sys.modules.items()):
            if name.startswith(prefix) and getattr(module, "time", None) is time:
                replace(module, "time", _CurrentClock())


def _wire_operator(replace):
    """SSH and Ansible become calls in this process, one after another."""

    def leave_alone(self, host):
        self._sessions[host].is_dropped = True
        real_leave_alone(self, host)

    def pass_over(self, host):
        real_pass_over(self, host)
        current.world.command.pass_over(host)

    real_leave_alone, real_pass_over = cluster.Cluster.leave_alone, cluster.Cluster.pass_over
    serial_pool = SimpleNamespace(
        map=map, submit=lambda work: SimpleNamespace(result=work), shutdown=lambda **_: None
    )
    replace(cluster, "ThreadPoolExecutor", lambda _: serial_pool)
    replace(cluster, "wait", lambda *_: None)
    replace(cluster.code, "for_session", lambda: {"code": {f"node/{layout.LAUNCHER}": ""}})
    replace(cluster.Cluster, "__enter__", lambda self: self)
    replace(cluster.Cluster, "_log_in", lambda self, host: current.world.command.log_in(host))
    replace(cluster.Cluster, "leave_alone", leave_alone)
    replace(cluster.Cluster, "pass_over", pass_over)
    replace(git, "checked_out", lambda path: None)
    replace(ssh.SshRoute, "folder", Path("/nonexistent"))
    replace(ssh.SshRoute, "env", {})
    replace(ssh.SshRoute, "resolved", lambda self, address: {"hostname": address["hostname"]})
    replace(playbooks.Playbooks, "start", lambda self: None)
    replace(playbooks.Playbooks, "_run", _run_playbook)
    replace(preflight, "preflight", _preflight)
    replace(readings.disks, "function", lambda node: [])
    replace(preflight_ops.plain_traffic, "function", lambda node, pool: [])
    # The rules on a profile are tested elsewhere, and would take most of the time.
    replace(Source, "load", lambda source: loaded(source.reference, source.nodes)[0])
    replace(Source, "inspected", lambda source, may_defer: (*loaded(source.reference, source.nodes), {}))
    replace(import_module("orchestrator.resolve.build"), "resolve", lambda it: _deployments[id(it)])


_deployments = {}


@lru_cache(256)
def loaded(text, nodes=()):
    """A command's PROFILE argument is the profile's own text."""
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        file.write(text)
        file.flush()
        profile = load_profile(file.name, [], nodes)
    deployment = _deployments[id(profile)] = resolve(profile)
    for _, server in deployment.servers():
        # No server reads them, and they are most of every reply.
        server["files"] = {name: digest(text) for name, text in server["files"].items()}
    return profile, deployment


def _preflight(nodes, _deployment, hosts, *_, **__):
    asked = sorted({host for own in hosts.values() for host in own})
    return preflight.PreflightReport(nodes.gather(preflight_ops.plain_traffic.given(""), asked)[1], [])


@cache
def playbook_step(name):
    """The operation that a real playbook runs when `m3deploy` gives it m3_args."""
    play = yaml.safe_load((data_folder("playbooks") / name).read_text())[-1]
    (task,) = [it["m3deploy"] for it in play["tasks"] if "alone" not in it.get("tags", [])]
    assert task["arguments"].startswith("{{ m3_args")
    return task["operation"]


@lru_cache(1024)
def _files_of(name, host_json):
    files = host_files(name, json.loads(host_json))
    return {path: files[path] for path in sent(files)}


def _run_playbook(self, playbook, args):
    deployment, command, findings = self.cluster.deployment, current.world.command, []
    op, document = playbook_step(playbook), json.dumps(deployment.spec)
    for host, own in args.items():
        files = {"deployment.json": document}
        if host in deployment.hosts:
            files |= _files_of(deployment.name, json.dumps(deployment.hosts[host]))
        reply = command.call(host, op, own, files, token=self.token)
        if reply is None:
            findings.append(Finding("unreachable", "the connection to this node was lost", "", node=host))
        elif "fault" in reply:
            findings.append(cluster.finding(host, reply["fault"]))
    current.world.promises.after_playbook(op)
    if findings:
        raise Refusal(*findings)


class Session:
    """Stands in for remote.session.Session, and for the process at its far end."""

    def __init__(self, command, host):
        self.command, self.host, self.is_open = command, host, True
        # Whether the command let it go as another deployment's.
        self.is_dropped = False
        self.files, self.token, self.descriptors, self.on_exit = {}, None, [], []

    def write(self, line):
        self.files = json.loads(line)["files"]

    def ask(self, op, args):
        reply, answer = Future(), self.command.call(self.host, op, args, self.files, session=self)
        if answer is not None:
            reply.set_result(answer)
        elif not self.is_open:
            lost = Fault("unreachable", "the connection to this node was lost", "Run it again.")
            reply.set_result({"fault": lost.finding})
        return reply

    def hang_up(self, tidily=True):
        self.is_open = False
        for cleanup in self.on_exit if tidily else []:
            cleanup()
        for descriptor in self.descriptors:
            os.close(descriptor)
        self.on_exit, self.descriptors = [], []

    def finish(self, timeout_seconds):
        pass


def _wire_machine(replace):
    def open_lock(path):
        descriptor = real_open(path)
        if path.name == "lock":
            current.world.command.sessions[current.world.here.name].descriptors.append(descriptor)
        return descriptor

    real_open = lock._open
    replace(lock, "_open", open_lock)
    replace(context, "state_root", lambda: current.world.here.root)
    replace(
        record,
        "deployment_folders",
        lambda node: sorted((node.root / "deployments").iterdir()) if node.root.exists() else [],
    )
    replace(identity, "machine", lambda: current.world.here.name)
    replace(node_files, "os", _Stand(os, fsync=lambda _: current.world.here.before_write()))
    for module in (containers, network):
        replace(module, "run", lambda argv, *_, **__: current.world.here.run(argv))
    for module in (lifecycle, health):
        replace(module, "at_once", lambda action, names: list(map(action, names)))
    replace(docker_socket, "inspect", lambda *_: [])
    replace(systemd, "existing", lambda node: [])
    replace(boot, "installed", lambda *_: [])
    for module, name in ((boot, "install"), (boot, "remove"), (needs, "note")):
        replace(module, name, lambda *_: None)
    replace(lifecycle, "prepare_for_reboots", lambda node: None)
    replace(images.Images, "resolve", lambda _, reference: reference)
    replace(containers.Containers, "_for_threads", lambda _: [])


def _wire_servers(replace):
    def start(self, node, server, *how):
        current.world.here.creating = node, server
        real_start(self, node, server, *how)

    def connect(address, timeout):
        if not current.world.listener(address[1]):
            raise ConnectionRefusedError
        return contextlib.nullcontext()

    def request(url, body=None, headers=None, timeout_seconds=10):
        parts, world = urlsplit(url), current.world
        own = world.here.containers.values()
        if smg := next(
            (it for it in own if it.name in ROUTERS and it.runs and parts.port in it.spec["ports"]), None
        ):
            return router.request(smg, parts.path, timeout_seconds)
        behind_guard = world.behind_guard(world.command.step.profile.name, parts.hostname, parts.port)
        engine = behind_guard or world.listener(parts.port)
        is_up = engine and engine.listens()
        return engine.request(parts.path, headers, timeout_seconds) if is_up else web.Reply(0, "refused")

    def own_gateway(name):
        container = current.world.here.find(name, "gateway")
        return container if container and container.runs else None

    def admin(folder, path, body=None, force=False):
        if caddy := own_gateway(folder.parent.name):
            caddy.load_configuration(body)
        return caddy and client.Answer(200, "", None)

    def in_flight(node, replica):
        engines = [it for it in current.world.containers() if it.is_head and it.replica == replica]
        return sum(it.take_a_request_off() for it in engines if it.deployment == node.name and it.runs)

    real_start = containers.Containers.start
    replace(containers.Containers, "start", start)
    replace(observe, "socket", SimpleNamespace(create_connection=connect))
    replace(web, "request", request)
    replace(logs, "_read", lambda *_, **__: contextlib.nullcontext(_Stand(io, stdout=[])))
    replace(client, "admin", admin)
    replace(
        client,
        "get",
        lambda server, *_: current.world.listener(server["port"]) and client.Answer(401, "", None),
    )
    replace(
        gateway, "reaches", lambda node, replica: bool((it := own_gateway(node.name)) and it.reaches(replica))
    )
    replace(gateway, "in_flight", in_flight)
    replace(gateway, "drain", lambda *_: None)


def _wire_staging(replace):
    """Weights are a word for each folder, and staging takes one call."""

    def folders(node):
        return [checkpoint["folder"] for checkpoint in store.checkpoints(node)]

    def unverified(node):
        return [folder for folder in folders(node) if current.world.here.weights.get(folder) != "whole"]

    def missing(node, with_images=True):
        return {
            "bytes": dict.fromkeys(unverified(node), 1),
            "hub": [],
            "images": [],
            "virtualenvs": 0,
            "checks": [],
            "altered": [],
        }

    def require_whole(node):
        for folder in unverified(node):
            current.world.promises.on_unverified_weights(folder)
            raise Fault("corrupt-download", f"{folder} has changed since it was verified", "Stage it.")

    def offer(node, password=None, probe_hub=True):
        has_work = bool(unverified(node))
        no_images = {"stock": {"machine": "x86_64", "images": {}}, "wanted_archives": []}
        return {"address": None, "port": None, "has_work": has_work, "checkpoints": {}, **no_images}

    def begin(node, orders=None, verify=False):
        with lock.step(node):
            for folder in unverified(node):
                current.world.here.stage(folder)

    def watch(node, seconds=0):
        return {"state": "done", "finding": None, "notes": [], "received": {}, "suspects": []}

    for operation in (missing, offer, begin, watch):
        replace(getattr(staging, operation.__name__), "function", operation)
    for operation in (staging.cancel, claims.claim_all):
        replace(operation, "function", lambda node: None)
    replace(staging, "require_whole", require_whole)
    replace(damage, "take_note", lambda node: None)
    replace(damage, "doubtful_periods", lambda node: current.world.here.doubtful_periods(folders(node)[0]))
