"""Bringing the nodes' secrets up to date, and undoing that when the change fails."""

import secrets as entropy
from collections import Counter
from collections.abc import Collection

from orchestrator.findings import Finding, Refusal
from orchestrator.node.gateway import credentials
from orchestrator.node.state import secrets as node_secrets
from orchestrator.plan.changes import KeyCounts
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.secrets import Copy, Standing, standing
from orchestrator.plan.survey import SecretChanges
from orchestrator.remote import secrets
from orchestrator.remote.cluster import Cluster
from orchestrator.spec.deployment import engine_keys
from orchestrator.spec.gateway import CLIENT_KEYS, listed_keys
from orchestrator.spec.meter import REVOKED, key_name
from orchestrator.spec.secrets import SecretVersion, fingerprint, is_version, latest, name_of, version_for


class Secrets:
    """The deployment's secrets here and on the nodes, by file. To compare them, only salted hashes travel."""

    def __init__(self, cluster: Cluster, prefer_nodes: bool = False) -> None:
        self.cluster = cluster
        self.prefer_nodes = prefer_nodes
        self.specs = cluster.deployment.spec["secrets"]
        self.salt = entropy.token_hex()
        self.local = secrets.values(cluster.loaded, self.specs)
        # The value that this change has replaced, and the version that replaced it.
        self._replaced: dict[str, tuple[str, SecretVersion]] = {}
        if not prefer_nodes:
            self._refuse_unsafe(self.local)

    def changes(self, fleet: Fleet) -> SecretChanges:
        """How the nodes' secrets differ from those that are to count."""
        stands = {file: standing(fleet, file) for file in self.specs}
        holders = {file: self._holding_another_value(fleet, file, stand) for file, stand in stands.items()}
        changed = {file: hosts for file, hosts in holders.items() if hosts}
        # A server that reads its secret as it starts is restarted, and the plan says why.
        read_at_start = {
            file for _, server in self.cluster.deployment.servers() for file in server["secrets"]
        }
        restarting = read_at_start & changed.keys()
        news = [
            f"the secret {file} has a new value"
            for file, stand in stands.items()
            if file not in restarting and (file in changed or self._is_news(file, stand))
        ]
        unset = [file for file in self.specs if not self._is_generated(file) and file not in self.local]
        key_counts = (
            self._key_counts(file, stand) for file, stand in stands.items() if name_of(file) == CLIENT_KEYS
        )
        revoked = [
            file for file, stand in stands.items() if stand.is_revoked and not self._uses_local(file, stand)
        ]
        return SecretChanges(
            changed,
            news,
            uncompared=[] if self.prefer_nodes else unset,
            keys=next(key_counts, None),
            revoking=_key_names(self._to_revoke(fleet)),
            still_revoked=_key_names(revoked),
        )

    def require(self, fleet: Fleet, files: Collection[str]) -> None:
        """Refuse unless each of these secrets can be had, from this machine or from a node."""
        stands = {file: standing(fleet, file) for file in files if not self._is_generated(file)}
        if self.prefer_nodes:
            self._refuse_unsafe([file for file, stand in stands.items() if self._uses_local(file, stand)])
        for file, stand in stands.items():
            if self._uses_local(file, stand) or stand.is_revoked:
                continue
            if not stand.current and self._outdated(fleet, file, stand):
                why = "no node that was reached is sure to have its latest value" if stand.copies else None
                raise Refusal(
                    secrets.unset(self.cluster.loaded, self.specs[file], why or "no node has that secret yet")
                )
            is_engines_key = file in engine_keys(self.cluster.deployment.spec)
            if is_engines_key and stand.current and len(stand.current.held["keys"]) > 1:
                message = "the nodes hold several keys, and without a gateway an engine takes only one"
                raise Refusal(
                    Finding("secret-unset", message, "Set one key, and apply that release's profile.")
                )

    def deliver(self, fleet: Fleet, files: Collection[str]) -> None:
        """Send these secrets over the sessions' standard input, unseen by Ansible and by process lists."""
        values: dict[str, str] = {}
        versions: dict[str, SecretVersion] = {}
        for file in files:
            stand = standing(fleet, file)
            is_local = self._uses_local(file, stand)
            newest = latest(stand.known)
            if is_local or self._outdated(fleet, file, stand):
                values[file] = self.local[file] if is_local else self._from_nodes(stand)
            # What nodes held before there were versions may be stale, and so is not made the latest.
            if file in values and (is_local or stand.known or not stand.copies):
                versions[file] = version_for(values[file], stand.known, entropy.token_hex(16))
            elif len(newest) == 1:
                versions[file] = newest[0]
            if is_local and stand.current and stand.current.held["fingerprint"] != self._right(file, stand):
                self._replaced[file] = self._reveal(stand.current), versions[file]
        if failures := self._send(fleet, values, versions):
            raise Refusal(*failures)

    def revoke(self, fleet: Fleet) -> None:
        """Give the named keys that have left the profile the empty value, also on nodes that missed that."""
        versions = self._missed_revocations(fleet)
        for file in self._to_revoke(fleet):
            stand = standing(fleet, file)
            versions[file] = version_for(REVOKED, stand.known, entropy.token_hex(16))
            if stand.current:
                self._replaced[file] = self._reveal(stand.current), versions[file]
        if failures := self._send(fleet, dict.fromkeys(versions, REVOKED), versions):
            raise Refusal(*failures)

    @property
    def replaced(self) -> list[str]:
        """The secrets to which this change has given a new value."""
        return sorted(self._replaced)

    def put_back(self, fleet: Fleet) -> list[Finding]:
        """Give those secrets their values back. A node that had missed an earlier change keeps that one."""
        values = {file: value for file, (value, _) in self._replaced.items()}
        versions = {
            file: version_for(value, [version], entropy.token_hex(16))
            for file, (value, version) in self._replaced.items()
        }
        return self._send(fleet, values, versions)

    def _send(
        self, fleet: Fleet, values: dict[str, str], versions: dict[str, SecretVersion]
    ) -> list[Finding]:
        """Each value to the hosts that need it, and the versions to all."""
        news = {name_of(file): version for file, version in versions.items()}
        calls = {
            host: node_secrets.deliver.given(
                {file: value for file, value in values.items() if self._goes_to(fleet, file, host)}, news
            )
            for host in fleet.observed
            if (values or news) and (host in self.cluster.deployment.hosts or host in fleet.records)
        }
        return self.cluster.gather(calls)[1]

    def _goes_to(self, fleet: Fleet, file: str, host: str) -> bool:
        """Whether a host needs a secret, or holds a key that is being revoked."""
        if file in self.specs:
            return host in self.specs[file]["hosts"]
        return file in fleet.observed[host]["secrets"]

    def _withdrawn(self, fleet: Fleet) -> list[str]:
        """The named keys that a node knows of, and that this release does not name."""
        known = {file for node in fleet.observed.values() for file in node["secret_versions"]}
        return sorted(filter(key_name, known - self.specs.keys()))

    def _to_revoke(self, fleet: Fleet) -> list[str]:
        """A rollback revokes nothing: it only leaves out the keys that its release does not name."""
        withdrawn = () if self.prefer_nodes else self._withdrawn(fleet)
        return [file for file in withdrawn if not standing(fleet, file).is_revoked]

    def _missed_revocations(self, fleet: Fleet) -> dict[str, SecretVersion]:
        """Those of which some node does not know. It may outlast all the nodes that do."""
        return {
            file: version
            for file in self._withdrawn(fleet)
            for version in latest(standing(fleet, file).known)
            if is_version(version, REVOKED)
            if any(node["secret_versions"].get(file) != version for node in fleet.observed.values())
        }

    def _is_generated(self, file: str) -> bool:
        return not (self.specs[file]["env"] or self.specs[file]["file"])

    def _uses_local(self, file: str, stand: Standing) -> bool:
        return file in self.local and not (self.prefer_nodes and (stand.current or stand.is_revoked))

    def _right(self, file: str, stand: Standing) -> str | None:
        """The fingerprint of the value that counts, if there is one."""
        if self._uses_local(file, stand):
            return fingerprint(self.salt, self.local[file])
        if stand.is_revoked:
            return fingerprint(self.salt, REVOKED)
        return stand.current.held["fingerprint"] if stand.current else None

    def _outdated(self, fleet: Fleet, file: str, stand: Standing) -> list[str]:
        """The hosts that need this secret, and do not hold the value that counts."""
        right = self._right(file, stand)
        holders = {
            copy.host for copy in stand.copies if copy.file == file and copy.held["fingerprint"] == right
        }
        return [host for host in self.specs[file]["hosts"] if host in fleet.observed and host not in holders]

    def _holding_another_value(self, fleet: Fleet, file: str, stand: Standing) -> list[str]:
        return [
            host for host in self._outdated(fleet, file, stand) if file in fleet.observed[host]["secrets"]
        ]

    def _is_news(self, file: str, stand: Standing) -> bool:
        """Whether the nodes have to learn of this machine's value, as when its only holder is excluded."""
        if not self._uses_local(file, stand):
            return False
        is_doubted = any(copy.file == file and copy.host in self.specs[file]["hosts"] for copy in stand.old)
        return is_doubted or not all(is_version(known, self.local[file]) for known in latest(stand.known))

    def _key_counts(self, file: str, stand: Standing) -> KeyCounts | None:
        if self._uses_local(file, stand) and (stand.copies or not stand.known):
            after = {fingerprint(self.salt, key) for key in listed_keys(self.local[file])}
        elif stand.current:
            after = set(stand.current.held["keys"])
        else:
            return None
        anywhere = {key for copy in stand.copies for key in copy.held["keys"]}
        before = set(stand.current.held["keys"]) if stand.current else anywhere
        counts = KeyCounts(come=len(after - before), go=len(anywhere - after), stay=len(after & before))
        return counts if counts.come or counts.go else None

    def _from_nodes(self, stand: Standing) -> str:
        """The latest value. A generated secret that has none takes the most common, or is made now."""
        if stand.is_revoked:
            return REVOKED
        votes = Counter(copy.held["fingerprint"] for copy in stand.copies)
        source = stand.current or max(
            stand.copies, key=lambda copy: votes[copy.held["fingerprint"]], default=None
        )
        return self._reveal(source) if source else entropy.token_hex()

    def _reveal(self, copy: Copy) -> str:
        return self.cluster.one(copy.host, node_secrets.reveal.given([copy.file]))[copy.file]

    def _refuse_unsafe(self, files: Collection[str]) -> None:
        """Check the keys and certificates that are to go from this machine to the nodes."""
        values = {file: secrets.as_typed(self.cluster.loaded, self.specs[file]) for file in files}
        if found := credentials.problems(self.cluster.deployment.spec, values):
            finding = self.cluster.loaded.finding
            raise Refusal(*(finding(each.code, each.setting, each.message, each.fix) for each in found))


def _key_names(files: Collection[str]) -> list[str]:
    return [name for file in files if (name := key_name(file))]
