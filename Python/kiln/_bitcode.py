"""Turns what Numba has compiled into LLVM bitcode that needs nothing of this process.

Numba's runtime is replaced. Memory comes from the end of the call's room, where `wanted_bytes`
counts it, and is never freed. So every function gets the `kiln_call` as a first parameter.
"""

from __future__ import annotations

import ctypes
import dataclasses
import functools
import re
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy
from numba import _helperlib, types
from numba.core.compiler_lock import global_compiler_lock
from numba.cpython.unicode_support import _gettyperecord_impl

from .errors import UnsupportedError

# Members of kiln_call: the first two counted in int32_t, and the others in bytes.
ROOM_BYTES, WANTED_BYTES, IS_NULL, FAILED = 2, 3, 16, 17

# A MemInfo has 48 bytes, and begins with its count; its data's address is at 24, its size at 32.
_MEMORY = f"""
define ptr @take(ptr %call, i64 %size) {{
  %at = getelementptr i32, ptr %call, i32 {WANTED_BYTES}
  %used = load i32, ptr %at
  %roomAt = getelementptr i32, ptr %call, i32 {ROOM_BYTES}
  %room = load i32, ptr %roomAt
  %before = zext i32 %used to i64
  %padded = add i64 %size, 32
  %sum = add i64 %before, %padded
  %both = or i64 %sum, %size
  %isHuge = icmp ugt i64 %both, 500000000
  br i1 %isHuge, label %never, label %count
never:
  ret ptr null
count:
  %after = trunc i64 %sum to i32
  %left = sub i32 %room, %after
  %isShort = icmp slt i32 %left, 0
  br i1 %isShort, label %ask, label %give
ask:
  %more = mul i32 %after, 2
  %wanted = add i32 %more, 512
  store i32 %wanted, ptr %at
  ret ptr null
give:
  store i32 %after, ptr %at
  %start = load ptr, ptr %call
  %low = getelementptr i8, ptr %start, i32 %left
  %address = ptrtoint ptr %low to i64
  %negated = sub i64 0, %address
  %skew = and i64 %negated, 31
  %aligned = getelementptr i8, ptr %low, i64 %skew
  ret ptr %aligned
}}
define ptr @NRT_MemInfo_alloc(ptr %call, i64 %size) {{
  %all = call i64 @llvm.uadd.sat.i64(i64 %size, i64 64)
  %info = call ptr @take(ptr %call, i64 %all)
  %failed = icmp eq ptr %info, null
  br i1 %failed, label %done, label %fill
fill:
  %data = getelementptr i8, ptr %info, i32 64
  %dataAt = getelementptr i8, ptr %info, i32 24
  %sizeAt = getelementptr i8, ptr %info, i32 32
  store i64 1, ptr %info
  store ptr %data, ptr %dataAt
  store i64 %size, ptr %sizeAt
  br label %done
done:
  ret ptr %info
}}
define ptr @NRT_MemInfo_alloc_aligned(ptr %call, i64 %size, i32 %alignment) {{
  %info = call ptr @NRT_MemInfo_alloc(ptr %call, i64 %size)
  ret ptr %info
}}
define ptr @NRT_MemInfo_new_varsize_dtor(ptr %call, i64 %size, ptr %destructor) {{
  %info = call ptr @NRT_MemInfo_alloc(ptr %call, i64 %size)
  ret ptr %info
}}
define ptr @NRT_MemInfo_varsize_realloc(ptr %call, ptr %info, i64 %size) {{
  %data = call ptr @take(ptr %call, i64 %size)
  %failed = icmp eq ptr %data, null
  br i1 %failed, label %done, label %move
move:
  %dataAt = getelementptr i8, ptr %info, i32 24
  %sizeAt = getelementptr i8, ptr %info, i32 32
  %old = load ptr, ptr %dataAt
  %oldSize = load i64, ptr %sizeAt
  %kept = call i64 @llvm.umin.i64(i64 %oldSize, i64 %size)
  call void @llvm.memcpy.p0.p0.i64(ptr %data, ptr %old, i64 %kept, i1 false)
  store ptr %data, ptr %dataAt
  store i64 %size, ptr %sizeAt
  br label %done
done:
  ret ptr %data
}}
"""
_DEFINED = re.compile(r'^define [^@]*@("[^"]*"|[^(]*)\(', re.MULTILINE)
_CALLED = re.compile(r'@("[^"]*"|[\w.$]+)\(')
_PAGE = 128


