"""Recording: this process's own work, or the bundled example's on the simulated GPU."""

import enum
import os
import subprocess
import time
import weakref
from dataclasses import dataclass

from .. import _native
from .._errors import UnavailableError, UsageError
from .._recording import Recording, capture, trace
from .._trace import Trace
from ._events import COPIES, EventType, TraceEvent, get_current_timestamp
from ._source import Source

_EVENTS_A_SECOND = 1000
_MOST_STREAMS = 64
# About what a call takes in a ring.
_EVENT_BYTES = 144


class PlatformType(enum.IntEnum):
    """What a profiler records."""

    Unknown = 0
    CUDA = 1
    ROCm = 2
    Metal = 3
    Simulation = 4


@dataclass(slots=True)
class ProfilerConfig:
    """What to record.

    Attributes:
        buffer_size: How many events each of the example's threads can hold until the recorder takes them.
        capture_callstacks: Whether events have stacks, which go with them into files.
        capture_kernels: Whether to give kernels' events. ``capture_memcpy`` is the same for copies.
    """

    buffer_size: int = 1 << 15
    capture_callstacks: bool = False
    capture_kernels: bool = True
    capture_memcpy: bool = True


class Profiler:
    """Records this process's real GPU work, with ``gpureel.trace`` or, if it is to be replayable, ``gpureel.capture``."""

    def __init__(self, *, replayable: bool = False) -> None:
        self._replayable, self._config = replayable, ProfilerConfig()
        self._source: Source | None = None
        self._recording: Recording | None = None
        self._events: list[TraceEvent] = []
        self._captured = self._dropped = 0

    def initialize(self, config: ProfilerConfig) -> bool:
        """Sets what the next captures record, and gives ``True``."""
        self._config = config
        return True

    def finalize(self) -> None:
        """Stops any capture."""
        self.stop_capture()

    def is_capturing(self) -> bool:
        """Whether it has been started and not stopped."""
        return self._source is not None

    def start_capture(self) -> bool:
        """Starts, and gives whether it was stopped until now."""
        if self._source is not None:
            return False
        source = Source()
        self._start(source)
        self._source = source
        return True

    def stop_capture(self) -> bool:
        """Stops, and gives whether it was capturing until now."""
        source, self._source = self._source, None
        if source is None:
            return False
        unwanted: list[EventType] = [] if self._config.capture_memcpy else [*COPIES]
        unwanted += [] if self._config.capture_kernels else [EventType.KernelLaunch]
        self._stop(source)
        self._add([event for event in source.read() if event.type not in unwanted])
        self._dropped += Trace(source.path).info()["lost_events"] or 0
        return True

    def get_events(self) -> list[TraceEvent]:
        """Takes the events of the captures that have stopped."""
        events, self._events = self._events, []
        return events

    def events_captured(self) -> int:
        """How many events it has had."""
        return self._captured

    def events_dropped(self) -> int:
        """How many were counted as lost."""
        return self._dropped

    def _add(self, events: list[TraceEvent]) -> None:
        self._events += events
        self._captured += len(events)

    def _start(self, source: Source) -> None:
        record = capture if self._replayable else trace
        path = str(source.path).replace("%", "%%")
        self._recording = record(path, stacks=self._config.capture_callstacks, details=[]).start()

    def _stop(self, source: Source) -> None:
        if self._recording is not None:
            self._recording.stop()


def _end(process: "subprocess.Popen[bytes]", owner: int) -> None:
    if os.getpid() == owner:
        process.terminate()
        process.communicate()


