"""What a seed stands for: profiles, commands, faults during them, and events between them."""

import random
from typing import NamedTuple

HOSTS = ("gpu-01", "gpu-02", "gpu-03", "gpu-04")
DEVICES = 2
# What an engine does with STANDIN_<NAME> set. Only the last passes its proof.
BAD_VERSIONS = ("CRASH", "NONSENSE", "HANG", "DIES_LATER")
# A sidecar that crashes as it starts.
BAD_SIDECARS = ("guard", "watch")
# Changes to the gateway's settings: of the watchers, of the guards, and of their ports, by one.
SIDECARS = (None, "hang_seconds", "metrics_allow", "guard_port")

# A fault is tied to the nth call of one operation. Half come where most is at stake: at one of these,
# each with about how often a rollout calls it.
_BUSIEST = {
    "servers.health.examine": 18,
    "servers.lifecycle.stop": 3,
    "servers.lifecycle.start": 4,
    "servers.probe.wait": 6,
    "servers.probe.accept": 4,
}
_BUSIEST |= {"gateway.routes.replace": 6, "state.secrets.deliver": 3}
# About how many kinds of call each command makes.
_KINDS_OF_CALL = {
    "apply": 28,
    "rollback": 28,
    "restart": 18,
    "stage": 12,
    "destroy": 6,
    "drain": 16,
    "resume": 28,
}
FAULTS = (
    *(
        "killed before",
        "killed after",
        "ctrl-c",
        "reply lost",
        "link lost",
        "node dies",
        "power fails within",
    ),
    *("server crashes", "server breaks", "server hangs", "disk fills", "weights touched"),
)
EVENTS = (
    *("node dies", "link lost", "all is mended", "node replaced", "node reboots"),
    *("server crashes", "server breaks", "server hangs", "disk fills", "weights touched", "weights damaged"),
    *("record lost", "record damaged", "both records lost"),
)


class Profile(NamedTuple):
    name: str
    nodes: tuple[str, ...]
    # Devices in a replica: two replicas on a node, one, or one across two nodes.
    size: int
    gateways: tuple[str, ...]
    version: int = 1
    bad: str | None = None
    revision: int = 1
    max_unavailable: int = 1
    keyed: bool = True
    # Above the first deployment's, for one that shares its nodes.
    first_device: int = 0
    sidecars: str | None = None
    # Whether the clients' keys also have a name, so that each gateway has a meter.
    metered: bool = False
    # With none, the profile has no `pools`. The first has the keys above.
    pools: tuple[str, ...] = ()
    second_version: int = 1
    # Whether `bad` is the second pool's, and not the first's.
    is_second_bad: bool = False
    # The name that the second pool serves, if it has its own, and else its share of the first's requests.
    second_name: str | None = None
    share: int | None = None
    # Whether the first pool prefills and the second decodes.
    has_roles: bool = False

    @property
    def hosts(self):
        return sorted({*self.nodes, *self.gateways})


class Fault(NamedTuple):
    kind: str
    # An operation's name, or a number: the operation that is the nth to be called for the first time.
    op: str | int
    nth: int
    # Chooses the server that crashes or hangs.
    pick: int = 0


class Command(NamedTuple):
    team: int
    verb: str
    profile: Profile
    # The numbers of the keys that are set here. None leaves the variable unset.
    keys: tuple[int, ...] | None
    # A live node to exclude. Those that do not answer are excluded if `skips_dead`.
    exclude: str | None = None
    skips_dead: bool = True
    # For `restart --replica`, `destroy --node` and `drain`.
    only: str | None = None
    faults: tuple[Fault, ...] = ()
    pool: str | None = None
    # The hosts of `resume`, or of `apply --resume`.
    resumes: tuple[str, ...] = ()


class Event(NamedTuple):
    kind: str
    host: str
    pick: int = 0


