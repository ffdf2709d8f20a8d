"""Runs a series: each command through the real command line, with its faults, and the events between."""

import contextlib
import io
import json
import marshal
import os
import shutil
import signal
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

from orchestrator.cli.main import cli
from orchestrator.findings import Finding, Refusal
from orchestrator.node.ops import serve
from orchestrator.node.state import record
from orchestrator.node.system import context
from orchestrator.node.system.session import on_exit, on_heartbeat
from orchestrator.spec import layout
from tests.simulation import wiring
from tests.simulation.containers import BAD_GUARD_PORT, BAD_HANG_SECONDS, LOAD_SECONDS
from tests.simulation.machines import PowerFailure
from tests.simulation.promises import CHANGING, Promises
from tests.simulation.series import BAD_SIDECARS, DEVICES, HOSTS, Command, pool_nodes
from tests.simulation.world import World

# Writing to memory is several times as fast, where there is such a folder.
SCRATCH = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
DAMAGED_RECORDS = ("", "[1]", '{"format": 1}', '{"format": 2, "hi')


class Killed(BaseException):
    """The operator's process has ended."""


def key(number):
    return f"sk-{number:02}" + "7f3a9c1e5b" * 2


def document(profile):
    """What is the same in the simulation and in the lab."""
    first, is_wide = profile.first_device, profile.size > DEVICES
    nodes = [
        {"host": host, "devices": [first, first + 1], **({"group": f"g{number // 2}"} if is_wide else {})}
        for number, host in enumerate(profile.nodes)
    ]
    env = {"VERSION": str(profile.version)}
    if profile.bad not in (None, *BAD_SIDECARS):
        env[f"STANDIN_{profile.bad}"] = "1"
    keyed = {"api_key": {"env": "KEYS"}} if profile.keyed or profile.gateways else {}
    return {
        "name": profile.name,
        "nodes": nodes,
        "replicas": "auto",
        "parallel": {"data": profile.size},
        "engine": {"env": env},
        "serving": {"port": 8000 + 500 * first, **keyed},
        "rollout": {"max_unavailable": profile.max_unavailable, "drain_seconds": 8},
        **({"gateway": _gateway(profile)} if profile.gateways else {}),
    }


def _gateway(profile):
    offset = 500 * profile.first_device
    settings = {"hosts": list(profile.gateways), "port": 8443 + profile.first_device}
    changed = {"hang_seconds": 60, "metrics_allow": "10.0.0.0/8", "guard_port": 8101 + offset}
    if profile.sidecars:
        settings[profile.sidecars] = changed[profile.sidecars]
    if profile.metered:
        settings["keys"] = {"team": {"key": {"env": "KEYS"}, "concurrent": profile.version}}
    bad = {"guard": {"guard_port": BAD_GUARD_PORT + offset}, "watch": {"hang_seconds": BAD_HANG_SECONDS}}
    return settings | bad.get(profile.bad, {})


def profile_text(profile):
    whole = document(profile) | {
        "model": {"repo": "lab/tiny", "revision": str(profile.revision) * 40},
        "hardware": {"accelerator": "h200", "devices_per_node": 2 * DEVICES},
        "storage": {"weights": "/srv/models"},
        "health": {"start_timeout_seconds": 12, "answer_timeout_seconds": 4},
    }
    whole["engine"] |= {"name": "vllm", "version": "0.27.1", "image": "lab/engine@sha256:" + "0" * 64}
    if profile.gateways:
        whole["gateway"]["image"] = "lab/caddy@sha256:" + "1" * 64
        whole["gateway"] |= {"meter_image": "lab/haproxy@sha256:" + "2" * 64} if profile.metered else {}
        whole["gateway"] |= {"router_image": "lab/smg@sha256:" + "3" * 64} if profile.has_roles else {}
    if profile.pools:
        whole["pools"] = _pools(profile, whole.pop("nodes"), whole["engine"].pop("env"))
    return json.dumps(whole)


def _pools(profile, nodes, env):
    """The second pool has other weights and a version of its own, and changes one replica at a time."""
    good = {"VERSION": env["VERSION"]}
    second_env = (env if profile.is_second_bad else good) | {"VERSION": str(profile.second_version)}
    settings = [
        {"engine": {"env": good if profile.is_second_bad else env}},
        {"engine": {"env": second_env}, "model": {"revision": "7" * 40}, "rollout": {"max_unavailable": 1}},
    ]
    if profile.has_roles:
        # Both load the profile's revision, so after a change to that, old and new cannot talk.
        del settings[1]["model"]
        settings[0]["role"], settings[1]["role"] = "prefill", "decode"
    if profile.second_name:
        settings[1]["serving"] = {"model_name": profile.second_name}
    if profile.share is not None:
        settings[1]["share"] = profile.share
    return {
        name: own | {"nodes": [it | {"devices": hosts[it["host"]]} for it in nodes if it["host"] in hosts]}
        for (name, hosts), own in zip(pool_nodes(profile).items(), settings, strict=False)
    }


