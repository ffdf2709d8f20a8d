"""Many host names in few words."""

import re
from collections import defaultdict
from collections.abc import Iterable

_NUMBERED = re.compile(r"(.*?)(\d{1,9})(\D*)")


def ranges(hosts: Iterable[str]) -> list[str]:
    """gpu-01, gpu-02 and gpu-03 become gpu-[01:03], as a profile would write them."""
    families: dict[tuple[str, str], list[str]] = defaultdict(list)
    for host in set(hosts):
        match = _NUMBERED.fullmatch(host)
        families[(match[1], match[3]) if match else (host, "")].append(match[2] if match else "")
    written = []
    for (prefix, suffix), numbers in sorted(families.items()):
        runs: list[list[str]] = []
        for number in sorted(numbers, key=lambda digits: (len(digits), digits)):
            if runs and runs[-1][-1] and number == str(int(runs[-1][-1]) + 1).zfill(len(runs[-1][0])):
                runs[-1].append(number)
            else:
                runs.append([number])
        for run in runs:
            spelled = [f"[{run[0]}:{run[-1]}]"] if len(run) > 2 else run
            written += [f"{prefix}{number}{suffix}" for number in spelled]
    return written


def listed(names: list[str], most: int = 6) -> str:
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def spans(numbers: Iterable[int]) -> str:
    """0, 1, 2 and 5 become 0-2, 5."""
    runs: list[list[int]] = []
    for number in sorted(numbers):
        if runs and runs[-1][-1] == number - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
