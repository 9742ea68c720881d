"""Has the toolchain that ./dev installs pack the wheel. Nothing is compiled."""

import os
import subprocess
from pathlib import Path
from typing import Any


def build_wheel(
    wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None
) -> str:
    root = Path(__file__).resolve().parents[2]
    # pip's isolation would hide the toolchain's own Python packages from it.
    plain = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    script = root / "Tools/Dev/remote_wheel.py"
    command = ["bash", str(root / "dev"), "exec", "python", "-B", str(script), wheel_directory]
    return subprocess.check_output(command, env=plain, text=True).strip()