class Run:
    """One command as it runs."""

    def __init__(self, world, step, excluded):
        self.world, self.step, self.excluded = world, step, excluded
        self.by = f"operator-{world.tick()}"
        self.sessions, self.counts, self.fired, self.op = {}, Counter(), [], None
        # The drained hosts that it did without.
        self.passed_over = set()
        # What the simulated servers note for promises/.
        self.drain_questions, self.block_questions, self.new_authorities = Counter(), Counter(), set()
        self.stdout, self.stderr, self.exit_code = io.StringIO(), io.StringIO(), None

    @property
    def keys(self):
        """An engine takes one key, and a gateway several."""
        numbers = self.step.keys or ()
        return [key(number) for number in (numbers if self.step.profile.gateways else numbers[-1:])]

    @property
    def options(self):
        step = self.step
        words = ["--format=json", *(f"--exclude={host}" for host in self.excluded)]
        words += ["--yes"] if step.verb in (*CHANGING, "destroy", "drain") else []
        words += ["--keep-secrets"] if step.verb == "apply" and step.keys is None else []
        words += [f"--pool={step.pool}"] if step.pool else []
        if step.only:
            words += [{"restart": "--replica=", "drain": ""}.get(step.verb, "--node=") + step.only]
        words += [host if step.verb == "resume" else f"--resume={host}" for host in step.resumes]
        return words

    @property
    def said(self):
        return self.stderr.getvalue()

    @property
    def result(self):
        return json.loads(self.stdout.getvalue() or "{}")

    @property
    def findings(self):
        return {finding["code"]: finding["message"] for finding in self.result.get("findings", [])}

    @property
    def target(self):
        """The release that the command works toward, and its servers on each node that it reached."""
        files = {host: session.files for host, session in self.sessions.items() if session.files}
        servers = {host: json.loads(own["host.json"])["servers"] for host, own in files.items()}
        return json.loads(next(iter(files.values()))["deployment.json"]), servers

    def execute(self):
        """Leaves `exit_code` None if the operator was killed."""
        self.world.command = self
        os.environ.pop("KEYS", None)
        os.environ.update({"GITHUB_ACTOR": self.by, **({"KEYS": ",".join(self.keys)} if self.keys else {})})
        arguments = [self.step.verb, profile_text(self.step.profile), *self.options]
        with contextlib.redirect_stdout(self.stdout), contextlib.redirect_stderr(self.stderr):
            try:
                self.exit_code = cli.main(arguments, standalone_mode=False) or 0
            except SystemExit as ending:
                self.exit_code = ending.code
            except Killed:
                pass

    def log_in(self, host):
        if not self.world.machines[host].answers_ssh:
            raise Refusal(Finding("unreachable", "no route to host", "Exclude it.", node=host))
        self.sessions[host] = wiring.Session(self, host)
        return self.sessions[host]

    def pass_over(self, host):
        self.passed_over.add(host)
        self.sessions.pop(host, None)

    def call(self, host, op, args, files, session=None, token=None):
        """Run an operation on a node, with the faults that are due. None if no reply comes."""
        machine, own = self.world.machines[host], self.sessions[host]
        self.counts[op] += 1
        names, nth = (op, list(self.counts).index(op)), self.counts[op] - 1
        due = [it._replace(op=op) for it in self.step.faults if it.op in names and it.nth == nth]
        if not own.is_open:
            return None
        self.op = op
        for fault in due:
            self._before_call(fault, machine)
        reply = self._perform(machine, op, args, files, session, token) if own.is_open else None
        for fault in due:
            reply = self._after_call(fault, machine, reply)
        return reply

    def _perform(self, machine, op, args, files, session, token):
        self.world.here = machine
        self.world.promises.before_call(machine, op)
        node = context.Node(
            self.step.profile.name,
            files,
            session.token if session else token,
            {f"node/{layout.LAUNCHER}": ""},
        )
        try:
            reply = _sent(serve.perform(node, op, json.loads(json.dumps(args))))
        except PowerFailure:
            self._lose(machine, dies=True)
            reply = None
        finally:
            machine.writes_until_power_fails = None
            if session:
                session.token, session.on_exit = (
                    node.token,
                    [*session.on_exit, *on_exit] * session.is_open,
                )
            on_exit.clear()
            on_heartbeat.clear()
        self.world.promises.after_call(machine, op, args, reply)
        return reply

    def _before_call(self, fault, machine):
        if fault.kind == "killed before":
            self.fired.append(fault)
            raise Killed
        if fault.kind == "ctrl-c":
            self.fired.append(fault)
            handler = signal.getsignal(signal.SIGINT)
            # Without the lock, or for the second time, it ends the command on the spot.
            if (
                getattr(handler, "__name__", "") != "interrupt"
                or sum(it.kind == "ctrl-c" for it in self.fired) > 1
            ):
                raise Killed
            with mock.patch("os.write"):
                handler()
        elif fault.kind == "node dies":
            self.fired.append(fault)
            self._lose(machine, dies=True)
        elif fault.kind == "power fails within":
            machine.writes_until_power_fails = fault.pick // 2
        elif fault.kind in ("disk fills", "weights touched") or fault.kind.startswith("server"):
            self.fired += (
                [fault] if happen(self.world, fault.kind, machine, self.step.team, fault.pick) else []
            )

    def _after_call(self, fault, machine, reply):
        if fault.kind in ("killed after", "reply lost", "link lost"):
            self.fired.append(fault)
        if fault.kind == "killed after":
            raise Killed
        if fault.kind == "link lost":
            self._lose(machine, dies=False)
        if fault.kind == "power fails within" and not machine.is_on:
            self.fired.append(fault)
        return None if fault.kind in ("reply lost", "link lost") else reply

    def _lose(self, machine, dies):
        self.sessions[machine.name].hang_up(tidily=not dies)
        machine.is_cut = not dies
        if dies:
            machine.power_off()


