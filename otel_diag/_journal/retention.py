"""Keeps the journal folder under its cap, removing delivered data before anything else."""

from __future__ import annotations

from .._base.guard import log_warning, reraise_signal_exception
from .._base.unpatched import os, time
from .._settings.table import runs_folder
from .disk_usage import BLOCK, DiskUsage, size_on_disk
from .folders import Position, Stream, names_in, shipping_lock, shipping_locks, streams_of, waiting_flag
from .locks import ABSENT, is_held
from .reader import tally
from .removal import Remover

# The journal folder, its `runs` and the usage file are not in any run.
_OWN_FILES_BYTES = 4 * BLOCK
_RECOUNT_SECONDS = 3600
_DELIVERY_POLL_SECONDS = 0.01
# After a warning of drops, the next comes when there are this many times as many.
_WARNING_FACTOR = 10

# These are percentages of the cap. We free more than is needed, so that the next segment need not walk the folder
# again, but less so when it costs unsent spans.
_TARGET_REMOVING_DELIVERED = 75
_TARGET_REMOVING_UNSENT = 90
_SHARE_WORTH_WAITING_FOR = 25  # The delivery of a smaller run would free too little.
_COMPACTED_SEGMENT_SHARE = 25

# How far each stream that is behind has got, by the key of the destination and the name of the stream.
_Backlog = dict[tuple[str, str], Position]


class Retention:
    """Makes room for one writer's segments, at the expense of any run in the same folder.

    When the folder is full, it first removes what has been delivered. Then it waits for a shipper that is making
    progress. Only after that does it remove unsent spans, which it counts in `dropped`.
    """

    def __init__(self, stream: Stream, cap: int, stall_timeout: float) -> None:
        self._cap = cap
        self._stall_timeout = stall_timeout
        self._run = os.path.dirname(stream.path)
        self._folder = os.path.dirname(os.path.dirname(self._run))
        self._usage = DiskUsage(self._folder)
        self._remover = Remover(self._run, self._percent_of_cap(_COMPACTED_SEGMENT_SHARE))
        self._drops_warned_of = 0

    @property
    def dropped(self) -> int:
        return self._remover.dropped

    def reserve(self, size: int) -> None:
        """Makes room for `size` more bytes. A negative size gives room back."""
        may_wait = True
        earlier_backlog = None
        deadline = 0.0
        try:
            while backlog := self._try_reserve(size, may_wait):
                if backlog != earlier_backlog:
                    earlier_backlog = backlog
                    deadline = time.monotonic() + self._stall_timeout
                key, _ = next(iter(backlog))
                self._wait_for_shipper(key, deadline)
                may_wait = time.monotonic() < deadline
        finally:
            if self.dropped >= _WARNING_FACTOR * self._drops_warned_of:
                self.warn_of_drops()

    def warn_of_drops(self) -> None:
        if self.dropped > self._drops_warned_of:
            self._drops_warned_of = self.dropped
            log_warning(
                f"OTEL_DIAG_MAX_DISK is reached: {self.dropped} unsent spans or events have been dropped so far"
            )

    def _try_reserve(self, size: int, may_wait: bool) -> _Backlog | None:
        """Reserves the room, or returns the backlog whose delivery the caller should wait for first."""
        with self._usage.locked() as is_locked:
            if not is_locked:
                return None  # It is better to pass the cap than to hold up the program.
            used, counted_at = self._usage.read()
            if size > 0 and (used + size > self._cap or time.time() - counted_at > _RECOUNT_SECONDS):
                root = runs_folder(self._folder)
                runs = [os.path.join(root, name) for name in names_in(root)]
                used = size_on_disk(root) + _OWN_FILES_BYTES + sum(map(_room_for_cursors, runs))
                counted_at = int(time.time())
                # The estimate runs a little high, so a folder that is nearly full would be walked again at once.
                if used + size > self._percent_of_cap(_TARGET_REMOVING_UNSENT):
                    excess = used + size - self._percent_of_cap(_TARGET_REMOVING_DELIVERED)
                    used -= self._remover.free(runs, excess, may_drop_unsent=False)
                if used + size > self._cap:
                    if may_wait and (backlog := self._backlog()):
                        return backlog
                    excess = used + size - self._percent_of_cap(_TARGET_REMOVING_UNSENT)
                    used -= self._remover.free(runs, excess, may_drop_unsent=True)
            self._usage.write(max(used + size, 0), counted_at)
        return None

    def _percent_of_cap(self, percent: int) -> int:
        return self._cap * percent // 100

    def _backlog(self) -> _Backlog:
        """What a working shipper has yet to send of our own run, and whose delivery would make room."""
        if not shipping_locks(self._run) or size_on_disk(self._run) <= self._percent_of_cap(_SHARE_WORTH_WAITING_FOR):
            return {}
        backlog = {}
        is_shipping: dict[str, bool] = {}
        for stream in streams_of(self._run):
            totals = tally(stream)
            # Of a living writer, the last segment stays whatever is delivered.
            removable_end = Position(totals.end.segment) if stream.is_alive() else totals.end
            for key in totals.info.destinations:
                if key not in is_shipping:
                    is_shipping[key] = is_held(shipping_lock(self._run, key)) and not self._has_stalled(key)
                if is_shipping[key] and (position := stream.cursor(key).position) < removable_end:
                    backlog[key, stream.name] = position
        return backlog

    def _seconds_awaited(self, key: str) -> float | None:
        """How long writers have waited for the shipper's next step, or None if it has made one since."""
        try:
            return time.time() - os.stat(waiting_flag(self._run, key)).st_mtime
        except ABSENT:
            return None

    def _has_stalled(self, key: str) -> bool:
        """Whether any process has waited for this shipper in vain. Each new worker would do so again otherwise."""
        return (self._seconds_awaited(key) or 0) >= self._stall_timeout

    def _wait_for_shipper(self, key: str, deadline: float) -> None:
        """This is the one place where traced code waits. The alternative is to drop spans that a collector takes."""
        os.close(os.open(waiting_flag(self._run, key), os.O_WRONLY | os.O_CREAT, 0o600))
        while time.monotonic() < deadline:
            time.sleep(_DELIVERY_POLL_SECONDS)
            seconds = self._seconds_awaited(key)
            if seconds is None or seconds >= self._stall_timeout:
                return


def _room_for_cursors(run: str) -> int:
    """The bytes that a shipper will add as it catches up. It reserves none, so a count must keep them free."""
    try:
        streams = streams_of(run) if shipping_locks(run) else []
        return BLOCK * sum(not stream.has_cursor() for stream in streams)
    except OSError:
        reraise_signal_exception()  # One unreadable run must not keep room from being made in the others.
        return 0
