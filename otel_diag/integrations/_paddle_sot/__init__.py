"""Traces Paddle's symbolic opcode translator."""

from .._loading.tool import Package, Tool

TOOL = Tool(
    Package("paddle", "3.3", distribution="paddlepaddle"),
    hooks=[
        ("paddle.jit.sot", ".hooks:SotHooks"),
    ],
)
