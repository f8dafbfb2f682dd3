"""Traces `torch.compile`."""

from .._loading.tool import Package, Tool

TOOL = Tool(
    Package("torch", "2.8", "2.14"),
    hooks=[
        ("torch._dynamo", ".hooks:DynamoHooks"),
        ("torch._inductor.graph", ".hooks:InductorHooks"),
        ("torch._inductor", ".hooks:AheadOfTimeHooks"),
    ],
)
