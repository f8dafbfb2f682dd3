"""Follows an ONNX model through the steps that make another of it, and has each result verified as it is written."""

from __future__ import annotations

import io
import math
import os
import pickle
import sys
import time
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from ..._base import lifecycle
from ..._conversion import jobs
from ..._conversion.onnx_model import path_of, version_of
from ..._conversion.original import Original
from ..._conversion.replay import Replay, Stage, current_replay
from ..._conversion.sources.onnx_source import OnnxSource
from ..._experiments.fixes import offer
from ..._experiments.repeatable import is_verifying
from ..._experiments.verify.results import CALIBRATION_BATCHES
from ..._graph.onnx_graph import graph_digest
from ..._journal.exports import digest_of
from ..._settings import handover
from ..._values.static import derives_from
from .. import toolkit
from .steps import Step, stage_of

if TYPE_CHECKING:
    from ..._experiments.verify.artifacts import Artifact

_MAX_REMEMBERED = 64
_TEXT_FORMATS = (".json", ".onnxjson", ".textproto", ".prototxt", ".pbtxt", ".txtpb", ".onnxtxt", ".onnxtext")
_MAX_MARKS = 16
_MAX_MARK_SIZE = 1 << 16
_FLOAT = 1
_OWN_EDIT = "the program's own edit"

Call = tuple[str, dict[str, Any]]  # The path of a function, and its arguments by name.


@dataclass(eq=False)
class Model:
    """An ONNX model that others may be made from. Without an artifact, it is an original itself."""

    name: str
    path: str  # It becomes that of a copy if the program replaces the file.
    artifact: Artifact | None = None
    content: bytes | None = None  # An original that has no file.
    version: object = None
    known_since: int = field(default_factory=time.time_ns)

    def as_parent(self) -> Artifact:
        """Its own artifact if the original behind that is still there, and else one that makes this the original."""
        from ..._experiments.verify.artifacts import Artifact
        from ..._experiments.verify.helper import Helper
        from ..._experiments.verify.results import Subject
        from .._loading.registry import driver_of

        known = self.artifact
        if not (known and known.helper and known.helper.is_alive and (known.judgement.ports or not known.result.step)):
            source = self.content or self.path
            replay = Replay(
                driver_of("onnxruntime"), OnnxSource(source, is_kept=False), [Stage("InferenceSession", {})], []
            )
            self.artifact = known = Artifact(
                Helper(replay, Original(source), None), Subject(self.name, self.path), "", None
            )
            if self.content:
                self.path, self.content = known.keep(""), None
        return known


@dataclass(frozen=True)
class _Lineage:
    """What a model in memory was made from, and by which steps."""

    parent: Model
    steps: tuple[str, ...] = ()
    calibration: tuple[bytes, ...] = ()
    hints: tuple[str, ...] = ()
    marks: frozenset[int] = frozenset()
    job: jobs.Job | None = None  # That of the last step.


_models: deque[Model] = deque(maxlen=_MAX_REMEMBERED)
# A ModelProto takes no weak reference. It is known by its id, or by the hash of its graph.
_protos: OrderedDict[object, _Lineage] = OrderedDict()
_programs: WeakKeyDictionary[Any, _Lineage] = WeakKeyDictionary()
_constructions: WeakKeyDictionary[Any, Call] = WeakKeyDictionary()
_calibration: ContextVar[list[Any] | None] = ContextVar("otel_diag.calibration", default=None)


def _is_followed() -> bool:
    """What a converter or a step loads and saves on its way is no artifact."""
    return is_verifying() and _calibration.get() is None and current_replay.get() is None


def _is_proto(value: object) -> bool:
    return derives_from(type(value), "onnx", "ModelProto")


def _marks_of(proto: Any) -> frozenset[int]:
    """Hashes of a few small weights. Most steps and edits leave some of them, and another model has none."""
    small = (
        each
        for each in proto.graph.initializer
        if each.data_type == _FLOAT and 1 < math.prod(each.dims) <= _MAX_MARK_SIZE
    )
    return frozenset(
        hash(each.raw_data) for each in islice(small, _MAX_MARKS) if each.raw_data.strip(each.raw_data[:4])
    )


def _remember_proto(proto: Any, lineage: _Lineage) -> None:
    _remember(id(proto), replace(lineage, marks=_marks_of(proto)))


