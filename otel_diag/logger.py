"""A drop-in for the logger of NXP's converters, whose contexts become spans and whose messages become events."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable
from contextvars import ContextVar
from enum import Enum
from types import TracebackType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from . import _schema
from ._context_stacks import Frame as _Frame
from ._context_stacks import Stacks as _Stacks
from ._hooks.compilers import compiling as _compiling
from ._record.graph_node import GraphNode as _GraphNode
from ._tracing import api as _api

if TYPE_CHECKING:
    from ._record.span import Span

__all__ = [
    "MIN_OUTPUT_IMPORTANCE",
    "BasicLoggingContext",
    "Code",
    "ConversionLog",
    "Error",
    "LoggingContext",
    "Message",
    "MessageImportance",
    "NodeLoggingContext",
    "Style",
    "conversion_log",
    "d",
    "e",
    "expect_type",
    "i",
    "internal_assert",
    "loggingContext",
    "require_type",
    "w",
]


class Style:
    """Terminal escapes for messages. They are stripped from the trace."""

    red, green, orange, blue, magenta, cyan = "\033[91m", "\033[92m", "\033[93m", "\033[94m", "\033[95m", "\033[96m"
    bold, underline, end = "\033[1m", "\033[4m", "\033[0m"


class MessageImportance(Enum):
    DEBUG = 0
    INFO = 1
    WARNING = 2
    ERROR = 3


MIN_OUTPUT_IMPORTANCE = MessageImportance.WARNING


def _flag(name: str) -> str:
    return f"{Style.bold}{Style.cyan}{name}{Style.end}"


class Message:
    """Hints that name a converter's flags."""

    ALLOW_SELECT_OPS = f"Pass {_flag('--allow-select-ops')} to let the converted model use SELECT_TF_OPS."
    GUARANTEE_NON_NEGATIVE_INDICES = (
        f"{Style.green}Can no index be negative? Then pass {_flag('--non-negative-indices')}."
    )
    CAST_INT64_TO_INT32 = f"Pass {_flag('--cast-int64-to-int32')} to skip this check; inputs and outputs become INT32."
    IGNORE_OPSET_VERSION = (
        f"Pass {_flag('--ignore-opset-version')} to convert regardless, at the risk of a broken model."
    )


class Code(Enum):
    INTERNAL_ERROR = 1
    GENERATED_MODEL_INVALID = 2
    INVALID_OPTIMIZATION = 3
    PREPROCESSING_ERROR = 4
    UNSUPPORTED_OPERATOR = 21
    UNSUPPORTED_ONNX_TYPE = 22
    UNSUPPORTED_OPERATOR_ATTRIBUTES = 23
    NOT_IMPLEMENTED = 24
    INVALID_TYPE = 31
    INVALID_TENSOR_SHAPE = 32
    INVALID_ONNX_OPERATOR = 33
    INVALID_ONNX_OPERATOR_ATTRIBUTE = 34
    INVALID_ONNX_MODEL = 35
    CONVERSION_IMPOSSIBLE = 41
    SHAPE_INFERENCE_ERROR = 42
    IO_PRESERVATION_ERROR = 43
    INVALID_INPUT = 51
    UNSUPPORTED_NODE = 61


class Error(Exception):
    def __init__(self, err_code: Enum, msg: Any, exception: Exception | None = None) -> None:
        self.error_code, self.msg, self.exception = err_code, msg, exception

    def __str__(self) -> str:
        parent = "" if self.exception is None else f" - (Parent exception: {self.exception})"
        return f"[{self.error_code}] - {self.msg}{parent}"

    def __reduce__(self) -> tuple[Any, ...]:
        # Not through the constructor: `args` lacks what was given by keyword.
        return type(self).__new__, (type(self), *self.args), vars(self)


class LoggingContext:
    def __init__(self, context_name: str) -> None:
        self.context_name = context_name

    def __repr__(self) -> str:
        return self.context_name

    __str__ = __repr__


