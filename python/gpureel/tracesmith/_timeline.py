"""Events as spans of time."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate

from ._events import EventType, TraceEvent

# The length of an event that has none.
_INSTANT_NS = 1000


@dataclass(slots=True)
class TimelineSpan:
    """An event's time."""

    correlation_id: int = 0
    device_id: int = 0
    stream_id: int = 0
    type: EventType = EventType.Unknown
    name: str = ""
    start_time: int = 0
    end_time: int = 0


@dataclass(slots=True)
class Timeline:
    """Spans in the order of their starts, and their statistics.

    Attributes:
        total_duration: From the first start to the last end, in nanoseconds.
        gpu_utilization: The share of that time in which a stream has a span open, as a mean over the streams.
        max_concurrent_ops: The most spans that are open at once.
    """

    spans: list[TimelineSpan] = field(default_factory=list)
    total_duration: int = 0
    gpu_utilization: float = 0.0
    max_concurrent_ops: int = 0


def build_timeline(events: Iterable[TraceEvent]) -> Timeline:
    """Makes a span of each event with a duration. Of those without, each correlation id gets one of a microsecond."""
    spans, instants = [], set()
    for it in sorted(events, key=lambda event: event.timestamp):
        if it.duration == 0:
            if it.correlation_id in instants:
                continue
            instants.add(it.correlation_id)
        end = it.timestamp + (it.duration or _INSTANT_NS)
        spans.append(TimelineSpan(it.correlation_id, it.device_id, it.stream_id, it.type, it.name, it.timestamp, end))
    if not spans:
        return Timeline()

    busy = 0
    ends: dict[tuple[int, int], int] = {}
    for span in spans:
        covered = ends.get((span.device_id, span.stream_id), 0)
        busy += max(0, span.end_time - max(span.start_time, covered))
        ends[span.device_id, span.stream_id] = max(covered, span.end_time)
    extent = max(ends.values()) - spans[0].start_time
    # An end sorts before a start, so spans that only touch do not overlap.
    edges = sorted([(span.start_time, 1) for span in spans] + [(span.end_time, -1) for span in spans])
    return Timeline(spans, extent, busy / (len(ends) * extent), max(accumulate(step for _, step in edges)))


class TimelineBuilder:
    """Collects events for ``build_timeline``."""

    def __init__(self) -> None:
        self._events: list[TraceEvent] = []

    def add_event(self, event: TraceEvent) -> None:
        """Adds an event."""
        self._events.append(event)

    def add_events(self, events: Iterable[TraceEvent]) -> None:
        """Adds each event."""
        self._events.extend(events)

    def build(self) -> Timeline:
        """The timeline of the events so far."""
        return build_timeline(self._events)

    def clear(self) -> None:
        """Forgets them."""
        self._events.clear()
