"""Steps: calls that are recorded as events of the span around them."""

from __future__ import annotations

import itertools
from time import time_ns
from typing import Any

from .. import _schema as schema
from .._base.guard import log_internal_error
from .._journal.records import STEP, STEP_END
from .._values import Attributes, Scalar
from .._values.static import full_name
from .._values.text import label
from .base_span import BaseSpan
from .callsite import Arguments, Callsite
from .failures import is_failure

_ids = itertools.count()


class RunningStep:
    """A step that has begun. It is journalled at once, so that a step that crashes or hangs is seen too."""

    __slots__ = ("_arguments", "_attributes", "_id", "_site", "_time", "span")

    def __init__(self, span: BaseSpan, site: Callsite, arguments: Arguments, attributes: Attributes | None) -> None:
        self.span = span
        self._site = site
        self._arguments = arguments
        self._attributes = attributes
        self._id = next(_ids)
        self._time = time_ns()
        if span.journal is not None:
            span.journal.write((STEP, span.span_id, self._id, self._time, site.id, arguments, attributes), site)

    def returned(self, result: Any) -> None:
        try:
            self.finish(self._site.capture_result(self.span.recorder.capture, result))
        except Exception:
            log_internal_error("recording a step")

    def raised(self, error: BaseException) -> None:
        try:
            error_attributes: Attributes | None = None
            if is_failure(error, self._site):
                error_attributes = {
                    schema.ERROR_TYPE: label(full_name(type(error))),
                    schema.EXCEPTION_MESSAGE: self.span.recorder.capture.message(error),
                }
            self.finish(None, error_attributes)
        except Exception:
            log_internal_error("recording a step")

    def finish(self, result: Scalar | None, error_attributes: Attributes | None = None) -> None:
        span = self.span
        if span.is_open and span.journal is not None:
            span.journal.write((STEP_END, span.span_id, self._id, result, error_attributes))

    def suspend(self) -> None:
        """A step is never current, so a generator's `yield` leaves nothing to put aside."""

    def resume(self, arguments: object) -> None:
        pass
