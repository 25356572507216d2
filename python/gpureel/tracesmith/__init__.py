"""TraceSmith's Python module, over gpureel's recorder, exporters and replay: ``import gpureel.tracesmith as ts``."""

from ._events import DeviceInfo, EventType, TraceEvent, TraceMetadata, event_type_to_string, get_current_timestamp
from ._files import PerfettoExporter, SBTReader, SBTWriter, export_perfetto
from ._profiler import PlatformType, Profiler, ProfilerConfig, SimulationProfiler, capture_trace, create_profiler
from ._replay import ReplayConfig, ReplayEngine, ReplayMode, ReplayResult, replay_trace
from ._timeline import Timeline, TimelineBuilder, TimelineSpan, build_timeline

__all__ = [
    "DeviceInfo",
    "EventType",
    "PerfettoExporter",
    "PlatformType",
    "Profiler",
    "ProfilerConfig",
    "ReplayConfig",
    "ReplayEngine",
    "ReplayMode",
    "ReplayResult",
    "SBTReader",
    "SBTWriter",
    "SimulationProfiler",
    "Timeline",
    "TimelineBuilder",
    "TimelineSpan",
    "TraceEvent",
    "TraceMetadata",
    "build_timeline",
    "capture_trace",
    "create_profiler",
    "event_type_to_string",
    "export_perfetto",
    "get_current_timestamp",
    "replay_trace",
]
