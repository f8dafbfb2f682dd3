"""A drop-in for the logger of NXP's converters, whose contexts become spans and whose messages become events."""

from __future__ import annotations

import sys
import sys as _sys
import threading
from collections.abc import Iterable
from contextvars import ContextVar
from enum import Enum
from types import TracebackType
from typing import TYPE_CHECKING, Any, NoReturn

from . import _schema
from ._api.context_stacks import Frame as _Frame
from ._api.context_stacks import Stacks as _Stacks
from ._hooks.compilers import compiling as _compiling
from ._record.context import generator_blocks as _generator_blocks
from ._record.graph_node import NodeArguments as _NodeArguments
from ._tracing import api as _api
from ._tracing import generators as _generators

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

    red = "\033[91m"
    green = "\033[92m"
    orange = "\033[93m"
    blue = "\033[94m"
    magenta = "\033[95m"
    cyan = "\033[96m"
    bold = "\033[1m"
    underline = "\033[4m"
    end = "\033[0m"


class MessageImportance(Enum):
    """The levels of messages, in rising order."""

    DEBUG = 0
    INFO = 1
    WARNING = 2
    ERROR = 3


# Less important messages are neither printed nor kept in the conversion's log. The trace has a level of its own.
MIN_OUTPUT_IMPORTANCE = MessageImportance.WARNING

_TRACE_LEVELS = {importance.value: importance.name.lower() for importance in MessageImportance}


def _flag(name: str) -> str:
    """Highlights a command-line flag."""
    return f"{Style.bold}{Style.cyan}{name}{Style.end}"


class Message:
    """Hints for a converter to add to its errors, each naming the flag that gets past the problem."""

    ALLOW_SELECT_OPS = f"Pass {_flag('--allow-select-ops')} to let the converted model use SELECT_TF_OPS."
    GUARANTEE_NON_NEGATIVE_INDICES = (
        f"{Style.green}Can no index be negative? Then pass {_flag('--non-negative-indices')}."
    )
    CAST_INT64_TO_INT32 = f"Pass {_flag('--cast-int64-to-int32')} to skip this check; inputs and outputs become INT32."
    IGNORE_OPSET_VERSION = (
        f"Pass {_flag('--ignore-opset-version')} to convert regardless, at the risk of a broken model."
    )


class Code(Enum):
    """The reasons for which a conversion fails. The names and numbers are those of NXP's logger."""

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
    INVALID_ONNX_OPERATOR_ATTRIBUTE = INVALID_OPERATOR_ATTRIBUTE = 34  # The second names are ExecuTorch's later ones.
    INVALID_ONNX_MODEL = INVALID_INPUT_MODEL = 35
    CONVERSION_IMPOSSIBLE = 41
    SHAPE_INFERENCE_ERROR = 42
    IO_PRESERVATION_ERROR = 43
    INVALID_INPUT = 51
    UNSUPPORTED_NODE = 61


class Error(Exception):
    """The exception that `e` raises. It carries the error's code, and the exception that led to it, if any."""

    def __init__(self, err_code: Enum, msg: Any, exception: Exception | None = None) -> None:
        self.error_code = err_code
        self.msg = msg
        self.exception = exception

    def __str__(self) -> str:
        parent = "" if self.exception is None else f" - (Parent exception: {self.exception})"
        return f"[{self.error_code}] - {self.msg}{parent}"

    def __reduce__(self) -> tuple[Any, ...]:
        # Unpickling must bypass the constructor, because `args` lacks whatever was given by keyword.
        return type(self).__new__, (type(self), *self.args), vars(self)


class LoggingContext:
    """Names a part of a conversion, under which messages are filed. `loggingContext` enters it."""

    def __init__(self, context_name: str) -> None:
        self.context_name = context_name

    def __repr__(self) -> str:
        return self.context_name

    __str__ = __repr__


class BasicLoggingContext(LoggingContext):
    """The contexts of a converter's usual stages. `GLOBAL` stands for a whole conversion."""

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
        self._node = _NodeArguments(node_id, op, name, module, source, inputs, outputs)
        self._attributes = attributes


class _Entries(dict[str, list[dict[str, Any]]]):
    """The messages of one conversion, by the name of their innermost context.

    Asking for a context without messages gives an empty list and changes nothing.
    """

    count = 0  # The number of messages so far, which is also the id of the next one.

    def __missing__(self, key: str) -> list[dict[str, Any]]:
        return []


