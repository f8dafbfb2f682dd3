"""Traces ExecuTorch's NXP backend."""

from .._loading.tool import Package, Tool

TOOL = Tool(
    Package("executorch", "0.7"),
    hooks=[
        ("executorch.backends.nxp.backend.ir.logger", ".hooks:NxpLoggerHooks"),
        ("executorch.backends.nxp.backend.edge_program_converter", ".hooks:ConverterHooks"),
        ("executorch.backends.nxp.neutron_partitioner", ".hooks:PartitionerHooks"),
    ],
)
