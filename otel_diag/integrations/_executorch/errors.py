"""Reads the messages of ExecuTorch's verifiers, and the native log of its runtime."""

from __future__ import annotations

import re

from ..toolkit import Clue

_LOG_LINE = re.compile(r"^\[\w+\.\w+:\d+\] (.*)", re.MULTILINE)
_SAYS_NOTHING = re.compile(r"arg \d+ with type id")
_FAILED_KERNEL = re.compile(r"KernelCall failed at instruction \d+:(\d+) in operator (\w+::[\w.]+)")
_MISSING_KERNEL = re.compile(r"Missing operator: \[\d+\] (\w+::[\w.]+)")


def lacks_out_variants(message: str) -> bool:
    return message.startswith("Missing out variants")


def is_outside_core_aten(message: str) -> bool:
    return "Core ATen opset" in message or "Aten Canonical" in message


def runtime_log_in(stderr: str) -> str:
    return "\n".join(line for line in _LOG_LINE.findall(stderr) if not _SAYS_NOTHING.match(line))


def instruction_name(op: str, number: object) -> str:
    return f"{op} at instruction {number}"


def failed_kernel_in(log: str) -> Clue | None:
    kernel = _FAILED_KERNEL.search(log)
    return (
        Clue("the instruction in the runtime's log", [instruction_name(kernel[2], kernel[1])], kernel[2])
        if kernel
        else None
    )


def missing_kernels_in(log: str) -> list[Clue]:
    return [Clue("its op", op=op) for op in dict.fromkeys(_MISSING_KERNEL.findall(log))]
