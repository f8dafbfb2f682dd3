"""Frees room in the journal folder: whole runs, then a run's ended streams, then a stream's oldest segments."""

from __future__ import annotations

from .._base.guard import reraise_signal_exception
from .._base.own_imports import own_imports
from .._base.unpatched import os, time
from . import NewerFormat, records
from .compaction import compact
from .disk_usage import size_on_disk
from .folders import Removed, Stream, is_compacted, replace_file, shipping_locks, streams_of
from .locks import is_held
from .reader import Reader, Tally, tally

# A new stream has its folder a moment before it has its lock and its first segment.
_NANOSECONDS_TO_BEGIN = 60 * 10**9


class Remover:
    """Removes data, the oldest first, and counts in `dropped` what of it was unsent.

    What it cannot read it leaves alone, since it cannot tell what that has yet to send.
    """

    def __init__(self, own_run: str, compacted_bytes: int) -> None:
        self.dropped = 0
        self._own_run = own_run
        self._compacted_bytes = compacted_bytes

    def free(self, runs: list[str], wanted: int, *, may_drop_unsent: bool) -> int:
        """Frees about `wanted` bytes in these runs, and returns how many it freed."""
        freed = 0
        for run, streams in self._in_order_of_removal(runs):
            if freed >= wanted:
                break
            try:
                freed += self._remove_run(run, streams, may_drop_unsent) or self._trim_run(
                    run, streams, wanted - freed, may_drop_unsent
                )
            except (NewerFormat, OSError):
                reraise_signal_exception()
        return freed

    def _in_order_of_removal(self, runs: list[str]) -> list[tuple[str, list[Stream]]]:
        """Each run with its streams. The oldest comes first, and our own last."""
        found = []
        for run in runs:
            try:
                if streams := streams_of(run):
                    found.append((run, streams))
            except OSError:
                reraise_signal_exception()
        return sorted(found, key=lambda each: (each[0] == self._own_run, each[1][0].started))

    def _remove_run(self, run: str, streams: list[Stream], may_drop_unsent: bool) -> int:
        """Deletes a whole run if no process is writing or sending it, and returns the bytes that this freed."""
        if run == self._own_run:
            return 0
        if any(map(is_held, shipping_locks(run))) or not all(map(_has_ended, streams)):
            return 0
        unsent = sum(tally(stream).unsent(stream) for stream in streams)
        if unsent and not may_drop_unsent:
            return 0
        size = size_on_disk(run)
        self.dropped += unsent
        _remove_folder(run)
        return size

    def _trim_run(self, run: str, streams: list[Stream], wanted: int, may_drop_unsent: bool) -> int:
        """Frees about `wanted` bytes inside a run, and returns how many it freed."""
        freed = 0
        ended = []
        for stream in streams:
            if freed >= wanted:
                break
            has_ended = _has_ended(stream)  # This is asked first, so that the tally is the last.
            totals = tally(stream)
            freed += self._compact_stream(stream, totals, wanted - freed, may_drop_unsent)
            # The top process's stream says what the run is, and how it ended.
            may_go = has_ended and not totals.info.top and stream is not streams[0]
            if freed < wanted and may_go and (may_drop_unsent or not totals.unsent(stream)):
                ended.append(stream)
                freed += size_on_disk(stream.path)
        if ended:
            self._remove_streams(run, ended)
        return freed

    def _remove_streams(self, run: str, streams: list[Stream]) -> None:
        """Deletes whole streams, and leaves a count of what they held for the reports."""
        removed = Removed.of(run)
        unsent = 0
        for stream in streams:
            totals = tally(stream)
            unsent += totals.unsent(stream)
            removed.spans += _count_spans(stream)
            removed.unsent += totals.dropped_unsent
            removed.failures += totals.failures
        removed.unsent += unsent
        removed.save(run)
        self.dropped += unsent
        for stream in streams:
            # Readers then find the stream whole or not at all.
            doomed = f"{stream.path}.removed"
            os.rename(stream.path, doomed)
            _remove_folder(doomed)

    def _compact_stream(self, stream: Stream, totals: Tally, wanted: int, may_drop_unsent: bool) -> int:
        """Replaces about `wanted` bytes of a stream's oldest segments by a compacted one, and returns the gain."""
        older_segments = stream.segments()[:-1]  # The last one holds the stream's totals, and may be in use.
        if not older_segments:
            return 0
        cursor = stream.delivered(totals.info.destinations)
        may_remove_any = may_drop_unsent or cursor.done or not totals.spans_to_send
        to_remove = []
        size = 0
        for number in older_segments:
            is_delivered = number < cursor.position.segment
            if not (may_remove_any or is_delivered):
                break
            to_remove.append(number)
            segment_size = size_on_disk(stream.segment_path(number))
            size += segment_size
            if is_compacted(number):
                wanted += segment_size  # Most of it will be kept.
            elif size >= wanted:
                break
        if not to_remove or is_compacted(to_remove[-1]):
            return 0
        last = to_remove[-1]
        compacted = compact(stream, last, cursor.position, self._compacted_bytes, first=to_remove[0])
        replace_file(stream.segment_path(last + 1), compacted.data)
        self.dropped += compacted.dropped_spans + compacted.dropped_events
        # In this order, an error or a death half-way leaves no gap.
        for number in reversed(to_remove):
            os.unlink(stream.segment_path(number))
        return size - size_on_disk(stream.segment_path(last + 1))


def _has_ended(stream: Stream) -> bool:
    has_begun = bool(stream.segments()) or time.time_ns() - stream.started > _NANOSECONDS_TO_BEGIN
    return has_begun and not stream.is_alive()


def _count_spans(stream: Stream) -> int:
    """All the spans that a stream has had, including those that compaction has removed."""
    count = 0
    for record in Reader(stream).records():
        if type(record) is records.Start:
            count += 1
        elif type(record) is records.Trim:
            count = record.removed
    return count


def _remove_folder(folder: str) -> None:
    with own_imports:
        import shutil  # It brings the compression libraries, which would slow the start of every traced process.

    shutil.rmtree(folder, ignore_errors=True)
