"""Source archives from the package index. Tools/Dev/fetch_sources.py uses this file too.

`pip download` would build a package to learn its metadata, so this uses only pip's finder, which
follows the user's index, proxy and certificates.
"""

import importlib
import importlib.util
import io
import os
import shutil
import sys
import tarfile
from pathlib import Path, PurePosixPath


def download(name: str, version: str) -> bytes:
    if importlib.util.find_spec("pip") is None:
        sys.exit(f"Fetching the sources of {name} needs pip: {sys.executable} -m ensurepip")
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


def unpack(archive: bytes, part: PurePosixPath, destination: Path) -> None:
    """Writes a file of the archive, or a folder's files, as `destination`."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        for member in files:
            path = PurePosixPath(member.name)
            if member.isfile() and path.is_relative_to(part) and ".." not in path.parts:
                file = destination / path.relative_to(part)
                file.parent.mkdir(parents=True, exist_ok=True)
                content = files.extractfile(member)
                assert content is not None
                with file.open("wb") as out:
                    shutil.copyfileobj(content, out)
                os.utime(file, (member.mtime, member.mtime))
