"""Installs ThirdParty/servers.txt in the cache, and runs its S3 server on loopback."""

import contextlib
import fcntl
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import zlib
from pathlib import Path

from front import Request, port_origin

ROOT = Path(__file__).resolve().parents[2]
LISTING = ROOT / "ThirdParty/servers.txt"
KEY_ID, SECRET = "KILNTESTKEYID", "kiln/test+secret"
BUCKET = "lake"


def install() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kiln-dev"
    folder = cache / f"servers-{zlib.crc32(LISTING.read_bytes()):08x}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            command = [
                sys.executable,
                ROOT / "Tools/Dev/create_environment.py",
                LISTING,
                folder / "env",
            ]
            if conda := next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), ""):
                channel = ["--override-channels", "-c", "conda-forge"]
                command = [
                    conda,
                    "create",
                    "-y",
                    "-q",
                    "-p",
                    folder / "env",
                    *channel,
                    "--file",
                    LISTING,
                ]
            subprocess.run(command, check=True, stdout=sys.stderr)
            (folder / "installed").touch()
    return folder / "env/bin/weed"


def secret(address: str, key_id: str = KEY_ID, key: str = SECRET, kind: str = "OR REPLACE") -> str:
    """SQL that sends every s3:// URL to this address."""
    return (
        f"CREATE {kind} SECRET lake (TYPE s3, KEY_ID '{key_id}', SECRET '{key}', "
        f"ENDPOINT '{address}', URL_STYLE 'path', USE_SSL false, REGION 'us-east-1')"
    )


class Seaweed:
    """One empty bucket, which takes only the keys above."""

    def __init__(self, program: Path, folder: Path) -> None:
        names = [
            f"{part}.port{kind}"
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        ]
        with contextlib.ExitStack() as held:
            free = (held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names)
            ports = {name: each.getsockname()[1] for name, each in zip(names, free, strict=True)}
        self.sockets = [
            Path(f"/tmp/seaweedfs-{name.partition('.')[0]}-grpc-{port}.sock")
            for name, port in ports.items()
            if name.endswith("grpc")
        ]
        self.port = ports["s3.port"]
        keys = [{"accessKey": KEY_ID, "secretKey": SECRET}]
        user = {"name": "kiln", "credentials": keys, "actions": ["Admin", "Read", "List", "Write"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        options = ports | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "s3.ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.telemetry.url": "",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 1024,
            "volume.minFreeSpace": "0",
            "s3.port.iceberg": 0,
            "s3.config": folder / "s3.json",
            "s3.localSocket": folder / "s3.sock",
            "filer.localSocket": folder / "filer.sock",
        }
        self.output = folder / "log"
        with self.output.open("w") as log:
            self.process = subprocess.Popen(
                [
                    program,
                    "server",
                    "-s3",
                    *(f"-{name}={value}" for name, value in options.items()),
                ],
                cwd=folder,
                env={"HOME": str(folder), "TMPDIR": str(folder)},
                stdout=log,
                stderr=log,
            )
        try:
            self._make_bucket(ports["filer.port"])
        except BaseException:
            self.close()
            raise

    def _make_bucket(self, filer: int) -> None:
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                socket.create_connection(("127.0.0.1", self.port)).close()
                request = Request("POST", f"/buckets/{BUCKET}/", {}, b"")
                if port_origin(filer)(request).status == 201:
                    return
            time.sleep(0.1)
        raise RuntimeError(f"The S3 server did not start:\n{self.output.read_text()[-3000:]}")

    def hosts(self) -> set[str]:
        """Both ends of each of its network sockets, as the kernel spells them."""
        own = set()
        for descriptor in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                own.add(str(descriptor.readlink()))
        tables = (Path("/proc/net", name) for name in ("tcp", "tcp6", "udp", "udp6"))
        rows = [
            line.split()
            for table in tables
            if table.exists()
            for line in table.read_text().splitlines()[1:]
        ]
        ends = (end for row in rows if f"socket:[{row[9]}]" in own for end in row[1:3])
        return {end.partition(":")[0] for end in ends if not end.endswith(":0000")}

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        for each in self.sockets:
            each.unlink(missing_ok=True)
