"""The machines of one series, and their clock."""

import itertools
import math
import time
from functools import lru_cache
from pathlib import Path

from tests.simulation.machines import Machine


class Clock:
    """Stands in for the time module."""

    strftime, time_ns = staticmethod(time.strftime), staticmethod(time.time_ns)
    strptime = staticmethod(lru_cache(1024)(time.strptime))

    def __init__(self):
        self.now = 1_800_000_000

    def time(self):
        return self.now

    monotonic = time

    def sleep(self, seconds):
        # Polling loops need not go round more often than something happens.
        self.now += seconds and max(math.ceil(seconds), 2)

    def gmtime(self):
        return time.gmtime(self.now)


class World:
    def __init__(self, folder, hosts):
        self.folder, self.clock = Path(folder), Clock()
        self.machines = {name: Machine(self, name, number) for number, name in enumerate(hosts, 1)}
        self.serials = itertools.count(1)
        # Where the product's node code is running, for which command, and who watches.
        self.here = self.command = self.promises = None

    def tick(self):
        """A number that grows with everything that happens."""
        return next(self.serials)

    def machine_at(self, address):
        return next((machine for machine in self.machines.values() if machine.address == address), None)

    def behind_guard(self, deployment, address, port):
        """The engine whose guard has this address and port."""
        machine = self.machine_at(address)
        guards = [it for it in machine.containers.values() if it.spec["port"] == port] if machine else []
        return machine.find(deployment, guards[0].name.replace("guard", "engine")) if guards else None

    def containers(self, team=None):
        found = [it for machine in self.machines.values() for it in machine.containers.values()]
        return [container for container in found if team in (None, container.team)]

    def listener(self, port):
        on_port = (it for it in self.here.containers.values() if it.spec["port"] == port)
        return next((container for container in on_port if container.listens()), None)

    def engine(self, team, pick):
        """A running engine of a team: mostly the youngest, which a rollout has just started or proven."""
        engines = [it for it in self.containers(team) if it.role == "engine" and it.runs]
        engines.sort(key=lambda it: -it.started_at)
        return engines[max(0, pick - 3) % len(engines)] if engines else None

    def mend(self):
        for machine in self.machines.values():
            machine.is_cut = machine.is_full = False
            machine.power_on()