class BasicLoggingContext(LoggingContext):
    GLOBAL = LoggingContext("global")
    SHAPE_INFERENCE = LoggingContext("shape_inference")
    ONNX_PARSER = LoggingContext("onnx_parser")
    OPERATOR_CONVERSION = LoggingContext("operator_conversion")
    TFLITE_GENERATOR = LoggingContext("tflite_generator")
    QDQ_QUANTIZER = LoggingContext("qdq_quantizer")


class NodeLoggingContext(LoggingContext):
    """The context of one node. The keywords are those of `otel_diag.node`, and go only into the trace."""

    def __init__(
        self,
        node_id: int | str,
        op: str | None = None,
        name: str | None = None,
        inputs: Iterable[str] | None = None,
        outputs: Iterable[str] | None = None,
        module: str | None = None,
        source: str | None = None,
        **attributes: Any,
    ) -> None:
        super().__init__(f"node_{node_id}")
        self.node_id = node_id
        self._node, self._attributes = _GraphNode(node_id, op, name, module, source, inputs, outputs), attributes


class _Entries(dict[str, list[dict[str, Any]]]):
    """One conversion's log. Asking for a context without entries gives an empty list and changes nothing."""

    count = 0

    def __missing__(self, key: str) -> list[dict[str, Any]]:
        return []


class _Entered(NamedTuple):
    hierarchy: tuple[str, ...]
    entries: _Entries


_entered: _Stacks[_Entered] = _Stacks("otel_diag.logger")
_spans: dict[_Frame[_Entered], Span] = {}
_task_latest: ContextVar[tuple[ConversionLog, _Entries] | None] = ContextVar("otel_diag.logger.latest", default=None)
_thread = threading.local()


def _own_latest() -> tuple[ConversionLog, _Entries] | None:
    """A task reads its own conversion; outside the event loop, a thread also sees those that its tasks made."""
    asyncio = sys.modules.get("asyncio.events")
    in_task = asyncio is not None and asyncio._get_running_loop() is not None
    return (_task_latest.get() if in_task else None) or getattr(_thread, "latest", None)


class ConversionLog:
    """The messages of a conversion, each filed under its innermost context."""

    def __init__(self) -> None:
        self._latest = _Entries()

    def append_context(self, loggingContext: LoggingContext) -> None:
        self._enter(loggingContext)

    def pop_last_context(self) -> None:
        if (frame := _entered.own_top(self)) is not None:
            self._leave(frame, None)

    def reset(self) -> None:
        """Forgets this thread's log and contexts. Their spans still end with their blocks."""
        while (frame := _entered.own_top(self)) is not None:
            _entered.pop(frame)
        self._start_log()

    def add_log(self, importance: MessageImportance, message: str, error_code: Enum | None = None) -> None:
        frame = _entered.top(self)
        if frame is None or (entered := frame.value) is None:
            return
        entries = entered.entries
        number, entries.count = entries.count, entries.count + 1
        record = {
            "message": message,
            "logging_context_hierarchy": list(entered.hierarchy),
            "importance": importance.value,
            "message_id": number,
        }
        entries.setdefault(entered.hierarchy[-1], []).append(
            record if error_code is None else record | {"error_code": error_code}
        )

    def get_logs(self) -> dict[str, list[dict[str, Any]]]:
        frame, own = _entered.own_top(self), _own_latest()
        if frame is not None and frame.value is not None:
            return frame.value.entries
        return own[1] if own is not None and own[0] is self else self._latest

    def get_node_error_code(self, node_id: int | str) -> Any:
        """The code of the node's first error, or None."""
        return self._first_error(node_id).get("error_code")

    def get_node_error_message(self, node_id: int | str) -> str | None:
        """The message of the node's first error, or None."""
        return self._first_error(node_id).get("message")

    def _first_error(self, node_id: int | str) -> dict[str, Any]:
        records = self.get_logs()[f"node_{node_id}"]
        return next((each for each in records if each["importance"] == MessageImportance.ERROR.value), {})

    def _start_log(self) -> _Entries:
        entries = self._latest = _Entries()
        _thread.latest = self, entries
        _task_latest.set((self, entries))
        return entries

    def _enter(self, context: LoggingContext) -> _Frame[_Entered]:
        name = context.context_name
        is_global = name == BasicLoggingContext.GLOBAL.context_name
        below = _entered.own_top(self) if is_global else _entered.top(self)
        outer = (below and below.value) or _Entered((), self._start_log())
        hierarchy = (*outer.hierarchy, name)
        frame = _entered.push(self, _Entered(hierarchy, outer.entries), may_join=below is not None)
        node = getattr(context, "_node", None) or (_GraphNode(context.node_id) if hasattr(context, "node_id") else None)
        span = None
        if not _compiling():
            span = _api.open_block(
                name,
                _schema.KIND_NODE if node else _schema.KIND_CONTEXT,
                getattr(context, "_attributes", None) if node else None,
                node=node,
                path="/".join(map(str, hierarchy)),
                is_conversion=is_global,
            )
        if span is not None:
            _spans[frame] = span
        return frame

    def _leave(self, frame: _Frame[_Entered], error: BaseException | None) -> None:
        _entered.pop(frame)
        _api.close_block(_spans.pop(frame, None), error)