def _lineage_of_proto(proto: Any) -> _Lineage | None:
    """Python gives a freed object's id to another, so the weights must not contradict the id."""
    lineage, marks = _protos.get(id(proto)), _marks_of(proto)
    return None if lineage and marks and lineage.marks and marks.isdisjoint(lineage.marks) else lineage


def _remember(key: object, lineage: _Lineage) -> None:
    _protos.pop(key, None)
    _protos[key] = lineage
    while len(_protos) > _MAX_REMEMBERED:
        _protos.popitem(last=False)


def _model_at(path: str) -> Model | None:
    version = version_of(path)
    model = next((each for each in reversed(_models) if version and each.version == version), None)
    if model is not None and version_of(model.path) != version:
        model.path = os.path.abspath(path)  # The program has moved it.
    return model


def _model_or_original(path: str) -> Model:
    if (model := _model_at(path)) is None:
        _models.append(model := Model(os.path.basename(path), os.path.abspath(path), version=version_of(path)))
    return model


def note_export(artifact: Artifact, content: bytes | None, program: Any) -> None:
    path = artifact.subject.path
    model = Model(artifact.subject.name, path or artifact.judgement.path, artifact, version=version_of(path))
    _models.append(model)
    lifecycle.call_at_exit(_verify_replaced_files)
    if content is not None:
        _remember(digest_of(content), _Lineage(model))
    if program is not None:
        _programs[program] = _Lineage(model)


def _verify_replaced_files() -> None:
    """A file that the program has written anew, in a way that no hook sees, must not keep its verdict."""
    for path, model in {each.path: each for each in _models if each.version and _names_of(each)}.items():
        if model.artifact and model.artifact.helper and version_of(path) and _model_at(path) is None:
            with toolkit.logging_own_errors("verifying a model"):
                model.artifact.add_note("the program has replaced the file since")
                _verify(None, path, tuple(map(list, _names_of(model))))  # type: ignore[arg-type]


def note_load(source: object, proto: Any) -> None:
    if _is_followed() and (path := path_of(source)):
        _remember_proto(proto, _Lineage(_model_or_original(path)))


def before_writing(target: object) -> None:
    """A file that is about to be replaced may be needed for the comparison with its successor."""
    if jobs.is_fixing() and (path := path_of(target)):
        offer.keep_file(path)
    model = _model_at(path) if is_verifying() and current_replay.get() is None and (path := path_of(target)) else None
    if model is not None and os.path.samefile(model.path, path):  # type: ignore[arg-type]
        model.path, model.version = model.as_parent().keep(model.path), None


def note_save(proto: object, target: object) -> None:
    if isinstance(target, io.BufferedWriter) and _is_followed():
        target.flush()  # The program would close it later.
        target = target.name
    if _is_followed() and _is_proto(proto) and (path := path_of(target)) and not path.endswith(_TEXT_FORMATS):
        graph = proto.graph  # type: ignore[attr-defined]
        weights = {each.name for each in graph.initializer}
        names = [each.name for each in graph.input if each.name not in weights], [each.name for each in graph.output]
        _verify(_lineage_of_proto(proto), path, names, _marks_of(proto))
        if model := _model_at(path):
            _remember_proto(proto, _Lineage(model))


