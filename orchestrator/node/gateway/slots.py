"""The gateway's upstreams: a file for each, which holds a guard's address or is vacant."""

from __future__ import annotations

from pathlib import Path
from typing import Mapping

from orchestrator.node.system.files import read_json, write_file, write_json
from orchestrator.spec.addresses import host_port
from orchestrator.spec.caddy.config import slot_file
from orchestrator.spec.gateway import Upstream

FORMAT = 1
FEWEST_SLOTS = 16
# A socket that does not exist: the dial fails at once, and Caddy takes another upstream.
VACANT = "unix/vacant"


class Slots:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        record = read_json(folder / "slots.json")
        # A replica keeps its slot while it is out, so that its requests can still be counted.
        self.holders: list[str | None] = record["holders"] if record else []

    def __len__(self) -> int:
        return len(self.holders)

    def number(self, replica: str) -> int | None:
        return self.holders.index(replica) if replica in self.holders else None

    def upstreams(self) -> dict[str, Upstream]:
        dials = {holder: self._dial(number) for number, holder in enumerate(self.holders) if holder}
        parts = {holder: dial.rpartition(":") for holder, dial in dials.items() if dial != VACANT}
        return {
            name: Upstream(address=host.strip("[]"), port=int(port))
            for name, (host, _, port) in parts.items()
        }

    def reserve(self, replicas: int) -> None:
        """Add slots until there are enough, and room to grow, since more slots need a reload."""
        if len(self) < max(replicas, 1):
            numbers = range(len(self), max(FEWEST_SLOTS, 2 * replicas))
            for number in numbers:
                self._set(number, VACANT)
            self.holders += [None] * len(numbers)
            self._save()

    def fill(self, upstreams: Mapping[str, Upstream]) -> None:
        """Point the slots at these addresses. A kill leaves each with its own holder's address, or vacant."""
        self.reserve(len(upstreams))
        free = [number for number, holder in enumerate(self.holders) if holder not in upstreams]
        free.sort(key=lambda number: self.holders[number] is not None)
        for replica, number in zip(sorted(set(upstreams).difference(self.holders)), free):
            self._set(number, VACANT)
            self.holders[number] = replica
        self._save()
        # Those that join come first, so that the gateway is never needlessly empty.
        for number, holder in enumerate(self.holders):
            if holder and holder in upstreams:
                self._set(number, host_port(upstreams[holder]["address"], upstreams[holder]["port"]))
        for number in free:
            if self.holders[number] not in upstreams:
                self._set(number, VACANT)

    def _dial(self, number: int) -> str:
        path = self.folder / slot_file(number)
        return path.read_text(encoding="utf-8") if path.exists() else VACANT

    def _set(self, number: int, dial: str) -> None:
        path = self.folder / slot_file(number)
        if not path.exists() or self._dial(number) != dial:
            write_file(path, dial)

    def _save(self) -> None:
        write_json(self.folder / "slots.json", {"format": FORMAT, "holders": self.holders})
