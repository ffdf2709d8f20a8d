"""What the servers may do while a change goes on: hold devices, and be routed."""

from orchestrator.node.state import record, stored
from orchestrator.node.system.context import Node
from orchestrator.spec.deployment import pool_names
from tests.simulation.watching import require


class Servers:
    def __init__(self, scene):
        self.scene = scene

    def on_stop(self, container):
        run = self.scene.run
        if run.step.pool and not container.replica.endswith(":gateway"):
            pools = pool_names(container.document) | pool_names(run.target[0])
            require(
                pools[container.replica] == run.step.pool, "only the chosen pool", f"{container} is stopped"
            )

    def on_start(self, new):
        for other in new.machine.containers.values():
            if other is not new and other.state != "exited":
                shared = set(other.spec["devices"]) & set(new.spec["devices"])
                require(
                    not shared, "one device, one server", f"{new} starts on {shared}, which {other} holds"
                )

    def carried_over(self, machine):
        """A server that runs on belongs to another release now, which may have a gateway or none."""
        node = Node(self.scene.name, {}, root=machine.root)
        for name, entry in record.started(node).items():
            if (container := machine.find(self.scene.name, name)) and (
                version := stored.find(node, entry["release"])
            ):
                container.document = version.deployment

    def accepted(self, machine, names):
        started = record.read_folder(self.scene.folder(machine.name, self.scene.name))["servers"]
        for container in filter(
            None, (machine.find(self.scene.name, it) for it in names if started[it]["proven"])
        ):
            container.is_proven = True
            self.scene.stops.on_proven(container)
            # As under its first real traffic.
            if container.bad == "DIES_LATER" and container.is_head:
                container.crash(for_good=True)

    def only_proven_are_routed(self):
        for gateway in self.scene.gateways():
            host = gateway.machine.name
            if host in self.scene.reached() and host not in self.scene.left_out[self.scene.team]:
                for engine in map(gateway.engine_at, gateway.routes().values()):
                    is_unproven = engine and engine.team == self.scene.team and not engine.has_answered
                    require(
                        not is_unproven, "only proven servers are routed", f"{gateway} routes to {engine}"
                    )
