"""The limits that Linux's control groups put on this process, as under Docker or Slurm.

A limit holds for a group and all below it, so each group up to the root counts.
"""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

PROCESS = Path("/proc/self")

_MEMORY_FILES = [
    # The limit, the usage, and how memory.stat starts the counts that include the groups below.
    ("memory.max", "memory.current", ""),
    ("memory.high", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),  # Version 1
]


def free_memory() -> float:
    """The bytes that every group still allows. The file cache gives way, so it counts as free."""
    free = math.inf
    for group in _groups(PROCESS, "memory"):
        for limit_file, usage_file, prefix in _MEMORY_FILES:
            for limit in _numbers(group / limit_file):
                counts = _words(group / "memory.stat")
                cached = sum(
                    int(count)
                    for name, count in zip(counts[::2], counts[1::2], strict=False)
                    if name in (f"{prefix}active_file", f"{prefix}inactive_file")
                )
                used = max(sum(_numbers(group / usage_file)) - cached, 0)
                # A group at its limit may still swap, and small queries must go on.
                free = min(free, max(limit - used, limit // 8))
    return free


def cpu_quota() -> float:
    """The cores' worth of time that every group allows."""
    return _cpu_quota(PROCESS)


@cache
def _cpu_quota(process: Path) -> float:
    quota = math.inf
    for group in _groups(process, "cpu"):
        version_1 = _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        match _numbers(group / "cpu.max") or version_1:
            case [time, period]:
                quota = min(quota, time / period)
    return quota


def _groups(process: Path, controller: str) -> Iterator[Path]:
    """The folders of the process's group and of its ancestors, as far as they are mounted."""
    own = {}
    for line in _text(process / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(",") or not controllers:
            own["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in _text(process / "mountinfo").splitlines():
        mount, _, source = line.partition(" - ")
        kind, *_, options = source.split(" ")
        if kind in own and (kind == "cgroup2" or controller in options.split(",")):
            # A container often has only its own part of the hierarchy.
            root, folder = (Path(_unescaped(field)) for field in mount.split(" ")[3:5])
            below = own[kind].relative_to(root) if own[kind].is_relative_to(root) else Path()
            yield from (folder / group for group in (below, *below.parents))


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def _text(path: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _numbers(path: Path) -> list[int]:
    """The counts in a file. No limit is written as `max` or -1, which is not one."""
    return [int(word) for word in _words(path) if word.isdigit()]
