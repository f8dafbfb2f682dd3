"""A step: journalled at entry, so that one that crashes or hangs is seen, and an event once it ends."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from time import time_ns
from typing import TYPE_CHECKING, Any

from .._guard import fault
from .._journal.records import STEP, STEP_END
from .._values import Attributes, Scalar
from .._values.static import full_name
from .._values.text import label
from .failures import is_failure

if TYPE_CHECKING:
    from .callsite import Callsite
    from .span import Span

_ids = itertools.count()


class Step:
    __slots__ = ("_arguments", "_attributes", "_id", "_site", "_time", "span")

    def __init__(
        self, span: Span, site: Callsite, arguments: Sequence[Scalar | None], attributes: Attributes | None
    ) -> None:
        self.span, self._site = span, site
        self._arguments, self._attributes = arguments, attributes
        self._id, self._time = next(_ids), time_ns()
        if span.journal is not None:
            span.journal.write((STEP, span.span_id, self._id, self._time, site.id, arguments, attributes), site)

    def returned(self, result: Any) -> None:
        try:
            self.finish(None if "return" in self._site.skip else self.span.session.capture.argument(result))
        except Exception:
            fault("recording a step")

    def raised(self, error: BaseException) -> None:
        try:
            failure: Attributes | None = None
            if is_failure(error, self._site):
                message = self.span.session.capture.message(error)
                failure = {"error.type": label(full_name(type(error))), "exception.message": message}
            self.finish(None, failure)
        except Exception:
            fault("recording a step")

    def finish(self, result: Scalar | None, failure: Attributes | None = None) -> None:
        span = self.span
        if span.open and span.journal is not None:
            span.journal.write((STEP_END, span.span_id, self._id, result, failure))

    def suspend(self) -> None:
        pass

    def resume(self) -> None:
        pass
