"""Unpacks a part of each listed source archive in PREFIX/src, where CMake finds it.

Usage: fetch_sources.py LIST PREFIX

`pip download` would build each package to learn its metadata, so this uses only pip's finder, which
follows the user's index, proxy and certificates.
"""

import hashlib
import importlib
import io
import sys
import tarfile
from pathlib import Path, PurePosixPath


def _download(name: str, version: str) -> bytes:
    command = importlib.import_module("pip._internal.commands").create_command("download")
    options, _ = command.parse_args(["--no-binary", ":all:"])
    with command.main_context():
        session = command.get_default_session(options)
        for found in command._build_package_finder(options, session).find_all_candidates(name):
            if str(found.version) == version:
                response = session.get(found.link.url, headers={"Accept-Encoding": "identity"})
                response.raise_for_status()
                return bytes(response.content)
    sys.exit(f"The package index has no source archive of {name} {version}")


def _unpack(archive: bytes, part: PurePosixPath, folder: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        for member in files:
            if (path := PurePosixPath(member.name)).is_relative_to(part):
                inside = member.replace(name=str(path.relative_to(part.parent)))
                files.extract(inside, folder, filter="data")


def main() -> None:
    listing, prefix = map(Path, sys.argv[1:])
    for line in listing.read_text().splitlines():
        if line.startswith("#"):
            continue
        name, version, digest, part = line.split()
        archive = _download(name, version)
        if hashlib.sha256(archive).hexdigest() != digest:
            sys.exit(f"The source archive of {name} {version} is not the one that {listing} pins")
        _unpack(archive, PurePosixPath(f"{name}-{version}", part), prefix / "src")


if __name__ == "__main__":
    main()