@dataclasses.dataclass
class Routine:
    """A function of Numba's. One with a result also takes the room, and `kiln_call` twice."""

    symbol: str
    compiled: Any
    parameters: list[Any]
    result: Any


def _ir_type(kind: Any) -> str:
    if isinstance(kind, types.Float):
        return "float" if kind.bitwidth == 32 else "double"
    if isinstance(kind, types.Integer):
        return f"i{kind.bitwidth}"
    return {types.boolean: "i1", types.void: "void"}.get(kind, "ptr")


def _without_runtime(ir: str) -> str:
    ir = re.sub(r"^define [^\n]*@NRT_(in|de)cref\(.*?^}$", "", ir, flags=re.MULTILINE | re.DOTALL)
    takes_call = {*_DEFINED.findall(ir), *_DEFINED.findall(_MEMORY)}
    lines = []
    for line in ir.splitlines():
        if not line.startswith(("@", "attributes", "!")):
            if re.search(r"@NRT_(in|de)cref\(", line):
                continue
            line = re.sub(r" #\d+", "", line)  # They tell what memory a function touches.
            line = re.sub(r"store ptr @\.const\.picklebuf[\w.]+", "store ptr null", line)
            line = _CALLED.sub(lambda m: m[0] + "ptr %kiln.call, " * (m[1] in takes_call), line)
        lines.append(line)
    return "\n".join(lines)


def _entry(routine: Routine, inner: str) -> str:
    """The C function. Numba's own gives a status, and has booleans as bytes."""
    own, passed, body = [], [], []
    for index, kind in enumerate(map(_ir_type, routine.parameters)):
        own.append(f"{kind} %p{index}")
        if kind == "i1":
            body.append(f"%byte{index} = zext i1 %p{index} to i8")
        passed.append(f"i8 %byte{index}" if kind == "i1" else own[-1])
    result = _ir_type(routine.result)
    body += ["%result = alloca i64", "%raised = alloca ptr", "store i64 0, ptr %result"]
    call = f'%status = call i32 @"{inner}"(ptr {{}}, ptr %result, ptr %raised, {{}})'
    if result == "void":
        body += [call.format("null", ", ".join(passed)), "ret void"]
    else:
        own.append("ptr %call")
        body += [
            "%room = load ptr, ptr %call",
            call.format("%call", ", ".join([*passed, "ptr %room", "ptr %call", "ptr %call"])),
            "%failed = icmp ne i32 %status, 0",
            "%flag = zext i1 %failed to i8",
            f"%at = getelementptr i8, ptr %call, i32 {FAILED}",
            "store i8 %flag, ptr %at",
            f"%value = load {result}, ptr %result",
            f"ret {result} %value",
        ]
    return "\n".join([f"define {result} @{_marked(routine)}({', '.join(own)}) {{", *body, "}"])


def _marked(routine: Routine) -> str:
    """Its name until all else is linked, which might have the same."""
    return f"kiln.entry.{routine.symbol}"


def _table(name: str, values: Any) -> str:
    data = "".join(f"\\{byte:02x}" for byte in values.tobytes())
    return f'@{name} = constant [{values.nbytes} x i8] c"{data}", align 4\n'