def _verify(
    lineage: _Lineage | None,
    written: str | bytes,
    names: tuple[list[str], list[str]] | None = None,
    marks: frozenset[int] = frozenset(),
) -> Model | None:
    """With no lineage, a model with the same `names` for its inputs and outputs is tried as the parent."""
    from ..._experiments.trials.link import Gone

    name = os.path.basename(written) if isinstance(written, str) else "a model in memory"
    verified = [each for each in _models if each.artifact and each.artifact.judgement.ports]
    alike = [each for each in verified if names and _names_of(each) == (set(names[0]), set(names[1]))]
    if lineage is None and not alike:
        if verified and verified[-1].artifact and isinstance(written, str):
            verified[-1].artifact.add_note(f"{name} was not checked, since no one model is known as its source")
        return None
    with_same_weights = [
        each.parent for each in _protos.values() if not marks.isdisjoint(each.marks) and each.parent in alike
    ]
    parent = lineage.parent if lineage else (with_same_weights or alike)[-1]
    step = " and ".join(lineage.steps) or _OWN_EDIT if lineage else ""
    if isinstance(written, bytes) and lineage:
        name = f"{parent.name} after {step}"
    artifact = parent.as_parent().derived(name, step, parent=parent.path, is_own_edit=step == _OWN_EDIT)
    artifact.parents_name = parent.name
    artifact.job = lineage.job if lineage else None
    artifact.is_surely_derived = lineage is not None
    artifact.hints = list(lineage.hints) if lineage else []
    if name != parent.name and parent.artifact and parent.artifact.subject.path:
        artifact.start = None  # A file with a name of its own is a conversion of its own.
    is_replaced = isinstance(written, str) and os.path.abspath(written) == parent.path
    is_original_gone = is_replaced and artifact.helper is not None and artifact.helper.onnx_original == name
    reason = "it has replaced the original, of which there is no copy" if is_original_gone else ""
    try:
        artifact.subject.path = artifact.write(written) if isinstance(written, bytes) else os.path.abspath(written)
        artifact.subject.calibration = list(map(artifact.write, lineage.calibration if lineage else ()))
    except Gone:
        reason = "no process could be started for the comparison"
    artifact.subject.calibration = artifact.subject.calibration or (
        artifact.parent.subject.calibration if artifact.parent else []
    )
    artifact.judge(reason)
    _models.append(model := Model(name, artifact.subject.path, artifact, version=version_of(artifact.subject.path)))
    return model


def _names_of(model: Model) -> Any:
    ports = model.artifact and model.artifact.judgement.ports
    return ports and (set(ports.inputs), set(filter(None, ports.outputs)))


def _protos_in(value: Any) -> Iterator[Any]:
    """The tools keep their proto in `model`, or in that of an object which they keep there."""
    for each in value if type(value) is tuple else [value]:
        for _ in range(3):
            if _is_proto(each):
                yield each
                break
            each = getattr(each, "__dict__", {}).get("model")


def _lineage_of(arguments: Iterable[Any]) -> _Lineage | None:
    """That of the first model among a step's arguments."""
    for argument in arguments:
        if hasattr(argument, "exported_program"):
            return _programs.get(argument)
        if (path := path_of(argument)) and os.path.isfile(path):
            return _Lineage(_model_or_original(path))
        for proto in _protos_in(argument):
            if known := _lineage_of_proto(proto):
                return known
            with suppress(ValueError):  # protobuf takes no more than 2 GiB.
                return _Lineage(Model(proto.graph.name or "the original", "", content=proto.SerializeToString()))
    return None


@contextmanager
def step(
    name: str, arguments: list[Any], hints: Iterable[str] = (), *, is_calibrated: bool = False, call: Call | None = None
) -> Iterator[list[Any]]:
    """A call that makes one model of another. The caller adds the call's result to the list."""
    results: list[Any] = []
    batches: list[Any] = []  # Other tools run the model too, but on inputs that they have made up.
    lineage = job = None
    with toolkit.logging_own_errors("following a model"):
        lineage = _lineage_of(arguments) if _is_followed() else None
        job = _job_of(lineage, call, batches if is_calibrated else []) if lineage and jobs.is_fixing() else None
        paths = [os.path.realpath(path) for path in map(path_of, arguments) if path] if lineage else []
        for path in {each for each in paths if paths.count(each) > 1}:
            before_writing(path)  # The step replaces its own source, perhaps without `onnx.save`.
    if lineage is None:
        yield results
        return
    versions = {path: version_of(path) for path in map(path_of, arguments) if path}
    token, paused = _calibration.set(batches), jobs.is_inside_a_step.set(True)
    try:
        yield results
    except Exception as error:
        if job is not None and call is not None:
            offer.note_raised(job, error)
        raise
    finally:
        _calibration.reset(token)
        jobs.is_inside_a_step.reset(paused)
    with toolkit.logging_own_errors("verifying a model"):
        first = batches[: CALIBRATION_BATCHES * is_calibrated]
        calibration = tuple(pickle.dumps((list(each.items()), None)) for each in first)
        steps = tuple(dict.fromkeys([*lineage.steps, name]))
        lineage = replace(
            lineage, steps=steps, calibration=calibration or lineage.calibration, hints=tuple(hints), job=job
        )
        for path, version in versions.items():
            if version_of(path) not in (None, version) and (model := _verify(lineage, path)):
                lineage = _Lineage(model)
        for proto in (
            each
            for holder in (*results, *arguments[:1] * (not results or results[0] is None))
            for each in _protos_in(holder)
        ):
            _remember_proto(proto, lineage)
            _remember(graph_digest(proto), lineage)