def _sent(reply):
    """A copy, of plain data only. JSON would take three times as long."""
    return marshal.loads(marshal.dumps(reply))


def happen(world, kind, machine, team, pick):
    """Let something happen to a machine or a server. False if there is nothing for it to happen to."""
    if kind.startswith("server"):
        if not (engine := world.engine(team, pick)):
            return False
        if kind == "server hangs":
            engine.is_hung = True
        else:
            engine.crash(for_good=kind == "server breaks")
    elif kind == "disk fills":
        machine.is_full = True
    elif kind in ("weights touched", "weights damaged"):
        machine.alter_weights(kind.split()[1])
        return bool(machine.weights)
    return True


class Operator:
    """Takes a world through a series."""

    def __init__(self, world):
        self.world, self.runs, self.last = world, [], {}
        self.promises = world.promises = Promises(world, self)

    def take(self, step):
        self.world.clock.sleep(2)
        if not isinstance(step, Command):
            self._event(step)
        elif self.promises.can_be_told_apart(step, self._excluded(step)):
            was_quiet = step.verb == "drain" and not step.faults and self.promises.drains.all_is_quiet(step)
            run = self.run(step)
            self.promises.after_command(run)
            if was_quiet:
                self.promises.drains.stays_quiet(run)
            self.last.setdefault(step.team, step)
            if step.verb == "apply" and step.keys and not self.promises.lists_a_namesake(step):
                self.last[step.team] = step

    def run(self, step):
        run = Run(self.world, step, self._excluded(step))
        self.runs.append(run)
        self.promises.before_command(run)
        run.execute()
        return run

    def conclude(self):
        """The faults end, and each team applies a good profile once."""
        self.world.mend()
        self.world.clock.sleep(2)
        # A hang that shows only once its server has loaded is a fault that is still to come.
        if any(it.is_hung and it.runs and not it.listens() for it in self.world.containers()):
            self.world.clock.sleep(LOAD_SECONDS)
        for team, last in self.last.items():
            step = Command(team, "apply", last.profile._replace(bad=None), last.keys or (1,))
            if not self.promises.lists_a_namesake(step):
                self.promises.converges(step)

    def _excluded(self, step):
        """As an operator would: the members that do not answer, which the command names."""
        members, visited = set(step.profile.hosts), set()
        while hosts := members - visited:
            visited |= hosts
            for machine in map(self.world.machines.get, hosts):
                own = machine.answers_ssh and machine.name != step.exclude
                known = own and record.read_folder(machine.deployment_folder(step.profile.name))
                members |= set(known["members"]) if known else set()
        dead = {host for host in members if step.skips_dead and not self.world.machines[host].answers_ssh}
        return sorted(dead | {step.exclude} - {None})

    def _event(self, event):
        world, machine = self.world, self.world.machines[event.host]
        folder = machine.deployment_folder("demo")
        if event.kind in ("node dies", "node reboots"):
            machine.power_off()
        if event.kind == "node reboots":
            machine.power_on()
        elif event.kind == "link lost":
            machine.is_cut = True
        elif event.kind == "all is mended":
            world.mend()
        elif event.kind == "node replaced":
            machine.replace()
        elif event.kind == "record lost":
            (folder / record.FILES[0]).unlink(missing_ok=True)
        elif event.kind == "record damaged" and record.exists(folder):
            (folder / record.FILES[0]).write_text(DAMAGED_RECORDS[event.pick % len(DAMAGED_RECORDS)])
        elif event.kind == "both records lost":
            for name in record.FILES:
                (folder / name).unlink(missing_ok=True)
        elif happen(world, event.kind, machine, 0, event.pick) and event.kind == "weights damaged":
            world.clock.sleep(2)
            for container in list(machine.containers.values()):
                if container.role == "engine":
                    container.crash()
        self.promises.after_event(event)


@contextlib.contextmanager
def fresh_operator(hosts=HOSTS):
    """Needs `wiring.wired()` around it."""
    folder = Path(SCRATCH or tempfile.gettempdir(), f"m3sim-{os.getpid()}")
    folder.mkdir()
    wiring.current.world = World(folder, hosts)
    try:
        with mock.patch.dict(os.environ):
            yield Operator(wiring.current.world)
    finally:
        shutil.rmtree(folder)
