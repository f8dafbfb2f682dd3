"""Does one trial after another: cuts the graph, converts the cut as the program did, and compares the failures."""

from __future__ import annotations

import copy
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, islice

from ..._codec import astuple
from ..._conversion.replay import Replay, Stage, latest_suspects
from ..._conversion.sources.onnx_source import ONNX_FORMS
from ..._conversion.sources.source import NoGraph
from ..._graph.cuts import Cut, CuttableGraph
from ..._graph.node import Node, redacted_surroundings
from ..._journal import recipes
from ..._journal.recipes import Argument, Items, Number, Recipe, TorchName
from ..._settings.handover import untraced_environment
from ..._settings.pythons import remember_this_python
from ..._source.origin import Origin
from ..._source.signature import signature_of, signatures_along, words_in
from ..._tracing.state import tracing
from ..._values.capture import Capture
from ..._values.printing import printed
from . import messages
from .messages import NodeFacts, Reply, Request

_MAX_TEXT_LENGTH = 4096
_MAX_NODES_DRAWN = 4


class Worker:
    """It is made in the program, where it only notes the failure. All else happens in a process of its own."""

    def __init__(self, replay: Replay, error: BaseException | None) -> None:
        config = tracing.ensure_config()
        self._capture = Capture(config.settings)
        self._python = remember_this_python(tracing.output_for(config).run)
        self._begin(replay, error)
        self._suspects = list(latest_suspects)

    def _begin(self, replay: Replay, error: BaseException | None) -> None:
        self._replay = replay
        hide = partial(self._capture.text, limit=_MAX_TEXT_LENGTH)
        self._failure = None if error is None else signature_of(error, replay.stage)
        self._redacted_failure = None if error is None else signature_of(error, replay.stage, hide)
        self._suspects = []
        self._graph: CuttableGraph | Exception | None = None
        self._contiguous: set[tuple[int, ...]] = set()  # The cuts that fail only with contiguous inputs.
        self._described: dict[int, list[Node]] = {}

    def hold_files(self) -> None:
        """Reads what the program, which goes on, may replace."""
        if self._replay.source.form in ONNX_FORMS:
            self.load()

    def portable(self) -> Worker:
        """A copy for a snapshot, without what leads to the program's other helpers."""
        worker = copy.copy(self)
        worker._replay = self._replay._replace(verified=[], job=None)
        worker._suspects = [each.detached() for each in self._suspects]
        return worker

    def indispensable(self) -> object:
        """What a snapshot must hold whole. A stand-in for any other object only makes a trial invalid."""
        return None

    def load(self) -> CuttableGraph | Exception:
        if self._graph is None:
            try:
                self._graph = self._replay.source.graph(self._replay.run_inputs)
            except Exception as error:
                self._graph = error
        return self._graph

    def answer(self, request: Request, scratch: str, note_start: Callable[[], None]) -> Reply:
        try:
            if tempfile.tempdir != scratch:
                self._prepare(scratch)
            return self.answer_here(request, note_start)
        except Exception as error:
            reason = printed(error) if isinstance(error, NoGraph) else f"{type(error).__name__}: {printed(error)}"
            return Reply(messages.INVALID, self._capture.text(reason, 300))

    def answer_here(self, request: Request, note_start: Callable[[], None]) -> Reply:
        graph = self.load()
        if isinstance(graph, Exception):
            raise graph
        if request.action == "outline":
            switches = list(self._replay.converter.switches(self._replay.stages))
            return Reply(nodes=graph.ops, suspects=self._suspects_in(graph), switches=switches)
        if request.action == "order":
            return Reply(nodes=graph.ancestors(request.nodes))
        if request.action == "plan":
            return Reply(nodes=sorted(set(graph.plan(request.nodes).steps).intersection(graph.ops)))
        if request.action == "describe":
            return self._description(graph, request.nodes, request.helpers)
        return self._try(graph, request, note_start)

    def _prepare(self, scratch: str) -> None:
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)  # The threads of OpenMP do not survive a fork.
        self._replay.converter.after_fork()
        self._load_in_own_folder()
        # A Python that the converter starts is no part of the run.
        variables = untraced_environment()
        os.environ.clear()
        os.environ.update(variables)
        sys.path[:] = map(os.path.abspath, sys.path)
        sys.dont_write_bytecode = True
        os.chdir(scratch)
        tempfile.tempdir = os.environ["TMPDIR"] = os.environ["TEMP"] = os.environ["TMP"] = scratch

    def _load_in_own_folder(self) -> None:
        self.load()  # The paths that lead to the model's lines may be relative.

    def _nodes_at(self, graph: CuttableGraph, position: int) -> list[Node]:
        if position not in self._described:
            self._described[position] = graph.describe(position)
        return self._described[position]

    def _suspects_in(self, graph: CuttableGraph) -> list[int]:
        """The tool's own graph has other nodes than the source, but a node keeps its line and its module."""
        places = {(each.origin.source, each.origin.module) for each in self._suspects if each.origin.source}
        names = {each.name for each in self._suspects if each.name}
        ops = {each.op for each in self._suspects}
        at_place, named = [], []
        for position in graph.ops if self._suspects else ():
            for node in self._nodes_at(graph, position):
                is_at_place = (node.origin.source, node.origin.module) in places
                at_place += [position] * is_at_place
                named += [position] * (
                    (node.name in names and (is_at_place or not places))
                    or (not names and is_at_place and node.op in ops)
                )
        return sorted(set(named if len(named) >= len(self._suspects) else at_place or named))

    def _try(self, graph: CuttableGraph, request: Request, note_start: Callable[[], None]) -> Reply:
        plan = (graph.plan_without_nodes if request.without_nodes else graph.plan)(request.nodes)
        plan = plan._replace(uses_outputs=request.uses_outputs, is_contiguous=tuple(request.nodes) in self._contiguous)
        cut = graph.build(plan)
        note_start()
        reply = self._convert(graph, cut, request)
        # A tool may take any strides between two nodes, and yet refuse them for a model's input.
        if reply.outcome == messages.OTHER_FAILURE and cut.has_inner_strides and not plan.is_contiguous:
            reply = self._convert(graph, graph.build(plan._replace(is_contiguous=True)), request)
            if reply.outcome == messages.SAME_FAILURE:
                self._contiguous.add(tuple(request.nodes))
        return reply

    def _stages_for(self, request: Request) -> Sequence[Stage]:
        stages = self._replay.stages
        return self._replay.converter.switch_off(stages, request.switched_off) if request.switched_off else stages

    def _convert(self, graph: CuttableGraph, cut: Cut, request: Request) -> Reply:
        converter, stages = self._replay.converter, self._stages_for(request)
        stage = "convert"
        try:
            artifact = converter.convert(cut, cut.inputs, stages)
            if self._replay.runs:
                stage = "run"
                converter.run(artifact, cut.run_inputs)
        except (Exception, SystemExit) as error:
            names = [name for position in request.nodes for name in _names_of(self._nodes_at(graph, position))]
            failures = signatures_along(error, stage)
            is_same = self._failure and any(self._failure.is_repeated_by(each, names) for each in failures)
            detail = self._capture.text(f"{type(error).__name__}: {printed(error)}", 300)
            return Reply(messages.SAME_FAILURE if is_same else messages.OTHER_FAILURE, detail)
        return Reply(messages.PASSED)

    def _description(self, graph: CuttableGraph, blamed: list[int], helpers: list[int]) -> Reply:
        suspects = self._suspects_in(graph)
        words = set(self._failure.words if self._failure else ())

        def rank(position: int) -> tuple[bool, ...]:
            """Of several nodes, the one to lead with has a clue, its op in the error, a write, or else computes."""
            step = graph.steps[position]
            op = words_in((self._nodes_at(graph, position)[0].op or "").removeprefix("aten"))[:1]
            return [position] != suspects, words.isdisjoint(op), not step.is_in_place, step.is_view

        groups = [self._nodes_at(graph, each) for each in sorted(blamed, key=rank)]
        reply = Reply(facts=[list(map(self._facts_of, nodes)) for nodes in groups])
        for facts, node in islice(zip(chain(*reply.facts), chain(*groups), strict=True), _MAX_NODES_DRAWN):
            facts.surroundings = redacted_surroundings(node.detailed(), self._capture)
        reply.suspects = suspects
        reply.has_made_up_weights = self._replay.runs and self._replay.source.has_made_up_weights
        positions = [*blamed, *helpers]
        try:
            plan = graph.plan(positions)._replace(is_contiguous=tuple(sorted(positions)) in self._contiguous)
            recipe = graph.build(plan).recipe() if self._capture.mode == "values" else None
        except Exception:
            return reply  # The nodes are worth having without a reproducer.
        if recipe := recipe and self._completed(recipe):
            recipe.python = self._python
            text = recipes.as_text(recipe) or ""
            reply.recipe = text if self._capture.redactor.values.hide(text) == text else ""
        return reply

    def _completed(self, recipe: Recipe) -> Recipe | None:
        return self._replay.completed(recipe, self._redacted_failure, self._capture)

    def _redacted(self, origin: Origin) -> Origin:
        return Origin(*(text and self._capture.text(text, _MAX_TEXT_LENGTH) for text in astuple(origin)))

    def _facts_of(self, node: Node) -> NodeFacts:
        node = node.detailed()
        origin = self._redacted(node.origin)
        remarks = list(node.remarks)
        if self._capture.mode == "values" and node.recipe and (constants := _constants_of(node.recipe)):
            remarks.append(self._capture.text(f"its other arguments are {constants}", 200))
        return NodeFacts(node.id, node.op, node.name, origin, list(node.input_types), remarks)


def _constants_of(recipe: Recipe) -> str:
    """The arguments of a call that are no tensors."""

    def shown(argument: Argument) -> str:
        if isinstance(argument, Items):
            items = list(map(shown, argument.items))
            return f"[{', '.join(items)}]" if all(items) else ""
        if isinstance(argument, Number | TorchName):
            return argument.text if isinstance(argument, Number) else argument.name
        return repr(argument) if isinstance(argument, int | float | str) else ""

    calls = [call for call in recipe.calls if call.target[0] != "operator"][-1:]
    named = [f"{name}={shown(each)}" for call in calls for name, each in call.kwargs.items() if shown(each)]
    return ", ".join([*filter(None, (shown(each) for call in calls for each in call.args)), *named])


def _names_of(nodes: list[Node]) -> list[str]:
    """A message about a cut may have the names of its values. The name of another op would mark another failure."""
    return [name for node in nodes for name in (*node.inputs, *node.outputs)]