conversion_log = ConversionLog()
_blocks: _Stacks[tuple[ConversionLog, _Frame[_Entered]]] = _Stacks("otel_diag.logger.blocks")


class loggingContext:
    """A block whose messages belong to `logging_context`, recorded as a span."""

    def __init__(self, logging_context: LoggingContext) -> None:
        self.logging_context = logging_context

    def __enter__(self) -> None:
        # Kept outside this object, which may be entered again, or in several threads at once.
        _blocks.push(self, (conversion_log, conversion_log._enter(self.logging_context)), may_join=False)

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        block = _blocks.top(self)
        if block is not None and block.value is not None:
            log, frame = block.value
            _blocks.pop(block)
            log._leave(frame, error)


def _report(importance: MessageImportance, msg: Any) -> None:
    _api.record_message(_LEVELS[importance], msg)
    if importance._value_ >= MIN_OUTPUT_IMPORTANCE._value_:
        print(f"{importance.name}: ", msg)
        conversion_log.add_log(importance, msg)


_LEVELS = {importance: importance.name.lower() for importance in MessageImportance}


def d(msg: str) -> None:
    """Logs a debug message."""
    _report(MessageImportance.DEBUG, msg)


def i(msg: str) -> None:
    """Logs information."""
    _report(MessageImportance.INFO, msg)


def w(msg: str) -> None:
    """Logs a warning."""
    _report(MessageImportance.WARNING, msg)


def e(err_code: Enum, msg: str, exception: Exception | None = None) -> NoReturn:
    """Logs an error, fails the current span and its node, and raises `Error`."""
    error = Error(err_code, msg, exception)
    _api.record_error(msg if exception is None else error, err_code, error)
    conversion_log.add_log(MessageImportance.ERROR, str(error), error_code=err_code)
    print("ERROR: ", error, file=sys.stderr)
    try:
        raise error
    finally:
        del error  # Or the exception and this frame would keep each other, and every caller's frame, alive.


def _mismatch(obj: object, wanted: type, msg: str, verb: str) -> str:
    return f"{msg}:Object '{obj}' is of type '{type(obj)}' where '{wanted}' was {verb}!"


def expect_type(obj: object, expected_type: type, msg: str = "") -> None:
    """Warns unless `obj` is of exactly this type."""
    if type(obj) is not expected_type:
        w(_mismatch(obj, expected_type, msg, "expected"))


def require_type(obj: object, required_type: type, msg: str = "") -> None:
    """Raises INVALID_TYPE unless `obj` is of exactly this type."""
    if type(obj) is not required_type:
        e(Code.INVALID_TYPE, _mismatch(obj, required_type, msg, "required"))


def internal_assert(truth_value: object, msg: str = "") -> None:
    """Raises INTERNAL_ERROR unless `truth_value` holds."""
    if not truth_value:
        e(Code.INTERNAL_ERROR, msg)
