"""The machines, and how to reach them."""

import ipaddress
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from orchestrator.profile import ranges
from orchestrator.profile.hosts import ACCOUNT, HostError, expand
from orchestrator.profile.schema.base import Port, Secret, Section, Text, problem

MAX_DEVICES = 1024


def _host(value: str) -> str:
    try:
        expand(value)
    except HostError as error:
        raise problem(error.message, error.fix) from None
    return value


def _address(value: str) -> str:
    try:
        return str(ipaddress.ip_address(value))
    except ValueError:
        raise problem(f"{value!r} is not an IP address", "Give one address, with no mask or port.") from None


def _word(value: str) -> str:
    if not re.fullmatch(r"\w[\w.@-]*", value, re.ASCII):
        raise problem(f"{value!r} is not a plain name", "Use letters, digits and . _ - @ only.")
    return value


def _account(value: str) -> str:
    if not ACCOUNT.fullmatch(value):
        raise problem("this is not an account's name", "Write it as ops, ops@corp.example or CORP\\ops.")
    return value


def _devices(value: Any) -> list[Any]:
    """Spell out ranges. What is no range is left for the checks of a number."""
    devices = []
    for item in value if isinstance(value, list) else [value]:
        if not (isinstance(item, str) and re.fullmatch(ranges.NUMBERS, item.strip(), re.ASCII)):
            devices.append(item)
        elif ":" in item:
            # Ansible's ranges include their end, and Python's do not.
            raise problem(f"{item} may or may not include its end", "Write a range as 0-7, which includes 7.")
        else:
            try:
                devices += ranges.numbers(item, MAX_DEVICES)
            except ValueError as error:
                raise problem(f"the range {item} {error}", "Write a range as 0-7.") from None
    return devices


Devices = Annotated[
    list[Annotated[int, Field(ge=0)]],
    Field(min_length=1),
    BeforeValidator(_devices, json_schema_input_type=list[int | str] | int | str),
]
Host = Annotated[str, AfterValidator(_host)]
Word = Annotated[str, AfterValidator(_word)]


class NodeEntry(Section):
    host: Host
    """An ssh_config alias, `user@host:port`, a host list such as `gpu[01-04,07]`, or `localhost`."""
    hostname: Host | None = None
    """Where SSH connects to, as an address or `user@address:port`. `host` is then only a name."""
    fabric_address: Annotated[str, AfterValidator(_address)] | None = None
    """The address at which other nodes reach this one. Default: discovered."""
    fabric_interface: Word | None = None
    """The interface that carries it. Default: discovered."""
    devices: Devices | None = None
    """The devices that this deployment may use, such as `[0, 1]` or `0-3`. Default: all."""
    group: Word | None = None
    """Nodes of one group form one replica. Needed for several replicas that each span nodes."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return {"host": value} if isinstance(value, str) else value

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: Any) -> dict[str, Any]:
        schema = handler(core_schema)
        handler.resolve_ref_schema(schema)["type"] = ["string", "object"]
        return dict(schema)


class Inventory(Section):
    file: Text
    """An Ansible inventory, read in place of `nodes`."""
    group: Text = "all"
    """The group whose hosts are the nodes."""


class Ssh(Section):
    user: Annotated[str, AfterValidator(_account)] | None = None
    """The account to log in as. Default: what ssh would use."""
    port: Port | None = None
    """The SSH port. Default: what ssh would use."""
    key: Text | None = None
    """A private key file."""
    config: Text | None = None
    """An ssh_config file, read in place of the usual ones."""
    known_hosts: Text | None = None
    """The file of trusted host keys, which `m3deploy trust` writes."""
    become: bool = False
    """Whether to work as root, through sudo."""
    password: Secret | None = None
    """The SSH password, where there is no key."""
    become_password: Secret | None = None
    """The password for sudo."""
    connect_timeout_seconds: Annotated[int, Field(ge=1)] = 10
    """How long a node may take to answer."""
    concurrency: Annotated[int, Field(ge=1, le=256)] = 8
    """Logins under way at once. An sshd with default MaxStartups drops connections beyond 10."""
