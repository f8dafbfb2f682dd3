"""Traces ExecuTorch's stages, its partitioners and its runtime."""

from .._loading.tool import Package, Tool

TOOL = Tool(
    Package("executorch", "1.4"),
    hooks=[
        ("executorch.exir", ".hooks:ProgramHooks"),
        ("executorch.exir.backend.partitioner", ".partitions:PartitionHooks"),
        ("executorch.exir.backend.utils", ".partitions:ReasonHooks"),
        ("executorch.runtime", ".runtime:RuntimeHooks"),
    ],
)
