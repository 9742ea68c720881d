"""Joins the descriptors in modules that protoc wrote for Python, without running those.

Usage: descriptors.py OUTPUT MODULE...

Each FileDescriptorProto follows its length, which takes four bytes, the least first.
"""

import ast
import sys
from pathlib import Path


def _descriptor(module: Path) -> bytes:
    for node in ast.walk(ast.parse(module.read_text())):
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "AddSerializedFile":
            return bytes(ast.literal_eval(node.args[0]))
    sys.exit(f"{module} holds no descriptor")


if __name__ == "__main__":
    output, *modules = map(Path, sys.argv[1:])
    files = map(_descriptor, modules)
    output.write_bytes(b"".join(len(file).to_bytes(4, "little") + file for file in files))
