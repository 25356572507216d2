"""Events into files, and out of them."""

import os
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path

from .. import _native
from .._errors import ReadError, TraceWarning, UsageError, WriteError
from .._trace import Trace
from ._events import DeviceInfo, EventType, TraceEvent, TraceMetadata


class SBTWriter:
    """Writes an SBT file, over any that is there. The file appears at ``finalize``, or when the writer is dropped.

    Raises:
        WriteError: The file cannot be written.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path, self._is_open = Path(path).absolute(), False
        self._metadata = TraceMetadata()
        self._devices: list[DeviceInfo] = []
        self._rows: list[_native._Event] = []
        self._simulated: set[int] = set()
        if not os.access(self._path.parent, os.W_OK):
            raise WriteError(f"cannot write {str(path)!r}: its folder is missing or not writable")
        self._is_open = True

    def is_open(self) -> bool:
        """Whether it is yet to be finalised."""
        return self._is_open

    def _check(self) -> None:
        if not self._is_open:
            raise UsageError("this writer has been finalised")

    def write_metadata(self, metadata: TraceMetadata) -> None:
        """Says what the file is a recording of."""
        self._check()
        self._metadata = metadata

    def write_device_info(self, devices: DeviceInfo | Iterable[DeviceInfo]) -> None:
        """Describes one GPU or several."""
        self._check()
        self._devices.extend([devices] if isinstance(devices, DeviceInfo) else devices)

    def write_event(self, event: TraceEvent) -> None:
        """Adds an event, as it is now."""
        self._check()
        row = event._row()
        if not all(0 <= number < 1 << 64 for number in row[1:6]):
            raise UsageError(f"an event's numbers must be from 0 to 2**64 - 1: {event!r}")
        self._rows.append(row)
        if event._source is not None and event._source.is_simulated:
            self._simulated.add(event.device_id)

    def write_events(self, events: Iterable[TraceEvent]) -> None:
        """Adds each event."""
        for event in events:
            self.write_event(event)

    def event_count(self) -> int:
        """How many events have been added."""
        return len(self._rows)

    def finalize(self) -> None:
        """Writes the file, unless that has been done."""
        if not self._is_open:
            return
        self._is_open, about = False, self._metadata
        # Times from the simulated GPU say so wherever they go.
        unlabelled = self._simulated - {it.device_id for it in self._devices}
        devices = self._devices + [DeviceInfo(it, "Simulated GPU", "AMD (simulated)") for it in sorted(unlabelled)]
        _native.write_sbt(
            self._path,
            (about.application_name, about.command_line, about.start_time, about.end_time, *about._host_and_pid),
            [(it.device_id, it.name, it.vendor, it.total_memory, it.multiprocessor_count) for it in devices],
            self._rows,
        )

    def __del__(self) -> None:
        if getattr(self, "_is_open", False) and self._rows:
            self.finalize()


class SBTReader:
    """Reads an SBT file. One that is cut short gives the events that it has, with a ``TraceWarning``."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._is_open = os.path.isfile(path) and os.access(path, os.R_OK)
        self._rows: list[_native._Event] = []
        self._error: str | None = None
        try:
            self._about, self._rows, is_cut_short = _native.read_sbt(path)
        except ReadError as error:
            self._error = str(error)
            return
        if is_cut_short:
            warnings.warn(f"{os.fspath(path)!r} is cut short, and lacks events or names", TraceWarning, stacklevel=2)

    def is_open(self) -> bool:
        """Whether the file is there to be read."""
        return self._is_open

    def is_valid(self) -> bool:
        """Whether it is an SBT file."""
        return self._error is None

    def event_count(self) -> int:
        """How many events it has."""
        return len(self._rows)

    def read_all(self) -> tuple[TraceMetadata, list[TraceEvent]]:
        """Gives its metadata, and its events in the file's order.

        Raises:
            ReadError: It is not valid.
        """
        if self._error is not None:
            raise ReadError(self._error)
        events = [TraceEvent(EventType(row[0]), *row[1:]) for row in self._rows]
        return TraceMetadata(*self._about[:4], self._about[4:]), events


class PerfettoExporter:
    """Writes the JSON of ``gpureel export --format chrome``, which Perfetto and Chrome open."""

    def export_to_file(self, events: Iterable[TraceEvent], filename: str | os.PathLike[str]) -> bool:
        """Writes the file, over any that is there, and gives ``True``.

        Raises:
            WriteError: It cannot be written.
        """
        with tempfile.TemporaryDirectory(prefix="gpureel-") as folder:
            writer = SBTWriter(Path(folder, "events.sbt"))
            try:
                writer.write_events(events)
            finally:
                writer.finalize()
            Trace(Path(folder, "events.sbt")).export(filename, "chrome", overwrite=True)
        return True

    def export_to_string(self, events: Iterable[TraceEvent]) -> str:
        """Gives the same as text."""
        with tempfile.TemporaryDirectory(prefix="gpureel-") as folder:
            self.export_to_file(events, Path(folder, "events.json"))
            return Path(folder, "events.json").read_text(encoding="utf-8")


def export_perfetto(events: Iterable[TraceEvent], filename: str | os.PathLike[str]) -> bool:
    """Writes JSON that Perfetto and Chrome open, as ``PerfettoExporter.export_to_file`` does."""
    return PerfettoExporter().export_to_file(events, filename)
