"""A run's verdicts, from the notes that its verifications left in the journal."""

from __future__ import annotations

from contextlib import suppress

from ... import _schema as schema
from ..._codec import DecodeError
from ..._journal import verdicts
from ..._journal.verdicts import Verification, worst_of
from ..._values import Attributes
from ..reading.lookup import look_up
from ..reading.run import Run
from ..reading.scanned_span import ScannedSpan
from .conversions import Conversion
from .findings import Finding

UNVERIFIED_TITLE = "Failed --verify before, and not verified now"
# What this call gives is no model to ship. The conversions that follow it have the verdicts.
_ONLY_A_CAPTURE = "torch.export.export"
_TRACER_WARNING = "TracerWarning"


def _gives_no_model(span: ScannedSpan) -> bool:
    """A function that Dynamo compiles may have no graph. Each graph that is called has a verdict."""
    return span.name == _ONLY_A_CAPTURE or span.get(f"{schema.KEYWORD_PREFIX}compile_id") is not None


class Verdicts:
    """Gives each conversion its verdict, and makes the warnings agree with the verdicts."""

    def __init__(self, run: Run, conversions: list[Conversion]) -> None:
        self._run = run
        self._conversions = conversions
        by_span = {span_id: each for each in conversions for span_id in each.span_ids}
        self._details: dict[str, Attributes] = {}
        found: dict[str, Verification] = {}
        for note in sorted(run.notes, key=lambda note: note.time):
            if note.kind == verdicts.NOTE:
                with suppress(DecodeError):
                    # A later note on the same artifact replaces the earlier.
                    key = str(note.details.get("span"))
                    found[key], self._details[key] = Verification.from_details(note.details), note.details
                    conversion = by_span.get(str(note.details.get("conversion_span")))
                    found[key].conversion = conversion.name if conversion else None
        self._by_key = found
        self.verifications = list(found.values())

    def unchecked(self, root: ScannedSpan | None, *, has_failed: bool) -> list[Finding]:
        """Adds a verdict, and returns a warning, for what a run that was to verify has left without one."""
        warnings = []
        if any(note.kind == verdicts.ASKED_NOTE for note in self._run.notes):
            covered = {each.conversion for each in self.verifications}
            left = [
                each for each in self._conversions if each.name not in covered and each.outcome == schema.OUTCOME_OK
            ]
            spans = look_up(self._run.choice, {bytes.fromhex(each.span_ids[-1]) for each in left}, ScannedSpan)
            for conversion in left:
                span = spans.get(bytes.fromhex(conversion.span_ids[-1]))
                if span and not (_gives_no_model(span) and (self._by_key or has_failed)):
                    warnings.append(
                        self._add_unchecked(conversion.name, span, f"no verification covers {span.name}", conversion)
                    )
            if root and not (self.verifications or has_failed):
                warnings.append(self._add_unchecked("the program", root, "it called no converter that is traced", None))
        for conversion in self._conversions:
            conversion.verdict = worst_of(
                [each.verdict for each in self.verifications if each.conversion == conversion.name]
            )
        return warnings

    def _add_unchecked(self, name: str, span: ScannedSpan, reason: str, conversion: Conversion | None) -> Finding:
        result = Verification(name, schema.UNCHECKED, reason, conversion=conversion.name if conversion else None)
        self.verifications.append(result)
        warning = Finding(span, span.start.time, "warning", verdicts.UNCHECKED_CODE, f"{result.headline}: {reason}")
        warning.conversion, warning.model = result.conversion, conversion.model if conversion else None
        return warning

    def without_cleared(self, warnings: list[Finding], failures: list[Finding]) -> list[Finding]:
        """A TracerWarning that a verification has cleared becomes a note. One at a failure's line adds nothing."""
        left_out: set[Finding] = set()
        for key, result in self._by_key.items():
            doubtful = self._details[key].get("doubtful_lines")
            guilty = {
                each.source for each in failures if each.conversion == result.conversion and each.is_from_verification
            }
            # While the cause of a failure is not known, any warning may be the clue.
            if isinstance(doubtful, list) and None not in guilty:
                own = [
                    each
                    for each in warnings
                    if each.conversion == result.conversion and each.span.name == _TRACER_WARNING
                ]
                harmless = [each for each in own if each.source not in doubtful and each.source not in guilty]
                left_out.update(harmless, (each for each in own if each.source in guilty))
                if harmless and not guilty:
                    count = "a TracerWarning is" if len(harmless) == 1 else f"{len(harmless)} TracerWarnings are"
                    result.notes = [*result.notes, f"{count} harmless on these inputs"]
        return [each for each in warnings if each not in left_out]