class _OpenContext:
    """A context that has been entered and not yet left."""

    __slots__ = ("entries", "hierarchy", "path")

    hierarchy: tuple[str, ...]  # The names of the contexts from the outermost one to this one.
    path: str  # The same, joined by slashes.
    entries: _Entries


_open_contexts: _Stacks[_OpenContext] = _Stacks("otel_diag.logger")
_span_by_frame: dict[_Frame[_OpenContext], Span] = {}

# A program reads a conversion's messages after it has left all the contexts. So each task and each thread remembers
# the conversion that it began last, as a pair of the log and its entries.
_task_latest: ContextVar[tuple[ConversionLog, _Entries] | None] = ContextVar("otel_diag.logger.latest", default=None)
_thread_state = threading.local()


def _latest_entries_here(log: ConversionLog) -> _Entries | None:
    """The messages of this task's latest conversion, or else of this thread's, provided that it belongs to `log`."""
    asyncio = sys.modules.get("asyncio.events")
    is_in_task = asyncio is not None and asyncio._get_running_loop() is not None
    latest = (_task_latest.get() if is_in_task else None) or getattr(_thread_state, "latest", None)
    owner, entries = latest or (None, None)
    return entries if owner is log else None


class ConversionLog:
    """Keeps the messages of a conversion, each filed under its innermost context.

    Entering an outermost context begins a new conversion. Those that run in different threads or tasks stay apart.
    """

    def __init__(self) -> None:
        self._latest_entries = _Entries()  # A thread that has begun no conversion of its own reads these.

    def append_context(self, loggingContext: LoggingContext) -> None:
        """Enters a context without a `with` block. `pop_last_context` leaves it."""
        self._enter(loggingContext)

    def pop_last_context(self) -> None:
        if (frame := _open_contexts.own_top(self)) is not None:
            self._leave(frame, None)

    def reset(self) -> None:
        """Forgets this thread's log and contexts. Their spans still end with their blocks."""
        while (frame := _open_contexts.own_top(self)) is not None:
            _open_contexts.pop(frame)
        self._begin_conversion()

    def add_log(self, importance: MessageImportance, message: str, error_code: Enum | None = None) -> None:
        """Files a message under the innermost context. Outside any context, the message is not kept."""
        frame = _open_contexts.top(self)
        context = None if frame is None else frame.value
        if context is None:
            return
        entries = context.entries
        message_id = entries.count
        entries.count += 1
        entry: dict[str, Any] = {
            "message": message,
            "logging_context_hierarchy": list(context.hierarchy),
            "importance": importance.value,
            "message_id": message_id,
        }
        if error_code is not None:
            entry["error_code"] = error_code
        entries.setdefault(context.hierarchy[-1], []).append(entry)

    def get_logs(self) -> dict[str, list[dict[str, Any]]]:
        """The messages of the conversion that is running here, or else of the latest one, by their context's name."""
        frame = _open_contexts.own_top(self)
        if frame is not None and frame.value is not None:
            return frame.value.entries
        entries = _latest_entries_here(self)
        return self._latest_entries if entries is None else entries

    def get_node_error_code(self, node_id: int | str) -> Any:
        """The code of the node's first error, or None."""
        return self._first_error(node_id).get("error_code")

    def get_node_error_message(self, node_id: int | str) -> str | None:
        """The message of the node's first error, or None."""
        return self._first_error(node_id).get("message")

    def _first_error(self, node_id: int | str) -> dict[str, Any]:
        for entry in self.get_logs()[f"node_{node_id}"]:
            if entry["importance"] == MessageImportance.ERROR.value:
                return entry
        return {}

    def _begin_conversion(self) -> _Entries:
        entries = _Entries()
        self._latest_entries = entries
        _thread_state.latest = (self, entries)
        _task_latest.set((self, entries))
        return entries

    def _enter(self, context: LoggingContext) -> _Frame[_OpenContext]:
        """Makes a context the innermost one, and opens its span. Returns the frame that `_leave` takes."""
        name = context.context_name
        is_global = name == BasicLoggingContext.GLOBAL.context_name
        if _generator_blocks:
            _generators.resume_block()
        # A pool's thread joins the conversion that another thread has open, unless it begins its own with GLOBAL.
        enclosing_frame = _open_contexts.own_top(self) if is_global else _open_contexts.top(self)
        enclosing = None if enclosing_frame is None else enclosing_frame.value
        opened = _OpenContext()
        if enclosing is None:
            opened.hierarchy = (name,)
            opened.path = f"{name}"
            opened.entries = self._begin_conversion()
        else:
            opened.hierarchy = (*enclosing.hierarchy, name)
            opened.path = f"{enclosing.path}/{name}"
            opened.entries = enclosing.entries
        frame = _open_contexts.push(self, opened, may_join=enclosing_frame is not None)
        node = getattr(context, "_node", None)
        if not node and hasattr(context, "node_id"):
            node = _NodeArguments(context.node_id)  # The program has a class of its own for the contexts of nodes.
        span = None
        if not _compiling():
            span = _api.open_block(
                name,
                _schema.KIND_NODE if node else _schema.KIND_CONTEXT,
                getattr(context, "_attributes", None) if node else None,
                node=node,
                path=opened.path,
                is_conversion=is_global,
            )
        if span is not None:
            _span_by_frame[frame] = span
            if (caller := _sys._getframe(2)).f_code.co_flags & _generators.GENERATOR_FLAGS:
                _generators.note_block(span, caller)
        return frame

    def _leave(self, frame: _Frame[_OpenContext], error: BaseException | None) -> None:
        _open_contexts.pop(frame)
        _api.close_block(_span_by_frame.pop(frame, None), error)


