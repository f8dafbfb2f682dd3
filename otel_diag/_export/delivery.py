"""Delivers all streams of a run to one destination, as the holder of that run's shipping lock."""

from __future__ import annotations

import time
from collections.abc import Callable

from .._guard import log_internal_error
from .._journal import records as r
from .._journal.folders import Cursor, Stream, shipping_lock, streams_of
from .._journal.framing import NewerFormat
from .._journal.locks import Lock
from .._journal.memory import HeldStream
from .._journal.reader import process_info, tally
from .._settings.destination import Destination
from .connect import transport_for
from .follower import Follower, Wanted, is_ours_to_send
from .transport import Reply, Transport, Verdict


class Delivery:
    """Unless it takes `every_stream`, it leaves alone those that were recorded for another destination."""

    def __init__(self, run: str, destination: Destination, *, every_stream: bool = False) -> None:
        self.run, self.destination, self.key = run, destination, destination.key
        self.lock = Lock(shipping_lock(run, self.key))
        self.may_close = True  # Whether the open spans of dead processes are sent now.
        self.wanted: Wanted = is_ours_to_send
        self.ignores_lock = False
        self.in_memory: list[HeldStream] = []
        self.caught_up = 0.0
        self.progressed = time.monotonic()
        self.sent = self.rejected = 0
        self.rejection = ""
        self.damage: list[str] = []
        self.remembers = True
        self._every_stream, self._repeating = every_stream, False
        self._transport: tuple[Destination, Transport] | None = None
        self._followers: dict[tuple[str, bool], Follower | None] = {}

    def acquire(self) -> bool:
        try:
            return self.lock.acquire()
        except OSError:
            return False

    def transport(self) -> Transport:
        if self._transport is None or self._transport[0] != self.destination:
            self.close_transport()
            self._transport = self.destination, transport_for(self.destination)
        return self._transport[1]

    def close_transport(self) -> None:
        if self._transport:
            self._transport[1].close()

    def start_over(self) -> None:
        self._repeating = True
        for stream in streams_of(self.run):
            self._followers[stream.name, False] = Follower(stream, self.key, Cursor(), self.wanted)

    def pump(self, going_on: Callable[[], bool] = lambda: True) -> Reply | None:
        """Sends until nothing is left or `going_on` says no. Returns the failure that stopped it, if one did."""
        try:
            while going_on():
                began = time.monotonic()
                followers = self._active_followers()
                for name, follower in followers:
                    reply = self._advance(name, follower)
                    if reply and reply.verdict in (Verdict.RETRY, Verdict.FAILED):
                        return reply
                self.caught_up = min([began, *(follower.caught_up for _, follower in followers)], default=began)
                if all(follower.caught_up >= began for _, follower in followers):
                    break
        except NewerFormat as error:
            return Reply(Verdict.FAILED, str(error))
        except (ImportError, LookupError) as error:
            return Reply(Verdict.FAILED, f"the exporter cannot be set up: {error}")
        except Exception as error:
            log_internal_error("sending")
            return Reply(Verdict.FAILED, f"an internal error, {type(error).__name__}")
        return None

    def _advance(self, name: tuple[str, bool], follower: Follower) -> Reply | None:
        sent, rejected, position = follower.sent, follower.rejected, follower.cursor.position
        reply = follower.advance(self.transport(), self.may_close)
        if reply and (reply.verdict is Verdict.REFUSED or follower.cursor.position > position):
            self.progressed = time.monotonic()
        self.sent += follower.sent - sent
        self.rejected += follower.rejected - rejected
        self.rejection = follower.rejection or self.rejection
        self.remembers &= follower.remembers
        if follower.cursor.done and not name[1]:
            self.damage += follower.reader.damage
            self._followers[name] = None
        return reply

    def _active_followers(self) -> list[tuple[tuple[str, bool], Follower]]:
        for held in list(self.in_memory):
            if (held.name, True) not in self._followers:
                self._followers[held.name, True] = self._follow_memory(held)
        if self.ignores_lock or self.acquire():
            for stream in streams_of(self.run):
                known = self._followers.get((stream.name, False))
                if known and not self._repeating and stream.cursor(self.key).position > known.cursor.position:
                    del self._followers[stream.name, False]  # Another shipper has had the lock meanwhile.
                if (stream.name, False) not in self._followers and stream.segments():
                    cursor = stream.cursor(self.key)
                    follow = not cursor.done and self._is_ours(stream)
                    self._followers[stream.name, False] = (
                        Follower(stream, self.key, cursor, self.wanted) if follow else None
                    )
        return [(name, follower) for name, follower in self._followers.items() if follower]

    def _follow_memory(self, held: HeldStream) -> Follower:
        on_disk = self._followers.get((held.name, False))
        if on_disk and held.first_unstored == 0:  # The folder is gone, and this follower knows the open spans.
            self._followers[held.name, False] = None
            if 0 in held.held:  # All is still held, including any segment that it found missing.
                return Follower(held, self.key, Cursor(on_disk.cursor.position))
            on_disk.read_from(held)
            return on_disk
        return Follower(held, self.key, held.cursor(self.key))

    def _is_ours(self, stream: Stream) -> bool:
        return self._every_stream or self.key in (process_info(stream) or r.ProcessInfo()).destinations

    def handled_from(self, held: HeldStream) -> int:
        """Spans of a writer in memory that were sent from there, or are on disk."""
        follower = self._followers.get((held.name, True))
        return follower.skipped + follower.cursor.spans if follower else 0

    def waiting(self, *, dead_only: bool = False) -> int:
        """Spans on disk that have yet to be sent."""
        streams = [each for each in streams_of(self.run) if not each.cursor(self.key).done and self._is_ours(each)]
        return sum(tally(each).unsent(each, self.key) for each in streams if not (dead_only and each.is_alive()))
