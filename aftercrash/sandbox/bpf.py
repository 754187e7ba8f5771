"""Assembles seccomp filters, in classic BPF. A jump counts the instructions that it skips."""

from __future__ import annotations

import platform
import struct
from collections.abc import Iterable

Instruction = tuple[int, int, int, int]

MACHINE = platform.machine()
_AUDIT_ARCH = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}.get(MACHINE, 0)
_LOAD, _JUMP_IF_EQUAL, _JUMP_IF_SET, _RETURN = 0x20, 0x15, 0x45, 0x06

ALLOW, NOTIFY = (_RETURN, 0, 0, 0x7FFF0000), (_RETURN, 0, 0, 0x7FC00000)


def refuse(code: int) -> Instruction:
    """Skip the call, which returns this errno. With 0 it seems to have succeeded."""
    return (_RETURN, 0, 0, 0x50000 | code)


def load_argument(index: int) -> Instruction:
    return (_LOAD, 0, 0, 16 + 8 * index)


def skip_if_equal(value: int, count: int) -> Instruction:
    return (_JUMP_IF_EQUAL, count, 0, value)


def skip_if_any_bit(mask: int, count: int) -> Instruction:
    return (_JUMP_IF_SET, count, 0, mask)


def assemble(rules: Iterable[tuple[int, list[Instruction]]]) -> bytes:
    """A filter that runs each rule's instructions for the system call of that number, and allows the rest."""
    load_architecture, load_number = (_LOAD, 0, 0, 4), (_LOAD, 0, 0, 0)
    code = [load_architecture, skip_if_equal(_AUDIT_ARCH, 1), ALLOW, load_number]
    for number, body in rules:
        code += [(_JUMP_IF_EQUAL, 0, len(body), number), *body]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in [*code, ALLOW])