conversion_log = ConversionLog()

_Block = tuple[ConversionLog, _Frame[_OpenContext]]
# An open `loggingContext` holds its own block. If it is entered again meanwhile, or in another thread, the further
# blocks go on this stack, which is slower.
_further_blocks: _Stacks[_Block] = _Stacks("otel_diag.logger.blocks")
_newest_further_block = _further_blocks.variable.get  # It is nearly always None, which saves a search.


class loggingContext:
    """A block whose messages belong to `logging_context`, recorded as a span."""

    def __init__(self, logging_context: LoggingContext) -> None:
        self.logging_context = logging_context

    def __enter__(self) -> None:
        block = conversion_log, conversion_log._enter(self.logging_context)
        is_inside = _newest_further_block() and _further_blocks.own_top(self)
        if is_inside or self.__dict__.setdefault("_first_block", block) is not block:
            _further_blocks.push(self, block, may_join=False)

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        is_inside = _newest_further_block() and _further_blocks.own_top(self)
        block = None if is_inside else self.__dict__.pop("_first_block", None)
        if block is None and (further := _further_blocks.top(self)) is not None:
            block = further.value
            _further_blocks.pop(further)
        if block is not None:
            log, frame = block
            log._leave(frame, error)


def _log(importance: MessageImportance, msg: Any) -> None:
    """Offers a message to the trace. If it is important enough, it is also printed and kept in the log."""
    # `_value_` is a plain attribute, where `value` would cost a function call for each message.
    _api.record_message(_TRACE_LEVELS[importance._value_], msg)
    if importance._value_ >= MIN_OUTPUT_IMPORTANCE._value_:
        print(f"{importance.name}: ", msg)
        conversion_log.add_log(importance, msg)


def d(msg: str) -> None:
    """Logs a debug message."""
    _log(MessageImportance.DEBUG, msg)


def i(msg: str) -> None:
    """Logs information."""
    _log(MessageImportance.INFO, msg)


def w(msg: str) -> None:
    """Logs a warning."""
    _log(MessageImportance.WARNING, msg)


def e(err_code: Enum, msg: str, exception: Exception | None = None) -> NoReturn:
    """Logs an error, fails the current span and its node, and raises `Error`."""
    error = Error(err_code, msg, exception)
    _api.record_error(msg if exception is None else error, err_code, error)
    conversion_log.add_log(MessageImportance.ERROR, str(error), error_code=err_code)
    print("ERROR: ", error, file=sys.stderr)
    try:
        raise error
    finally:
        # The traceback refers to this frame. With this variable, that cycle would keep every caller's frame alive.
        del error


def _wrong_type_message(obj: object, wanted: type, msg: str, verb: str) -> str:
    return f"{msg}:Object '{obj}' is of type '{type(obj)}' where '{wanted}' was {verb}!"


def expect_type(obj: object, expected_type: type, msg: str = "") -> None:
    """Warns unless `obj` is of exactly this type."""
    if type(obj) is not expected_type:
        w(_wrong_type_message(obj, expected_type, msg, "expected"))


def require_type(obj: object, required_type: type, msg: str = "") -> None:
    """Raises INVALID_TYPE unless `obj` is of exactly this type."""
    if type(obj) is not required_type:
        e(Code.INVALID_TYPE, _wrong_type_message(obj, required_type, msg, "required"))


def internal_assert(truth_value: object, msg: str = "") -> None:
    """Raises INTERNAL_ERROR unless `truth_value` holds."""
    if not truth_value:
        e(Code.INTERNAL_ERROR, msg)
