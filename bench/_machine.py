"""The hardware and software that a figure was measured on."""

import contextlib
import importlib.metadata
import os
import platform
from pathlib import Path
from typing import Any

_PACKAGES = ("numpy", "pyarrow")


def describe(peers: dict[str, str] | None = None) -> dict[str, Any]:
    import feat
    import feat_core

    versions = {"feat": feat.__version__, "Python": platform.python_version()}
    versions |= {name: importlib.metadata.version(name) for name in _PACKAGES}
    return {
        "processor": _processor(),
        "cores": usable_cores(),
        "system": f"{platform.system()} {platform.machine()}",
        "simd": feat_core.simd_path(),
        "load": os.getloadavg()[1] if hasattr(os, "getloadavg") else None,  # shows a busy machine
        "versions": versions | (peers or {}),
    }


def sentence(machine: dict[str, Any]) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    hardware = f"{machine['processor']}, {machine['cores']} cores, {machine['system']}"
    load = "" if machine.get("load") is None else f", load average {machine['load']:.1f}"
    return f"Measured on {hardware}, {machine['simd']} path{load}. {versions}."


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _processor() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or "an unknown processor"
