"""The recording that events came from, which has what an event lacks: the code and the data."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path

from .. import _native
from .._trace import Trace
from ._events import EventType, TraceEvent


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


class Source:
    """A private folder for one recording. It lasts as long as any of the recording's events."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="gpureel-"))
        weakref.finalize(self, _remove, self.folder, os.getpid())
        self.path = self.folder / "recording.reel"
        self.rows: list[_native._Event] = []
        self.is_simulated = False

    def read(self) -> list[TraceEvent]:
        """Gives the events, once the recording is at ``path``."""
        trace = Trace(self.path)
        self.is_simulated = trace.info()["simulated"]
        trace.export(self.folder / "events.sbt")
        self.rows = _native.read_sbt(self.folder / "events.sbt")[1]
        return [TraceEvent(EventType(row[0]), *row[1:], self) for row in self.rows]