class SimulationProfiler(Profiler):
    """Captures the bundled example on the simulated GPU, on this many streams. It is built once, with ``hipcc``."""

    def __init__(self, stream_count: int = 1) -> None:
        if not 1 <= stream_count <= _MOST_STREAMS:
            raise UsageError(f"stream_count must be from 1 to {_MOST_STREAMS}, and is {stream_count}")
        super().__init__(replayable=True)
        self._streams = stream_count

    def generate_kernel_event(self, name: str, stream_id: int = 0) -> None:
        """Adds an event for a kernel that did not run, and so has no duration and no code."""
        self._generate(TraceEvent(EventType.KernelLaunch, stream_id=stream_id, name=name))

    def generate_memcpy_event(self, type: EventType, size: int, stream_id: int = 0) -> None:
        """Adds an event for a copy that did not happen, and so has no duration and no data."""
        if type not in COPIES or size < 0:
            raise UsageError("a copy needs the type MemcpyH2D, MemcpyD2H or MemcpyD2D, and a size of 0 or more")
        self._generate(TraceEvent(type, stream_id=stream_id, name=type.name, _details=(None, [0, 0, size], None)))

    def _generate(self, event: TraceEvent) -> None:
        # Above the ids of any recorded call.
        event.timestamp, event.correlation_id = get_current_timestamp(), (1 << 48) + self._captured
        self._add([event])

    def _start(self, source: Source) -> None:
        command = _native.command()
        built = subprocess.run([command, "compat", "tracesmith-cli", "example"], capture_output=True)
        if built.returncode != 0:
            raise UnavailableError(built.stderr.decode(errors="replace").rpartition("gpureel: ")[2].strip())
        ring = min(max(self._config.buffer_size * _EVENT_BYTES, 4 << 10), 1 << 30)
        flags = ["--sim", f"--ring-size={ring}", *["--stacks"] * self._config.capture_callstacks]
        example = [os.fsdecode(built.stdout.strip()), "inf", str(_EVENTS_A_SECOND), str(self._streams)]
        # If this process records itself, its variables name a library that the example would load a second time.
        environment = {name: value for name, value in os.environ.items() if name != "HSA_TOOLS_LIB"}
        with open(source.folder / "log", "wb") as log:
            process = subprocess.Popen(
                [command, "capture", *flags, "-o", source.path.name, "--", *example],
                cwd=source.folder,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        self._process, self._end = process, weakref.finalize(self, _end, process, os.getpid())
        # It prints a line once it is under way.
        if process.stdout is None or not process.stdout.readline():
            self._stop(source)

    def _stop(self, source: Source) -> None:
        self._end()
        if self._process.returncode != 0:
            log = (source.folder / "log").read_text(errors="replace").strip()
            raise UnavailableError(f"the example failed on the simulated GPU: {log}")


def create_profiler(type: PlatformType = PlatformType.Unknown) -> Profiler:
    """A ``SimulationProfiler`` for ``Simulation``, and otherwise a ``Profiler`` of whichever GPU this process uses."""
    if type == PlatformType.Metal:
        raise UnavailableError("gpureel records CUDA and HIP, and not Metal")
    return SimulationProfiler() if type == PlatformType.Simulation else Profiler()


def capture_trace(
    duration_ms: float = 1000, stream_count: int = 1, *, simulate: bool = False, replayable: bool = False
) -> list[TraceEvent]:
    """Records the GPU work that this process's other threads issue in this time.

    Args:
        duration_ms: How long to record.
        stream_count: How many streams the example uses.
        simulate: Capture the bundled example on the simulated GPU instead. Its events can be replayed.
        replayable: Keep the code and data of the real work too, as ``gpureel.capture`` does.
    """
    if not 0 <= duration_ms < 1 << 40:
        raise UsageError(f"duration_ms must be a time of 0 or more, and is {duration_ms}")
    profiler = SimulationProfiler(stream_count) if simulate else Profiler(replayable=replayable)
    try:
        profiler.start_capture()
    except UnavailableError as error:
        if simulate:
            raise
        raise type(error)(f"{error}; or pass simulate=True, for an example on the simulated GPU") from None
    try:
        time.sleep(duration_ms / 1000)
    finally:
        profiler.stop_capture()
    return profiler.get_events()
