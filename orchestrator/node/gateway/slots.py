"""The gateway's table, and a file for each of its slots, which holds a guard's address or is vacant."""

from __future__ import annotations

from pathlib import Path
from typing import Mapping, Sequence

from orchestrator.node.system.files import read_json, write_file, write_json
from orchestrator.spec.addresses import host_port
from orchestrator.spec.caddy.lanes import TABLE_FILE, limit_file, slot_file
from orchestrator.spec.deployment import Route
from orchestrator.spec.gateway import Upstream
from orchestrator.spec.router import ROUTER_SOCKET
from orchestrator.spec.routes import Cohort, cohorts, table

FORMAT = 1
# In a lane. Caddy checks every slot each second, vacant or not.
FEWEST_SLOTS = 8
# A socket that does not exist: the dial fails at once, and Caddy takes another upstream.
VACANT = "unix/vacant"
# In a decoder's slot, so that a pair counts for as many replicas as it has decoders.
TO_ROUTER = f"unix/{ROUTER_SOCKET}"


class Slots:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        record = read_json(folder / "slots.json") or {"holders": []}
        # A replica keeps its slot while it is out, so that its requests can still be counted, and its
        # conversations come back. It has at most one in each lane.
        self.holders: list[str | None] = record["holders"]
        # The slots of each lane. Before there were lanes, all were in one.
        self.lanes: list[list[int]] = record.get("lanes", [list(range(len(self.holders)))])
        self.routed: dict[str, Upstream] = record.get("routed", {})

    def held_by(self, replica: str) -> list[int]:
        return [number for number, holder in enumerate(self.holders) if holder == replica]

    def place(self, replica: str) -> tuple[int, int]:
        """The lane and the slot through which a replica is reached, or else the first of each."""
        number = next(filter(self._is_live, self.held_by(replica)), 0)
        return next((lane for lane, own in enumerate(self.lanes) if number in own), 0), number

    def upstreams(self) -> dict[str, Upstream]:
        """The address of each replica that Caddy itself routes to."""
        found = {}
        for number, holder in enumerate(self.holders):
            if holder and self._dial(number) not in (VACANT, TO_ROUTER):
                host, _, port = self._dial(number).rpartition(":")
                found[holder] = Upstream(address=host.strip("[]"), port=int(port))
        return found

    def reserve(self, replicas: Sequence[int]) -> None:
        """Make a lane for each model with so many replicas, and one for a canary: more need a reload."""
        largest_first = sorted(replicas, reverse=True)
        for lane, size in enumerate([largest_first[0], *largest_first]):
            self._grow(lane, size)
        self._save()

    def fill(self, upstreams: Mapping[str, Upstream], routes: Sequence[Route], limit: int | None) -> None:
        """Route to these replicas. A kill leaves each slot with its own holder's address, or vacant."""
        # A replica that is given only by its address goes on serving what it did.
        self.routed = {
            name: given if "pool" in given else {**self.routed.get(name, given), **given}
            for name, given in upstreams.items()
        }
        members = cohorts(routes, _with_slots(self.routed))
        lanes = self._lanes_for(members)
        wanted = {
            number: self.routed[replica]
            for cohort, replicas in members.items()
            for replica, number in self._seat(lanes[cohort], replicas).items()
        }
        self._save()
        # Those that join come first, so that the gateway is never needlessly empty.
        for number, upstream in wanted.items():
            dial = TO_ROUTER if "worker" in upstream else host_port(upstream["address"], upstream["port"])
            self._write(slot_file(number), dial)
        if limit:
            for cohort, replicas in members.items():
                self._write(limit_file(lanes[cohort]), str(limit * len(replicas)))
        self._write(TABLE_FILE, table(routes, members, lanes))
        for number in set(range(len(self.holders))) - wanted.keys():
            self._write(slot_file(number), VACANT)

    def _lanes_for(self, members: Mapping[Cohort, list[str]]) -> dict[Cohort, int]:
        """Give each cohort the lane where most of it is, or was, or else the smallest that suits it."""

        def suitability(choice: tuple[Cohort, int]) -> tuple[int, ...]:
            cohort, lane = choice
            slots = self.lanes[lane]
            held = {number for number in slots if self.holders[number] in members[cohort]}
            # A canary can grow until it has all of its model's replicas.
            alike = (len(members[other]) for other in members if other.model_names == cohort.model_names)
            has_room = len(slots) >= sum(alike)
            return len(held & live), len(held), live.isdisjoint(slots), has_room, -len(slots)

        live = set(filter(self._is_live, range(len(self.holders))))
        self.lanes += [[] for _ in range(len(members) - len(self.lanes))]
        choices = [(cohort, lane) for cohort in members for lane in range(len(self.lanes))]
        chosen: dict[Cohort, int] = {}
        for cohort, lane in sorted(choices, key=suitability, reverse=True):
            if cohort not in chosen and lane not in chosen.values():
                chosen[cohort] = lane
        return chosen

    def _seat(self, lane: int, replicas: list[str]) -> dict[str, int]:
        """Give each of these replicas a slot in a lane: its own, or else one that was never held."""
        self._grow(lane, len(replicas))
        slots = self.lanes[lane]
        free = [number for number in slots if self.holders[number] not in replicas]
        free.sort(key=lambda number: self.holders[number] is not None)
        newcomers = sorted(set(replicas).difference(self.holders[number] for number in slots))
        for replica, number in zip(newcomers, free):
            self._write(slot_file(number), VACANT)
            self.holders[number] = replica
        return {holder: number for number in slots if (holder := self.holders[number]) and holder in replicas}

    def _grow(self, lane: int, replicas: int) -> None:
        """If a lane is too small for so many replicas, make it large enough for twice as many."""
        self.lanes += [[] for _ in range(lane + 1 - len(self.lanes))]
        slots = self.lanes[lane]
        if len(slots) < replicas:
            for _ in range(len(slots), max(FEWEST_SLOTS, 2 * replicas)):
                self._write(slot_file(len(self.holders)), VACANT)
                slots.append(len(self.holders))
                self.holders.append(None)

    def _is_live(self, number: int) -> bool:
        return self._dial(number) != VACANT

    def _dial(self, number: int) -> str:
        path = self.folder / slot_file(number)
        return path.read_text(encoding="utf-8") if path.exists() else VACANT

    def _write(self, file: str, text: str) -> None:
        path = self.folder / file
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            write_file(path, text)

    def _save(self) -> None:
        record = {"format": FORMAT, "holders": self.holders, "lanes": self.lanes, "routed": self.routed}
        write_json(self.folder / "slots.json", record)


def _with_slots(upstreams: Mapping[str, Upstream]) -> dict[str, Upstream]:
    """Leave out the prefillers, and the decoders of a model that has no prefiller."""
    roles = {name: each["worker"]["role"] for name, each in upstreams.items() if "worker" in each}
    prefilled = [upstreams[name]["model_names"] for name, role in roles.items() if role == "prefill"]
    return {
        name: each
        for name, each in upstreams.items()
        if name not in roles or (roles[name] == "decode" and each["model_names"] in prefilled)
    }
