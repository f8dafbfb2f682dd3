"""Repeats a conversion to LiteRT on a part of the model, and runs the result."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from .._loading.driver import BuiltInConverter
from ..toolkit import Fault, Remedy, Stage

if TYPE_CHECKING:
    from .._loading.driver import Script

_PLACES_FOR_FILES = ("export_dir", "output_file_path", "debug_dir")


class Driver(BuiltInConverter):
    name = "litert"
    _runtime = "LiteRT"
    _entry = "litert_torch._convert.signature.Signature.__init__", "module", "args", "kwargs"
    _capturing_function = "litert_torch._convert.core.convert_signatures"

    def after_fork(self) -> None:
        """JAX lowers ops in a pool of threads, for which it would wait for ever."""
        mlir = sys.modules.get("jax._src.interpreters.mlir")
        if mlir is not None and hasattr(mlir, "global_thread_pool"):
            self._pool_of_program = mlir.global_thread_pool  # To free the pool would wait for its threads too.
            vars(mlir)["global_thread_pool"] = type(mlir.global_thread_pool)()

    def convert(self, graph: Any, inputs: Any, stages: Sequence[Stage]) -> Any:
        import litert_torch

        options = dict(self.stages_for_script(stages)[0].options)
        signature = litert_torch._convert.signature.Signature(
            "serving_default", graph.module, inputs, graph.kwargs, graph.dynamic_shapes
        )
        model = litert_torch._convert.core.convert_signatures([signature], **options)
        if stages[-1].name == "export":
            model.model_content()
        return model

    def run(self, artifact: Any, inputs: Any) -> Any:
        return artifact(*inputs)

    def _load(self, artifact: Any) -> Callable[[Any, Any], Any]:
        import torch

        interpreter = _interpreter_of(artifact)
        runner = interpreter.get_signature_runner(next(iter(interpreter.get_signature_list())))
        details = runner.get_input_details()

        def run(args: Any, kwargs: Any) -> Any:
            given = {
                f"args_{number}": each for number, each in enumerate(torch.utils._pytree.tree_leaves(args))
            } | kwargs
            # The converter turns int64 into int32.
            outputs = runner(
                **{name: given[name].detach().numpy().astype(each["dtype"]) for name, each in details.items()}
            )
            numbered = [f"output_{number}" for number in range(len(outputs))]
            return [outputs[name] for name in numbered] if outputs.keys() == set(numbered) else outputs

        return run

    def _portable(self, artifact: Any, stages: Sequence[Stage], original: Any) -> Any:
        return SimpleNamespace(model_content=partial(bytes, artifact.model_content()))

    def precision(self, artifact: Any, stages: Sequence[Stage]) -> str | None:
        tensors = _interpreter_of(artifact).get_tensor_details()
        if any(len(each["quantization_parameters"]["scales"]) for each in tensors):
            return "quantised"
        return "float16" if any(each["dtype"].__name__ == "float16" for each in tensors) else None

    def remedies(self, finding: Fault) -> Iterable[Remedy]:
        from .remedies import remedies

        return remedies(finding)

    def stages_for_script(self, stages: Sequence[Stage]) -> Sequence[Stage]:
        return [stages[0].without(*_PLACES_FOR_FILES)]

    def script(self, script: Script) -> list[str]:
        script.imports.add("litert_torch")
        convert = script.call("litert_torch.convert", script.stages[0], "model", "args", *script.dynamic_shapes)
        return [f"edge = {convert}", "edge(*run_args)" if script.runs else "edge.model_content()"]


def _interpreter_of(model: Any) -> Any:
    from ai_edge_litert.interpreter import Interpreter

    return Interpreter(model_content=model.model_content(), experimental_default_delegate_latest_features=True)
