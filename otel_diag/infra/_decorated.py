"""What `diagnose_call` and `diagnose_step` share: running the user's callbacks, and describing a call's values."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .. import _schema as schema
from .._base.guard import log_warning_once, reraise_signal_exception
from .._hooks.signatures import signature_of
from .._hooks.wrappers import Function
from .._values import Attributes, Scalar
from .._values.summary import placeholder
from . import formatter

if TYPE_CHECKING:
    from .._record.callsite import Arguments, Callsite
    from .._values.capture import Capture

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

_FORMATTING_FAILED = object()


class DecoratedFunction:
    """A function under either decorator, with the callbacks that the user gave for it.

    A value is described in two ways. It is *formatted* for the diagnostic, by the user's `format_argument`, and it is
    *captured* for the trace, as the settings say.
    """

    def __init__(
        self,
        function: Function,
        callsite: Callsite,
        get_context: Callable[[], Any],
        format_argument: Function,
        format_message: Function | None,
    ) -> None:
        """Without `format_message`, a call's message is the function's name."""
        self.function = function
        self.callsite = callsite
        self.name = formatter.display_name(function)
        self._get_context = get_context
        self._format_argument = format_argument
        self._format_message = format_message
        self._signature = signature_of(function)
        # A user who wrote a `format_argument` wants to see its text in the trace too.
        self._has_custom_format = format_argument is not formatter.format_argument
        self.format_value: Function = self._format_by_callback if self._has_custom_format else format_argument

    def run_callback(self, role: str, callback: Function, fallback: Any, *args: Any) -> Any:
        """Calls the user's code. If that raises, this warns once, naming it by `role`, and returns `fallback`."""
        try:
            return callback(*args)
        except Exception:
            reraise_signal_exception()
            log_warning_once(f"the {role} of {self.name} raised; the call goes on", traceback=True)
            return fallback

    def current_context(self) -> Any:
        """The diagnostic context, which may be ours or torch's. None means that the call is not recorded."""
        return self.run_callback("get_context", self._get_context, None)

    def format_message(self, args: Args, kwargs: Kwargs) -> Any:
        if self._format_message is None:
            return self.name
        return self.run_callback("message formatter", self._format_message, self.name, self.function, args, kwargs)

    def _format_by_callback(self, value: Any) -> Any:
        text = self.run_callback("format_argument", self._format_argument, _FORMATTING_FAILED, value)
        return placeholder(value) if text is _FORMATTING_FAILED else text

    def format_arguments(self, args: Args, kwargs: Kwargs) -> dict[str, Any]:
        """The text of each argument, by the name of its parameter."""
        names = self.callsite.positional_names
        # Binding is slow, and gives the same names when every argument is a plain positional one.
        if not kwargs and len(args) <= len(names):
            return dict(zip(names, map(self.format_value, args), strict=False))
        named: Any = self.callsite.named_arguments(args, kwargs)
        if self._signature:
            try:
                named = self._signature.bind(*args, **kwargs).arguments.items()
            except TypeError:
                pass  # The arguments do not fit, and the function is about to raise a TypeError of its own.
        return {name: self.format_value(value) for name, value in named}

    def capture_call(
        self, capture: Capture, args: Args, kwargs: Kwargs, texts: dict[str, Any], message: Any
    ) -> tuple[Arguments, Attributes | None]:
        """A call's arguments and message as the trace holds them. `texts` comes from `format_arguments`."""
        arguments: Arguments = []
        attributes: Attributes | None
        if self._has_custom_format and capture.mode == "values":
            attributes = self.callsite.argument_attributes(capture, texts.items(), capture.message)
        else:
            arguments, attributes = self.callsite.capture_arguments(capture, args, kwargs)
        if self._format_message is not None:
            attributes = (attributes or {}) | {schema.MESSAGE: capture.message(message)}
        return arguments, attributes

    def capture_result(self, capture: Capture, result: Any, text: Any) -> Scalar | None:
        """A call's result as the trace holds it. `text` comes from `format_value`."""
        if self._has_custom_format and capture.mode == "values" and not self.callsite.returns_secret(capture, result):
            return capture.message(text)
        return self.callsite.capture_result(capture, result)
