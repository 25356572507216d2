"""Replay. Only events that still have their capture can run; any others get a dry run."""

import enum
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from .._errors import UsageError
from .._trace import Trace
from ._events import WORK, EventType, TraceEvent
from ._files import SBTReader
from ._source import Source


class ReplayMode(enum.IntEnum):
    """What to run."""

    Full = 0
    """The whole capture, all of whose kernels must be among the events."""
    Partial = 1
    """The launches from the events' first to their last, after what they depend on."""
    DryRun = 2
    """Nothing."""
    StreamSpecific = 3
    """The one stream that the events' kernels are in, and what it waits for."""


@dataclass(slots=True)
class ReplayConfig:
    """How to replay.

    Attributes:
        validate_order: Whether it is an error if a stream's work is not listed in the order of its times.
        validate_dependencies: Whether it is an error if a wait ends before work that began before it, and that it awaits.
        verbose: Whether to print the result.
    """

    mode: ReplayMode = ReplayMode.Full
    validate_order: bool = True
    validate_dependencies: bool = True
    verbose: bool = False


@dataclass(slots=True)
class ReplayResult:
    """How a replay went. An operation is a kernel's launch.

    Attributes:
        success: There are no ``errors``. Being unable to run what was asked for is one.
        deterministic: Kernels ran, and every result that was compared matched the recording's.
        operations_total: How many kernels the events have.
        operations_executed: How many ran on a GPU, with those that a part depends on.
        operations_failed: How many results differed, and one more for a fault.
        replay_duration: In nanoseconds.
    """

    success: bool = False
    deterministic: bool = False
    operations_total: int = 0
    operations_executed: int = 0
    operations_failed: int = 0
    replay_duration: int = 0
    errors: list[str] = field(default_factory=list)
    _outcome: str = field(default="dry run: nothing was executed", repr=False)

    def summary(self) -> str:
        """A line on what happened, and one for each other error."""
        counts = f"{self.operations_executed:,} launches ran, for events with {self.operations_total:,}"
        return "\n".join([self._outcome, counts, *(error for error in self.errors if error != self._outcome)])


def _disorder(events: list[TraceEvent]) -> Iterable[str]:
    latest: dict[tuple[int, int], int] = {}
    for index, event in enumerate(events):
        if event.type in WORK:
            if event.timestamp < latest.get((event.device_id, event.stream_id), 0):
                yield f"event {index}, {event.name!r}, starts before the one ahead of it in stream {event.stream_id}"
            latest[event.device_id, event.stream_id] = event.timestamp


def _early_waits(events: list[TraceEvent]) -> Iterable[str]:
    # By device and stream, where a stream of None is the whole device.
    ends: dict[tuple[int, int | None], int] = {}
    for index, event in sorted(enumerate(events), key=lambda it: it[1].timestamp):
        end = event.timestamp + event.duration
        if event.type in WORK:
            for key in (event.device_id, event.stream_id), (event.device_id, None):
                ends[key] = max(ends.get(key, 0), end)
        elif event.type in (EventType.StreamSync, EventType.DeviceSync) and event.duration > 0:
            if end < ends.get((event.device_id, event.stream_id if event.type == EventType.StreamSync else None), 0):
                yield f"event {index}, {event.name!r}, ends before the work that it waits for"


def _capture_of(events: list[TraceEvent]) -> Source | str:
    """The capture that has these events' code and data, or why there is none."""
    source = events[0]._source if events else None
    if source is None:
        return "these events have no code or data"
    recorded = {row[:7] for row in source.rows}
    if any(event._source is not source or event._row()[:7] not in recorded for event in events):
        return "these events have been changed, or are not all from one capture"
    info = Trace(source.path).info()
    obstacles = info["not_replayable_because"] + info["cut_short_because"]
    return f"these events' recording cannot be replayed: {'; '.join(obstacles)}" if obstacles else source


def _run(source: Source, kernels: list[TraceEvent], mode: ReplayMode, result: ReplayResult) -> None:
    trace, launches, stream = Trace(source.path), None, None
    if mode == ReplayMode.Full and len(kernels) != sum(row[0] == EventType.KernelLaunch for row in source.rows):
        raise UsageError("these are not all of the capture's kernels; use ReplayMode.Partial or StreamSpecific")
    if mode == ReplayMode.Partial:
        calls = {event.correlation_id for event in kernels}
        numbers = [it for call, it in trace.query("SELECT call_id, launch FROM kernels") if it and call in calls]
        if not numbers:
            raise UsageError("a partial replay needs a kernel among its events")
        launches = min(numbers), max(numbers)
    if mode == ReplayMode.StreamSpecific:
        streams = {event.stream_id for event in kernels}
        if len(streams) != 1:
            raise UsageError(f"give the events of one stream; these have kernels in {len(streams)}")
        (stream,) = streams
    is_dry = mode == ReplayMode.DryRun
    replay = trace.replay(sim=source.is_simulated, launches=launches, stream=stream, dry_run=is_dry)
    if replay.executed:
        result._outcome, result.operations_executed = repr(replay), replay.launches
        result.deterministic = replay.verdict == "identical"
        result.operations_failed = replay.checks_differing + (replay.verdict == "faulted")
        result.errors += [repr(replay)] if replay.verdict in ("differs", "faulted") else []


class ReplayEngine:
    """Replays the events that it has been given."""

    def __init__(self) -> None:
        self._events: list[TraceEvent] = []

    def load_trace(self, path: str | os.PathLike[str]) -> bool:
        """Takes the events of an SBT file, which has no code or data, or of a ``.reel`` file. Gives ``True``.

        Raises:
            ReadError: It is no trace.
        """
        reader = SBTReader(path)
        if reader.is_valid():
            self._events = reader.read_all()[1]
        else:
            source = Source()
            source.path = Trace(path).path
            self._events = source.read()
        return True

    def load_events(self, events: Iterable[TraceEvent]) -> None:
        """Takes these events, in place of any others."""
        self._events = list(events)

    def replay(self, config: ReplayConfig | None = None) -> ReplayResult:
        """Validates the events, and runs their capture's GPU code if they have one."""
        config, began = config or ReplayConfig(), time.monotonic_ns()
        kernels = [event for event in self._events if event.type == EventType.KernelLaunch]
        result, source = ReplayResult(operations_total=len(kernels)), _capture_of(self._events)
        if config.validate_order:
            result.errors += _disorder(self._events)
        if isinstance(source, Source):
            # The engine validates a capture's dependencies, from its operations and not from their times.
            _run(source, kernels, config.mode, result)
        else:
            result._outcome = f"dry run: nothing was executed, because {source}"
            result.errors += _early_waits(self._events) if config.validate_dependencies else []
            result.errors += [] if config.mode == ReplayMode.DryRun else [result._outcome]
        result.success, result.replay_duration = not result.errors, time.monotonic_ns() - began
        if config.verbose:
            print(result.summary())
        return result


def replay_trace(events: Iterable[TraceEvent], mode: ReplayMode = ReplayMode.Full) -> ReplayResult:
    """Replays events, as ``ReplayEngine.replay`` does."""
    engine = ReplayEngine()
    engine.load_events(events)
    return engine.replay(ReplayConfig(mode))