@functools.cache
def _unicode_tables() -> str:
    """What Numba's methods of str ask about a character."""

    def describe_all(records: Any) -> None:
        for point in range(len(records)):
            row = records[point]
            row[0], row[1], row[2], row[3], row[4], row[5] = _gettyperecord_impl(
                numba.uint32(point)
            )

    described = numpy.zeros((0x110000, 6), numpy.int32)
    numba.njit(describe_all)(described)
    _, first, kind_of = numpy.unique(described.view("V24"), return_index=True, return_inverse=True)
    records = described[first]
    pages, page_of = numpy.unique(
        kind_of.astype(numpy.uint16).reshape(-1, _PAGE).view(f"V{2 * _PAGE}"), return_inverse=True
    )
    # Where a case has several characters, it is an index of 16 bits; the last has three.
    extended = int((records[records[:, 5] & 0x4000 != 0, :3] & 0xFFFF).max())
    case_at = ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_int)(
        _helperlib.c_helpers["get_PyUnicode_ExtendedCase"]
    )
    fields = "".join(
        f"""%at{i} = getelementptr [6 x i32], ptr @kiln.records, i32 %kind, i32 {i}
            %field{i} = load {width}, ptr %at{i}
            store {width} %field{i}, ptr %out{i}
        """
        for i, width in enumerate(("i32", "i32", "i32", "i8", "i8", "i16"))
    )
    outputs = ", ".join(f"ptr %out{i}" for i in range(6))
    return f"""
        {_table("kiln.records", records)} {_table("kiln.pages", pages)}
        {_table("kiln.page_of", page_of.astype(numpy.uint16))}
        {_table("kiln.cases", numpy.array([case_at(i) for i in range(extended + 3)], numpy.uint32))}
        define void @numba_gettyperecord(i32 %point, {outputs}) {{
          %safe = call i32 @llvm.umin.i32(i32 %point, i32 {0x10FFFF})
          %high = udiv i32 %safe, {_PAGE}
          %low = urem i32 %safe, {_PAGE}
          %pageAt = getelementptr i16, ptr @kiln.page_of, i32 %high
          %page = load i16, ptr %pageAt
          %kindAt = getelementptr [{_PAGE} x i16], ptr @kiln.pages, i16 %page, i32 %low
          %short = load i16, ptr %kindAt
          %kind = zext i16 %short to i32
          {fields}
          ret void
        }}
        define i32 @numba_get_PyUnicode_ExtendedCase(i32 %index) {{
          %at = getelementptr i32, ptr @kiln.cases, i32 %index
          %point = load i32, ptr %at
          ret i32 %point
        }}"""


def _module_of(routine: Routine, has_room: bool) -> Any:
    (compiled,) = routine.compiled.overloads.values()
    inner = compiled.fndesc.mangled_name
    ir = compiled.library.get_llvm_str()
    if compiled.library.has_dynamic_globals:
        raise UnsupportedError(f"{routine.symbol} uses a large array or an address of this process")
    if re.search(r"call [^@\n]*@NRT_MemInfo_(alloc|new)", ir) and not (
        has_room and routine.result != types.void
    ):
        raise UnsupportedError(
            f"{routine.symbol} makes a str, list or array, "
            "which only a function that takes or returns text can"
        )
    if routine.result == types.void and "@.const.picklebuf" in ir.partition("\ndefine ")[2]:
        raise UnsupportedError(f"{routine.symbol} may raise an exception, which only `finish` can")
    return llvm.parse_assembly(f"{_without_runtime(ir)}\n{_entry(routine, inner)}")


def link(routines: list[Routine], has_room: bool) -> bytes:
    with global_compiler_lock:  # All of llvmlite shares one context.
        return _link(routines, has_room)


def _link(routines: list[Routine], has_room: bool) -> bytes:
    module, *others = (_module_of(routine, has_room) for routine in routines)
    for other in others:
        module.link_in(other)
    runtime = _MEMORY
    if any(function.name == "numba_gettyperecord" for function in module.functions):
        runtime += _unicode_tables()
    module.link_in(llvm.parse_assembly(f'target datalayout = "{module.data_layout}"\n{runtime}'))

    symbols = {_marked(routine): routine.symbol for routine in routines}
    defined = [
        each for each in (*module.functions, *module.global_variables) if not each.is_declaration
    ]
    for index, each in enumerate(defined):
        if each.name not in symbols:  # Numba's names differ between processes, as would cache keys.
            each.linkage, each.name = "internal", f"part.{index}"
    options = llvm.PipelineTuningOptions(speed_level=2)
    options.loop_vectorization = options.loop_unrolling = options.slp_vectorization = False
    machine = llvm.Target.from_default_triple().create_target_machine()
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    for marked, symbol in symbols.items():
        module.get_function(marked).name = symbol
    return bytes(module.as_bitcode())
