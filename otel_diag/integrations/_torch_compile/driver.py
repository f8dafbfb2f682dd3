"""Compiles a part of a graph with Inductor or AOTInductor, and runs the result."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import RLock
from typing import TYPE_CHECKING, Any

from ..._base.guard import reraise_signal_exception
from .._loading.driver import BuiltInConverter, InHelper
from ..toolkit import Fault, Remedy, Stage

if TYPE_CHECKING:
    from .._loading.driver import Script

AHEAD_OF_TIME = "aoti_compile_and_package"
BACKEND = "backend"
WHOLE_CALL = "further arguments"  # A stage's option of ours, for the search for a fix.


class Driver(BuiltInConverter):
    name = "torch_compile"
    _runtime = "torch"
    _runs_in_torch = True
    _note_on_copy = "the helper has compiled the same graph again, since compiled code cannot be copied"

    def after_fork(self) -> None:
        from torch._dynamo import convert_frame
        from torch._inductor import config

        config.compile_threads = 1  # The program's pool of compilers is not ours to use.
        convert_frame.compile_lock = RLock()  # The fork may have happened inside a compile.

    def convert(self, graph: Any, inputs: Any, stages: Sequence[Stage]) -> Any:
        import torch

        name, options = self.stages_for_script(stages)[0]
        # The cache of compiled graphs would keep the weights, so a trial has its own.
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.abspath("inductor")
        if name == AHEAD_OF_TIME:
            return torch._inductor.aoti_compile_and_package(graph.model(), package_path="cut.pt2", **options)
        torch._dynamo.reset()
        for tensor, axes in zip(inputs, graph.dynamic_axes, strict=False):
            torch._dynamo.maybe_mark_dynamic(tensor, list(axes))
        whole_call = stages[0].options.get(WHOLE_CALL, {}) if graph.is_module else {}
        compiled = torch.compile(graph.module, options=options.get("options"), **whole_call)
        try:
            compiled(*inputs, **graph.kwargs)  # The compile happens at the first call.
        except torch._dynamo.exc.TorchDynamoException:
            raise
        except Exception:
            reraise_signal_exception()  # The compile has succeeded, and `run` will meet this error again.
        return compiled

    def run(self, artifact: Any, inputs: Any) -> Any:
        return self._load(artifact)(inputs, {})

    def _load(self, artifact: Any) -> Callable[[Any, Any], Any]:
        import torch

        model = torch._inductor.aoti_load_package(artifact) if isinstance(artifact, str) else artifact
        # The kernels have their number of threads built in, and GNU OpenMP would wait for those that this thread had
        # before the fork. A new thread gets new ones.
        thread = ThreadPoolExecutor(1, initializer=torch.set_grad_enabled, initargs=(torch.is_grad_enabled(),))
        return lambda args, kwargs: thread.submit(model, *args, **kwargs).result()

    def _portable(self, artifact: Any, stages: Sequence[Stage], original: Any) -> Any:
        return InHelper(_compiled_again, original.program, stages[0].options)

    def _quicker(self, stages: Sequence[Stage]) -> Sequence[Stage] | None:
        """AOTInductor has the kernels of `torch.compile`, and most of its time goes into the C++ around them."""
        name, options = stages[0]
        return [Stage("compile", {"options": options.get("inductor_configs")})] if name == AHEAD_OF_TIME else None

    def remedies(self, finding: Fault) -> Iterable[Remedy]:
        from .remedies import remedies

        return remedies()

    def stages_for_script(self, stages: Sequence[Stage]) -> Sequence[Stage]:
        return [each.without("package_path", WHOLE_CALL, BACKEND) for each in stages]

    def script(self, script: Script) -> list[str]:
        stage = script.stages[0]
        if stage.name == AHEAD_OF_TIME:
            script.imports.add("torch._inductor")
            package = f"package = {script.call(f'torch._inductor.{AHEAD_OF_TIME}', stage, 'model')}"
            return [package, *["torch._inductor.aoti_load_package(package)(*run_args)"] * script.runs]
        has_gradients = stage.options.pop("grad", "True")
        dynamic = ["dynamic=True"] if script.dynamic_shapes else []
        compiled = script.call("torch.compile", stage, "model", *dynamic)
        return [*["torch.set_grad_enabled(False)"] * (has_gradients == "False"), f"{compiled}(*run_args)"]


def _compiled_again(graph: Any, options: Mapping[str, Any]) -> Callable[..., Any]:
    """The backend gets Dynamo's graph with its symbolic sizes, as it did in the program."""
    import torch

    module = torch.fx.GraphModule(graph, copy.deepcopy(graph.graph))  # A backend may change the graph.
    inputs = [node.meta["example_value"] for node in module.graph.nodes if node.op == "placeholder"]
    mode = torch._guards.detect_fake_mode(inputs)
    with torch.set_grad_enabled(options["grad"]), torch._guards.tracing(torch._guards.TracingContext(mode)):
        compiled: Callable[..., Any] = options[BACKEND](module, inputs)
    return compiled
