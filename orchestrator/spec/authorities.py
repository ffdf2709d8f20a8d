"""The certificates that a download trusts. The helper gets a copy of this file, so it imports no other."""

import os
import re
from contextlib import suppress
from pathlib import Path

CERTIFICATE = r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----"


def trusted_certificates(private: str = "", *files: str) -> str:
    """As one PEM text: `private`, those in `files`, and this machine's own, from its file and folder."""
    import ssl

    system = ssl.get_default_verify_paths()
    folder = os.listdir(system.capath) if system.capath else []
    hashed = [f"{system.capath}/{name}" for name in sorted(folder) if re.fullmatch(r"[0-9a-f]{8}\.\d+", name)]
    found = re.findall(CERTIFICATE, private)
    for path in filter(None, [*files, system.cafile, *hashed]):
        with suppress(OSError):
            found += re.findall(CERTIFICATE, Path(path).read_text(encoding="utf-8", errors="replace"))
    return "".join(f"{certificate}\n" for certificate in dict.fromkeys(found))
