"""Nodes from an existing Ansible inventory, as ansible-inventory reads it."""

import codecs
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from orchestrator.findings import Finding, Refusal, did_you_mean
from orchestrator.profile.hosts import MAX_NODES, NAME
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.schema.nodes import NodeEntry

FILE, GROUP = ("inventory", "file"), ("inventory", "group")
TIMEOUT_SECONDS = 60
SETTINGS = {
    # No scripts or cloud plugins: checking a profile runs nobody's code, and gives the same nodes each time.
    "ANSIBLE_INVENTORY_ENABLED": "yaml,ini,toml",
    "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true",
    "ANSIBLE_INVENTORY_UNPARSED_FAILED": "true",
    "ANSIBLE_NOCOLOR": "true",
    "PYTHONWARNINGS": "ignore",
    # Ansible refuses to start in a locale that is not UTF-8, as cron's is.
    "LC_ALL": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
}
# A node's keys that a host variable m3_KEY sets.
OWN_KEYS = ("fabric_address", "fabric_interface", "devices", "group")
READ_VARIABLES = {
    "ansible_connection",
    *(f"ansible{ssh}_{part}" for ssh in ("", "_ssh") for part in ("user", "host", "port")),
    *(f"m3_{key}" for key in OWN_KEYS),
}
VARIABLE_FOLDERS = ("group_vars", "host_vars")
SSH_ARGUMENTS = ("ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args")


def read_inventory(loaded: LoadedProfile, read: Callable[[Path], bytes] = Path.read_bytes) -> list[NodeEntry]:
    """Read the nodes of an Ansible inventory. `read` may give the file as of a git revision."""
    assert loaded.profile.inventory
    group = loaded.profile.inventory.group
    listing = _listing(loaded, read)
    children = {child for entry in listing.values() for child in entry.get("children", [])}
    groups = {*listing, *children} - {"_meta"}
    if group not in groups:
        fix = did_you_mean(group, groups, f"Its groups are {', '.join(sorted(groups)[:20])}.")
        raise Refusal(loaded.finding("inventory", GROUP, f"the inventory has no group {group}", fix))
    names = sorted(_members(listing, group))
    if not 0 < len(names) <= MAX_NODES:
        message = f"the inventory's group {group} has {len(names)} hosts"
        raise Refusal(loaded.finding("inventory", GROUP, message, f"Name a group of 1 to {MAX_NODES}."))
    entries, findings = [], []
    for name in names:
        try:
            entries.append(_entry(name, listing["_meta"]["hostvars"].get(name, {})))
        except ValueError as error:
            findings.append(_host_finding(loaded, name, error))
    if findings:
        raise Refusal(*findings)
    return entries


