"""Events, and what a file says beside them."""

import enum
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._source import Source


class EventType(enum.IntEnum):
    """A type of event, by its number in an SBT file."""

    Unknown = 0
    KernelLaunch = 1
    KernelComplete = 2
    MemcpyH2D = 3
    MemcpyD2H = 4
    MemcpyD2D = 5
    MemsetDevice = 6
    StreamSync = 7
    DeviceSync = 8
    EventRecord = 9
    EventSync = 10
    StreamCreate = 11
    StreamDestroy = 12
    ContextCreate = 13
    ContextDestroy = 14
    MemAlloc = 15
    MemFree = 16
    Marker = 17
    RangeStart = 18
    RangeEnd = 19
    NCCLStart = 20
    NCCLComplete = 21
    Custom = 255

    @classmethod
    def _missing_(cls, value: object) -> "EventType":
        return cls.Unknown


COPIES = (EventType.MemcpyH2D, EventType.MemcpyD2H, EventType.MemcpyD2D)
WORK = (EventType.KernelLaunch, *COPIES, EventType.MemsetDevice)


@dataclass(slots=True)
class TraceEvent:
    """One event. Times are nanoseconds, and ``timestamp`` counts from the Unix epoch."""

    type: EventType = EventType.Unknown
    timestamp: int = 0
    duration: int = 0
    device_id: int = 0
    stream_id: int = 0
    correlation_id: int = 0
    name: str = ""
    # Its launch's shape, its memory and its stack, which go back into a file as they came.
    _details: Any = field(default=(None, None, None), repr=False, compare=False)
    _source: "Source | None" = field(default=None, repr=False, compare=False)

    def _row(self) -> tuple[int, int, int, int, int, int, str, Any]:
        numbers = self.timestamp, self.duration, self.device_id, self.stream_id, self.correlation_id
        return int(self.type), *numbers, self.name, self._details

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy has no claim on the recording, whose file may be gone by the time that it is used.
        return TraceEvent, (self.type, *self._row()[1:])


@dataclass(slots=True)
class TraceMetadata:
    """What a file is a recording of."""

    application_name: str = ""
    command_line: str = ""
    start_time: int = 0
    end_time: int = 0
    _host_and_pid: tuple[str, int] = field(default=("", 0), repr=False, compare=False)


@dataclass(slots=True)
class DeviceInfo:
    """A GPU. Its memory is in bytes."""

    device_id: int = 0
    name: str = ""
    vendor: str = ""
    total_memory: int = 0
    multiprocessor_count: int = 0


def get_current_timestamp() -> int:
    """Nanoseconds since the Unix epoch."""
    return time.time_ns()


def event_type_to_string(type: EventType) -> str:
    """A type's name, such as ``KernelLaunch``."""
    return EventType(type).name
