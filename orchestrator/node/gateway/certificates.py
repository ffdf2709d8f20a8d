"""Reading the user's TLS certificate. The standard library has no parser for one, so here is a small one."""

from __future__ import annotations

import base64
import ipaddress
import os
import re
import ssl
import threading
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta, timezone
from typing import Iterator, NamedTuple

# DER tags and the extension's identifier, from RFC 5280.
_VERSION = 0xA0
_EXTENSIONS = 0xA3
_UTC_TIME = 0x17
_DNS_NAME = 0x82
_IP_ADDRESS = 0x87
_SUBJECT_ALT_NAME = bytes([0x55, 0x1D, 0x11])
NOTICE = timedelta(days=14)


class Certificate(NamedTuple):
    valid_from: datetime
    valid_until: datetime
    # The subject's alternative names and addresses. Clients no longer read the common name.
    names: list[str]

    def fits(self, name: str) -> bool:
        with suppress(ValueError):
            return str(ipaddress.ip_address(name)) in self.names
        name = name.lower()
        return name in self.names or f"*.{name.partition('.')[2]}" in self.names

    def lapse(self, now: datetime) -> str | None:
        """Why it is not valid at this time, or None."""
        if now > self.valid_until:
            return f"expired on {in_words(self.valid_until)}"
        return f"is not valid before {in_words(self.valid_from)}" if now < self.valid_from else None

    def expires_soon(self, now: datetime) -> bool:
        """Whether it is due for renewal. A short-lived one gets less notice, or it would always be due."""
        return self.valid_until - now < min(NOTICE, (self.valid_until - self.valid_from) / 4)


def in_words(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%d %H:%M UTC")


def from_pem(text: str) -> Certificate:
    return from_der(der_of(text))


def der_of(text: str) -> bytes:
    """The first certificate in the text. Raises ValueError if there is none."""
    match = re.search(r"-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----", text)
    if not match:
        raise ValueError("no certificate")
    return base64.b64decode(match[1])


def from_der(data: bytes) -> Certificate:
    try:
        signed = _elements(_elements(data)[0].content)[0]
        fields = [field for field in _elements(signed.content) if field.tag != _VERSION]
        _serial, _algorithm, _issuer, validity, _subject, _key, *optional = fields
        valid_from, valid_until = map(_time, _elements(validity.content))
        names = [name for field in optional if field.tag == _EXTENSIONS for name in _names(field)]
    except IndexError:
        raise ValueError("not a certificate") from None
    return Certificate(valid_from, valid_until, names)


def is_pair(certificate: str, key: str) -> bool:
    """Whether these are a certificate and its key in PEM, with no passphrase."""
    with _as_path(certificate) as certificate_path, _as_path(key) as key_path:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate_path, key_path, lambda: "")
        except OSError:
            return False
    return True


@contextmanager
def _as_path(text: str) -> Iterator[str]:
    """A pipe that holds the text. The ssl module reads only paths, and a private key stays off the disk."""
    reading, writing = os.pipe()

    def write() -> None:
        with suppress(BrokenPipeError), open(writing, "wb") as pipe:
            pipe.write(f"{text}\n".encode(errors="replace"))

    threading.Thread(target=write, daemon=True).start()
    try:
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)


class _Element(NamedTuple):
    tag: int
    content: bytes


def _elements(data: bytes) -> list[_Element]:
    """Split DER into its elements, each a tag, a length and that many bytes."""
    found = []
    while data:
        tag = data[0]
        length = data[1]
        start = 2
        if length & 0x80:  # the rest of this byte says how many bytes the length takes
            start += length & 0x7F
            length = int.from_bytes(data[2:start], "big")
        if start + length > len(data):
            raise ValueError("cut short")
        found.append(_Element(tag, data[start : start + length]))
        data = data[start + length :]
    return found


def _time(element: _Element) -> datetime:
    text = element.content.decode("ascii")
    if element.tag == _UTC_TIME:
        text = ("19" if text >= "50" else "20") + text
    return datetime.strptime(text, "%Y%m%d%H%M%SZ").replace(tzinfo=timezone.utc)


def _names(extensions: _Element) -> Iterator[str]:
    for extension in _elements(_elements(extensions.content)[0].content):
        identifier, *_, value = _elements(extension.content)
        if identifier.content == _SUBJECT_ALT_NAME:
            for name in _elements(_elements(value.content)[0].content):
                if name.tag == _DNS_NAME:
                    yield name.content.decode("ascii").lower()
                elif name.tag == _IP_ADDRESS:
                    yield str(ipaddress.ip_address(name.content))