def _listing(loaded: LoadedProfile, read: Callable[[Path], bytes]) -> dict[str, Any]:
    path = loaded.local_path(FILE)
    search = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    program = shutil.which("ansible-inventory", path=search) or "ansible-inventory"
    try:
        with _source(path, read) as source:
            done = subprocess.run(
                [program, "--list", f"--inventory={source}"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                env=os.environ | SETTINGS,
                timeout=TIMEOUT_SECONDS,
            )
    except (OSError, subprocess.TimeoutExpired) as error:
        message = f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        raise Refusal(loaded.finding("file-unreadable", FILE, message, "Check the path.")) from None
    if done.returncode and re.search("no vault secrets|Decryption failed", done.stderr):
        message = f"{path} or a file of its variables is encrypted, and Ansible has no password that opens it"
        fix = "Set ANSIBLE_VAULT_PASSWORD_FILE, or vault_password_file in ansible.cfg."
        raise Refusal(loaded.finding("inventory", FILE, message, fix))
    if done.returncode:
        fix = (
            f"Correct it until `ansible-inventory -i {path} --list` works. Only INI, YAML and TOML are read."
        )
        finding = loaded.finding("inventory", FILE, f"Ansible cannot read {path} as an inventory", fix)
        # Each reason is cut where it starts to quote the file, which may hold passwords.
        reasons = re.findall(
            r"^\[(?:ERROR|WARNING)\]: (?:.*? plugin: )?(.*?)(?:['\"]|, got|$)", done.stderr, re.M
        )
        detail = "\n".join(reasons[:6]).replace(str(source), str(path))
        raise Refusal(finding._replace(detail=detail))
    return dict(json.loads(done.stdout, object_hook=lambda value: value.get("__ansible_unsafe", value)))


@contextmanager
def _source(path: Path, read: Callable[[Path], bytes]) -> Iterator[Path]:
    """A copy of the inventory, without what would make Ansible misread it or give up."""
    with tempfile.TemporaryDirectory() as temporary:
        # Ansible tells the format by a suffix in lower case.
        copy = Path(temporary, f"inventory{path.suffix.lower()}")
        if path.is_dir():
            _copy_folder(path, copy)
        else:
            _copy_text(read(path), copy)
            for variables in VARIABLE_FOLDERS:
                if (path.parent / variables).is_dir():
                    Path(temporary, variables).symlink_to((path.parent / variables).absolute())
        yield copy


def _copy_folder(folder: Path, copy: Path) -> None:
    copy.mkdir()
    for path in folder.glob("[!.]*"):
        if path.name in VARIABLE_FOLDERS:
            (copy / path.name).symlink_to(path.absolute())
        elif path.is_dir():
            _copy_folder(path, copy / path.name)
        # A file that cannot be read stops us, lest its hosts be taken for removed. An empty one has none.
        elif re.search(rb"(?m)^(?!---\s*$|\.\.\.\s*$)[ \t]*[^\s#;]", content := path.read_bytes()):
            _copy_text(content, copy / path.name)


def _copy_text(content: bytes, copy: Path) -> None:
    # Ansible would take a byte order mark for part of the first line.
    copy.write_bytes(content.removeprefix(codecs.BOM_UTF8))


def _members(listing: Mapping[str, Any], group: str) -> set[str]:
    hosts: set[str] = set()
    waiting, seen = [group], {group}
    while waiting:
        entry = listing.get(waiting.pop(), {})
        hosts.update(entry.get("hosts", []))
        waiting += set(entry.get("children", [])) - seen
        seen.update(waiting)
    return hosts


def _entry(name: str, variables: Mapping[str, Any]) -> NodeEntry:
    for key in variables.keys() - READ_VARIABLES:
        if (meant := key.strip().lower()) in READ_VARIABLES:
            raise ValueError(f"{key!r} would be ignored; it is spelled {meant}")
    own = _own_keys(variables)
    connection = str(_setting(variables, "ansible_connection") or "ssh").rpartition(".")[2]
    if connection == "local":
        return NodeEntry(host="localhost", **own)
    if connection not in ("ssh", "smart", "paramiko", "paramiko_ssh"):
        raise ValueError(f"ansible_connection is {connection}, not ssh or local")
    for key in SSH_ARGUMENTS:
        if _chooses_login(str(variables.get(key, ""))):
            raise ValueError(f"{key} sets what belongs in ansible_user, ansible_host or ansible_port")
    user = _setting(variables, "ansible_ssh_user", "ansible_user")
    port = _setting(variables, "ansible_ssh_port", "ansible_port")
    destination = _setting(variables, "ansible_ssh_host", "ansible_host")
    # Ansible hands `account@address` to ssh as it is, and ssh prefers the account that it was given apart.
    account, _, address = str(destination or name).rpartition("@")
    user = user or account
    label = name.rpartition("@")[2]
    # A name such as `GPU Node 1` cannot name a folder, so that node goes by its address.
    is_labelled = destination and (NAME.fullmatch(label) or _is_ipv6(label))
    host = (f"{user}@" if user else "") + _bracketed(label if is_labelled else address)
    return NodeEntry(
        host=host + (f":{port}" if port else ""), hostname=_bracketed(address) if is_labelled else None, **own
    )


def _own_keys(variables: Mapping[str, Any]) -> dict[str, Any]:
    """A node's keys from its m3_ variables."""
    own = {key: value for key in OWN_KEYS if (value := _setting(variables, f"m3_{key}")) is not None}
    if "group" in own:
        own["group"] = str(own["group"])
    return own


def _setting(variables: Mapping[str, Any], *keys: str) -> Any:
    """The value of the first of these variables that is set."""
    key = next((key for key in keys if variables.get(key) is not None), None)
    if key and (isinstance(variables[key], dict) or "{{" in str(variables[key])):
        raise ValueError(f"{key} is a template or is encrypted")
    return variables[key] if key else None


def _bracketed(host: str) -> str:
    return f"[{host}]" if _is_ipv6(host) else host


def _is_ipv6(host: str) -> bool:
    return host.count(":") > 1 and bool(re.fullmatch(r"[0-9a-fA-F:.]+", host))


def _chooses_login(ssh_arguments: str) -> bool:
    """Whether these options name an account, address or port, which ignoring them would drop."""
    words = shlex.split(ssh_arguments)
    return any(re.match(r"-[lp]|(-o)?(?i:user|hostname|port)[= ]", word) for word in words)


def _host_finding(loaded: LoadedProfile, name: str, error: ValueError) -> Finding:
    reason = str(error)
    if isinstance(error, ValidationError):
        reason = "; ".join(f"{each['loc'][0]}: {each['msg']}" for each in error.errors())
    fix = "Give it plain values in the inventory, or list the hosts under `nodes`."
    return loaded.finding("inventory", FILE, f"the inventory's host {name} cannot be used: {reason}", fix)