def _job_of(lineage: _Lineage, call: Call | None, batches: list[Any]) -> jobs.Job | None:
    """A step with no `call` is not repeated, and its result is taken for that of the job before."""
    parent = lineage.job or (lineage.parent.artifact.job if lineage.parent.artifact and not lineage.steps else None)
    if call is None or (parent is None and lineage.steps):
        return None if call else parent
    stage, form = stage_of(*call)
    original = None if parent else Original(lineage.parent.content or lineage.parent.path)
    return offer.add(jobs.Job(Step(batches), [stage], form, original, parent, {"calibration": batches}))


def step_hook(name: str, function: str) -> toolkit.Function:
    def around(original: toolkit.Function, /, *args: Any, **kwargs: Any) -> Any:
        call: Call | None = None
        if function.endswith(".process"):
            call = _constructions.get(args[0])
        elif jobs.is_fixing() and not function.endswith(".save"):
            call = function, toolkit.arguments(original, args, kwargs)
        with step(name, [*args, *kwargs.values()], call=call) as results:
            results.append(original(*args, **kwargs))
        return results[0]

    return around


def construction_hook(function: str) -> toolkit.Function:
    """For a quantiser that takes its options as it is made, and works later."""

    def around(original: toolkit.Function, /, *args: Any, **kwargs: Any) -> Any:
        if jobs.is_fixing():
            _constructions[args[0]] = function, toolkit.arguments(original, args, kwargs) | {"self": None}
        return original(*args, **kwargs)

    return around


def _job_behind(source: object) -> jobs.Job | None:
    if _is_proto(source):
        lineage = _lineage_of_proto(source)
        if lineage and lineage.steps:
            return lineage.job
    elif isinstance(source, bytes) and artifact_behind(source) is None and _is_followed() and _protos:
        proto = toolkit.load_onnx_model(source).proto
        lineage = _protos.get(graph_digest(proto)) if proto else None
        return lineage.job if lineage else None
    return artifact.job if (artifact := artifact_behind(source)) else None


jobs.finders_of_parents.append(_job_behind)


def is_in_step() -> bool:
    return _calibration.get() is not None


def note_calibration(feeds: Any) -> None:
    """A quantiser's runs have the inputs for which its result is meant."""
    batches = _calibration.get()
    # The search for a fix must calibrate as the program did.
    is_wanted = batches is not None and (len(batches) < CALIBRATION_BATCHES or handover.FIX_VARIABLE in os.environ)
    if batches is not None and is_wanted and isinstance(feeds, dict):
        batches.append({name: sys.modules["numpy"].array(each) for name, each in feeds.items()})


def artifact_behind(source: object, names: tuple[list[str], list[str]] | None = None) -> Artifact | None:
    """The artifact that a runtime or a converter is given. With `names`, one that has no verdict yet gets it now."""
    if not (_is_followed() and (_models or _protos)):
        return None
    model = None
    if path := path_of(source):
        model = _model_at(path)
        is_new = model is None and _models and os.stat(path).st_mtime_ns > _models[0].known_since
        model = _verify(None, path, names) if names and is_new and not path.endswith(".ort") else model
    elif isinstance(source, bytes):
        model = _model_with_content(source, names)
    elif _is_proto(source) and (lineage := _lineage_of_proto(source)):
        model = lineage.parent
    return model.artifact if model and model.artifact and model.artifact.judgement.ports else None


def example_file_for(source: object) -> str:
    """The inputs with which an ONNX model was exported in this process, for a converter that takes that model."""
    artifact = artifact_behind(source)
    return artifact.example_file() if artifact else ""


def _model_with_content(content: bytes, names: tuple[list[str], list[str]] | None) -> Model | None:
    digest = digest_of(content)
    if lineage := _protos.get(digest):
        return lineage.parent
    for model in reversed(_models):
        if (
            os.path.isfile(model.path)
            and os.path.getsize(model.path) == len(content)
            and digest_of(model.path) == digest
        ):
            return model
    if names is None or (proto := toolkit.load_onnx_model(content).proto) is None:
        return None
    if found := _verify(_protos.get(graph_digest(proto)), content, names):
        _remember(digest, _Lineage(found))
    return found