class Team:
    """The people who own one deployment, and edit its profile."""

    def __init__(self, number, draw, name, hosts, first_device=0):
        self.number, self.draw, self.hosts, self.keys, self.last_key = number, draw, hosts, (1,), 1
        self.profile = self._laid_out(Profile(name, (), 1, (), first_device=first_device))
        self.applies = 0
        # Each team has its habits, so that rare things come together more often than in an even mix.
        self.edits = [*_EDITS, *[draw.choice(_EDITS)] * draw.choice([0, 30])]
        self.excludes, self.errs = draw.choice([0, 0.1, 0.4]), draw.choice([0.1, 0.3, 0.6])

    def command(self, faults, hosts_by_mistake):
        draw = self.draw
        verb = "apply" if not self.applies else draw.choices(*zip(*_VERBS.items(), strict=True))[0]
        profile = self._edited() if verb in ("apply", "stage") and self.applies else self.profile
        if verb == "rollback" and self.applies < 2 and draw.random() < 0.9:
            verb, profile = "apply", self._edited()
        self.applies += verb == "apply"
        if hosts_by_mistake and draw.random() < 0.3:
            verb = draw.choice([verb, "stage"])
            nodes = tuple(sorted({*profile.nodes, draw.choice(hosts_by_mistake)}))
            profile = profile._replace(nodes=nodes, size=min(profile.size, DEVICES))
        return Command(
            self.number,
            verb,
            profile,
            keys=None if draw.random() < 0.2 else self.keys,
            exclude=draw.choice(profile.hosts)
            if len(profile.hosts) > 1 and draw.random() < self.excludes
            else None,
            skips_dead=draw.random() < 0.9,
            only=draw.choice(profile.hosts)
            if verb in ("restart", "destroy") and draw.random() < 0.4
            else None,
            faults=tuple(self.fault(verb, faults) for _ in range(draw.choices([0, 1, 2], [4, 5, 2])[0]))
            if faults and verb in _KINDS_OF_CALL
            else (),
        )

    def fault(self, verb, kinds):
        draw = self.draw
        if verb in ("stage", "destroy") or draw.random() < 0.5:
            op, nth = draw.randrange(_KINDS_OF_CALL[verb]), draw.choice([0, 0, 1, 2])
        else:
            op = draw.choice(list(_BUSIEST))
            nth = draw.randrange(_BUSIEST[op])
        return Fault(draw.choice(kinds), op, nth, draw.randrange(8))

    def _edited(self):
        """The profile after one or two edits. A bad version is not kept."""
        draw, profile = self.draw, self.profile
        edits = draw.sample(self.edits, draw.choice([1, 1, 2]))
        for edit in edits:
            if edit == "version":
                profile = profile._replace(version=profile.version % 3 + 1)
            elif edit == "revision":
                profile = profile._replace(revision=3 - profile.revision)
            elif edit == "nodes":
                profile = self._with_nodes(profile, profile.size)
            elif edit == "gateways":
                profile = profile._replace(gateways=self._gateways())
            elif edit == "sidecars":
                others = [setting for setting in SIDECARS if setting != profile.sidecars]
                gateways = profile.gateways or self._gateways()
                profile = profile._replace(sidecars=draw.choice(others), gateways=gateways)
            elif edit == "layout":
                profile = self._laid_out(profile)
            elif edit == "keys":
                self.last_key += 1
                self.keys = (*draw.sample(self.keys, draw.choice([0, 0, 1])), self.last_key)
        self.profile = profile
        bad = BAD_SIDECARS if "sidecars" in edits else BAD_VERSIONS
        return profile._replace(bad=draw.choice(bad)) if draw.random() < self.errs else profile

    def _laid_out(self, profile):
        draw = self.draw
        size = draw.choice([1, 2, 2, 2, 4] if len(self.hosts) > 1 else [1, 2])
        profile = profile._replace(max_unavailable=draw.choice([1, 1, 2]), keyed=draw.random() < 0.8)
        return self._with_nodes(profile._replace(gateways=self._gateways()), size)

    def _with_nodes(self, profile, size):
        """Mostly with one of the present nodes, by which the others are found."""
        draw = self.draw
        count = draw.choice([2, 2, 4] if size > DEVICES else [1, 2, 2, 2, 3, 4])
        stays = [draw.choice(profile.nodes)] if profile.nodes and draw.random() < 0.95 else []
        nodes = list(dict.fromkeys([*stays, *draw.sample(self.hosts, len(self.hosts))]))[:count]
        nodes = nodes[: len(nodes) // 2 * 2] if size > DEVICES else nodes
        return profile._replace(nodes=tuple(sorted(nodes)), size=size)

    def _gateways(self):
        return tuple(
            sorted(self.draw.sample(self.hosts, min(len(self.hosts), self.draw.choice([0, 1, 1, 2]))))
        )


_VERBS = {
    "apply": 55,
    "rollback": 25,
    "restart": 10,
    "destroy": 4,
    "stage": 3,
    "status": 3,
    "plan": 2,
    "history": 1,
}
_EDITS = ["version"] * 5 + ["keys"] * 4 + ["nodes"] * 3 + ["gateways"] * 2 + ["revision", "layout"]
_EDITS += ["sidecars"] * 3


def draw_series(seed, faults=FAULTS, events=EVENTS, hosts=HOSTS, pools=True):
    draw = random.Random(seed)
    faults = draw.sample(faults, min(len(faults), draw.choice([1, 2, len(faults)])))
    company = draw.choices(["alone", "namesake", "neighbour"], [7, 2, 1])[0]
    teams = [Team(0, draw, "demo", hosts[:-1] if company == "namesake" else hosts)]
    if company == "namesake":
        teams.append(Team(1, draw, "demo", hosts[-1:]))
    elif company == "neighbour":
        teams.append(Team(1, draw, "other", hosts[:2], first_device=DEVICES))
    steps = [team.command(faults if draw.random() < 0.25 else (), ()) for team in teams]
    for _ in range(draw.randint(2, 5)):
        while events and draw.random() < 0.3:
            kind = "all is mended" if draw.random() < 0.2 else draw.choice(events)
            steps.append(Event(kind, draw.choice(teams[0].profile.hosts), draw.randrange(8)))
        team = teams[-1] if draw.random() < 0.25 else teams[0]
        others = [host for host in hosts if host not in team.hosts] if company == "namesake" else ()
        steps.append(team.command(faults, others))
    if not pools:
        return steps
    steps = _with_meters(steps, random.Random(f"meters {seed}"))
    steps = _with_routes(_with_pools(steps, random.Random(f"pools {seed}")), random.Random(f"routes {seed}"))
    steps = _with_roles(steps, random.Random(f"roles {seed}"))
    return _with_drains(steps, random.Random(f"drains {seed}"), faults)


def _with_meters(steps, draw):
    """In one series of three, a named key comes and goes."""
    if draw.random() < 2 / 3:
        return steps
    metered = draw.random() < 0.7

    def edited(step):
        nonlocal metered
        metered ^= step.verb == "apply" and draw.random() < 0.25
        return step._replace(profile=step.profile._replace(metered=metered))

    return [edited(step) if isinstance(step, Command) else step for step in steps]


def _with_pools(steps, draw):
    """In two series of five, the first team splits its nodes into pools, renames them and acts on one."""
    if draw.random() < 0.6:
        return steps
    names, version = draw.choice([(), ("a", "b"), ("a", "b")]), 1

    def edited(step):
        nonlocal names, version
        if step.verb == "apply":
            names = draw.choice([("a", "b"), ("b", "a"), ("c", "b")]) if draw.random() < 0.3 else names
            version = version % 3 + 1 if draw.random() < 0.4 else version
        profile = step.profile._replace(
            pools=names, second_version=version, is_second_bad=draw.random() < 0.5
        )
        listed = list(pool_nodes(profile))
        can_choose = (
            len(listed) > 1 and step.verb in ("apply", "rollback", "restart", "plan") and not step.only
        )
        return step._replace(
            profile=profile, pool=draw.choice(listed) if can_choose and draw.random() < 0.35 else None
        )

    return [edited(step) if isinstance(step, Command) and step.team == 0 else step for step in steps]


def _with_routes(steps, draw):
    """In two of three series with pools, the second pool has a name of its own at times, or a share."""
    shares = [{"share": share} for share in (0, 10, 100)]
    choices = draw.choice([[{}], [{}, *shares], [{}, shares[1], *[{"second_name": "second"}] * 4]])
    route = draw.choice(choices)

    def edited(step):
        nonlocal route
        if step.verb == "apply" and draw.random() < 0.4:
            route = draw.choice(choices)
        is_possible = len(pool_nodes(step.profile)) > 1 and (step.profile.gateways or "share" not in route)
        return step._replace(profile=step.profile._replace(**route)) if is_possible else step

    return [edited(step) if isinstance(step, Command) else step for step in steps]


def _with_roles(steps, draw):
    """In one of three series with pools, they prefill and decode, at times after serving by themselves."""
    if draw.random() < 2 / 3:
        return steps
    has_roles = draw.random() < 0.8

    def edited(step):
        nonlocal has_roles
        has_roles ^= step.verb == "apply" and draw.random() < 0.15
        profile = step.profile
        if not has_roles or len(pool_nodes(profile)) < 2:
            return step
        bad = "NO_TRANSFER" if profile.bad in BAD_VERSIONS and draw.random() < 0.3 else profile.bad
        gateways = profile.gateways or profile.nodes[-1:]
        plain = {"second_name": None, "share": None}
        return step._replace(profile=profile._replace(has_roles=True, gateways=gateways, bad=bad, **plain))

    return [edited(step) if isinstance(step, Command) else step for step in steps]


def _with_drains(steps, draw, faults):
    """In one series of five, the first team drains a node or two, and may resume them."""
    if draw.random() < 0.8:
        return steps
    team, steps = Team(0, draw, "demo", HOSTS), list(steps)

    def insert(verb, at, host=None):
        last = next(it for it in reversed(steps[:at]) if isinstance(it, Command) and it.team == 0)
        host = host or draw.choice(last.profile.hosts)
        own = tuple(team.fault(verb, faults) for _ in range(draw.choice([0, 0, 1, 2])))
        named = {"only": host} if verb == "drain" else {"resumes": (host,)}
        steps.insert(at, Command(0, verb, last.profile, last.keys, faults=own, **named))
        return host

    for _ in range(draw.choice([1, 1, 2])):
        at = draw.randint(1, len(steps) - 1)
        host = insert("drain", at)
        if draw.random() < 0.4:
            steps.insert(at + 1, Event(draw.choice(["node dies", "node reboots", "node replaced"]), host))
        if draw.random() < 0.7:
            insert("resume", draw.randint(at + 1, len(steps)), host)
    return steps


def pool_nodes(profile):
    """Each pool's hosts, with their devices. Replicas of one device share each host."""
    first, hosts = profile.first_device, profile.nodes
    if profile.size == 1:
        parts = [{host: [first + number] for host in hosts} for number in range(DEVICES)]
    else:
        span = 2 if profile.size > DEVICES else 1
        halves = [hosts[:-span], hosts[-span:]]
        parts = [{host: [first, first + 1] for host in half} for half in halves if half]
    return dict(zip(profile.pools, parts, strict=False))
