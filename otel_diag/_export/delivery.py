"""Delivers all streams of a run to one destination, as the holder of that run's shipping lock."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import NamedTuple

from .._guard import log_internal_error
from .._journal.folders import Cursor, Stream, shipping_lock, streams_of
from .._journal.framing import NewerFormat
from .._journal.locks import Lock
from .._journal.memory import HeldStream
from .._journal.reader import process_info, tally
from .._settings.destination import Destination
from .connect import transport_for
from .follower import Follower, Wanted, is_ours_to_send
from .transport import Reply, Transport, Verdict


class _Source(NamedTuple):
    """What a follower reads: a stream on disk, or the part of it that its writer holds in memory."""

    stream_name: str
    in_memory: bool = False


class Delivery:
    """Sends the streams of the run in the folder `run` to one destination, with a follower for each.

    Unless it takes `every_stream`, it leaves alone those that were recorded for another destination. It reads the disk
    only while it holds the lock, but it always sends the streams in `in_memory`, which no other process can.
    """

    def __init__(self, run: str, destination: Destination, *, every_stream: bool = False) -> None:
        self.run = run
        self.destination = destination
        self.key = destination.key
        self.lock = Lock(shipping_lock(run, self.key))

        # The owner may set these.
        self.sends_unfinished = True  # The spans that dead processes left open are sent now, and not held back.
        self.wanted: Wanted = is_ours_to_send
        self.ignores_lock = False
        self.in_memory: list[HeldStream] = []

        # These tell how it is going. The times are those of `time.monotonic`.
        self.caught_up = 0.0  # All that was written before this time has been delivered.
        self.progressed = time.monotonic()  # The last time that a request got us further.
        self.sent = self.rejected = 0
        self.rejection = ""  # The receiver's reason for the last spans that it rejected.
        self.damage: list[str] = []
        self.remembers = True  # Every cursor could be saved, so nothing will be sent twice.

        self._every_stream = every_stream
        self._is_repeating = False
        self._transport: tuple[Destination, Transport] | None = None
        self._followers: dict[_Source, Follower | None] = {}  # None marks a source that is done, or is not ours.

    def acquire(self) -> bool:
        """Takes the shipping lock if it is free, and says whether we hold it."""
        try:
            return self.lock.acquire()
        except OSError:
            return False

    def transport(self) -> Transport:
        """The transport, which is made anew if the destination's settings have changed."""
        if self._transport is None or self._transport[0] != self.destination:
            self.close_transport()
            self._transport = self.destination, transport_for(self.destination)
        return self._transport[1]

    def close_transport(self) -> None:
        if self._transport:
            self._transport[1].close()

    def start_over(self) -> None:
        """Sends every stream from its beginning, whatever its cursor says."""
        self._is_repeating = True
        for stream in streams_of(self.run):
            self._followers[_Source(stream.name)] = Follower(stream, self.key, Cursor(), self.wanted)

    def pump(self, going_on: Callable[[], bool] = lambda: True) -> Reply | None:
        """Sends until nothing is left or `going_on` says no. Returns the failure that stopped it, if one did."""
        try:
            while going_on():
                began = time.monotonic()
                followers = self._active_followers()
                for source, follower in followers.items():
                    reply = self._advance(source, follower)
                    if reply and reply.verdict in (Verdict.RETRY, Verdict.FAILED):
                        return reply
                self.caught_up = min([began, *(follower.caught_up for follower in followers.values())])
                if all(follower.caught_up >= began for follower in followers.values()):
                    break
        except NewerFormat as error:
            return Reply(Verdict.FAILED, str(error))
        except (ImportError, LookupError) as error:
            return Reply(Verdict.FAILED, f"the exporter cannot be set up: {error}")
        except Exception as error:
            log_internal_error("sending")
            return Reply(Verdict.FAILED, f"an internal error, {type(error).__name__}")
        return None

    def _advance(self, source: _Source, follower: Follower) -> Reply | None:
        """Lets one follower make a request, and adds what came of it to our totals."""
        sent_before = follower.sent
        rejected_before = follower.rejected
        position_before = follower.cursor.position
        reply = follower.advance(self.transport(), self.sends_unfinished)
        # A refusal is progress too, since it narrows the search for the span at fault.
        if reply and (reply.verdict is Verdict.REFUSED or follower.cursor.position > position_before):
            self.progressed = time.monotonic()
        self.sent += follower.sent - sent_before
        self.rejected += follower.rejected - rejected_before
        self.rejection = follower.rejection or self.rejection
        self.remembers &= follower.remembers
        if follower.cursor.done and not source.in_memory:
            self.damage += follower.reader.damage
            self._followers[source] = None
        return reply

    def _active_followers(self) -> dict[_Source, Follower]:
        """The followers that may have something to send, including new ones for streams that have appeared."""
        for held in list(self.in_memory):
            source = _Source(held.name, in_memory=True)
            if source not in self._followers:
                self._followers[source] = self._follower_for_memory(held)
        if self.ignores_lock or self.acquire():
            for stream in streams_of(self.run):
                self._follow_on_disk(stream)
        return {source: follower for source, follower in self._followers.items() if follower}

    def _follow_on_disk(self, stream: Stream) -> None:
        """Gives a stream a follower that starts at its saved cursor, unless it has one or needs none."""
        source = _Source(stream.name)
        known = self._followers.get(source)
        if known and not self._is_repeating and stream.cursor(self.key).position > known.cursor.position:
            del self._followers[source]  # Another shipper has had the lock meanwhile, and has got further.
        if source not in self._followers and stream.segments():
            cursor = stream.cursor(self.key)
            is_to_be_sent = not cursor.done and self._is_ours(stream)
            self._followers[source] = Follower(stream, self.key, cursor, self.wanted) if is_to_be_sent else None

    def _follower_for_memory(self, held: HeldStream) -> Follower:
        on_disk = self._followers.get(_Source(held.name))
        has_nothing_on_disk = held.first_unstored == 0
        if not (on_disk and has_nothing_on_disk):
            return Follower(held, self.key, held.cursor(self.key))
        # The folder has been deleted under a follower, so we go on from where that one got to.
        self._followers[_Source(held.name)] = None
        if 0 in held.held:
            # The whole stream is still in memory. A new follower also reads any segment that the old one found missing.
            return Follower(held, self.key, Cursor(on_disk.cursor.position))
        # The first segments are gone for good, and only the old follower knows the spans that began in them.
        on_disk.read_from(held)
        return on_disk

    def _is_ours(self, stream: Stream) -> bool:
        if self._every_stream:
            return True
        info = process_info(stream)
        return info is not None and self.key in info.destinations

    def handled_from(self, held: HeldStream) -> int:
        """How many spans of a writer that went on in memory are not lost: they were sent from there, or are on disk."""
        follower = self._followers.get(_Source(held.name, in_memory=True))
        return follower.skipped + follower.cursor.spans if follower else 0

    def waiting(self, *, dead_only: bool = False) -> int:
        """How many spans on disk have yet to be sent. `dead_only` leaves out the streams of living writers."""
        streams = [each for each in streams_of(self.run) if not each.cursor(self.key).done and self._is_ours(each)]
        return sum(tally(each).unsent(each, self.key) for each in streams if not (dead_only and each.is_alive()))
