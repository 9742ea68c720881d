"""The wheel's build backend: scikit-build-core, with the toolchain that ./dev installs.

With KILN_TOOLCHAIN=system it uses the compiler and libraries that CMake finds by itself.
"""

import functools
import os
import platform
import subprocess
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import build_sdist, get_requires_for_build_sdist

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]


@functools.cache
def _use_toolchain() -> None:
    if os.environ.get("KILN_TOOLCHAIN") == "system":
        return
    # pip's isolation would hide the toolchain's own Python packages from it.
    plain = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    dev = Path(__file__).resolve().parents[2] / "dev"
    listing = subprocess.check_output(["bash", dev, "exec", "env", "-0"], env=plain, text=True)
    os.environ.update(entry.partition("=")[::2] for entry in listing.split("\0") if entry)
    os.environ.setdefault("SKBUILD_CMAKE_ARGS", "--preset=release")
    # All else that the wheel needs is in it, and the toolchain builds for this C library.
    os.environ.setdefault("_PYTHON_HOST_PLATFORM", f"manylinux_2_34_{platform.machine()}")


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    _use_toolchain()
    return build.get_requires_for_build_wheel(config_settings)


def build_wheel(
    wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None
) -> str:
    _use_toolchain()
    return build.build_wheel(wheel_directory, config_settings, metadata_directory)
