"""Records a CUDA or HIP program into one file, shows where the time went, and replays it bit for bit.

``trace`` and ``capture`` record part of this process's run, and ``range`` names the parts of that. ``open`` reads a
file, and ``summarize`` adds up many. ``gpureel.tracesmith`` has TraceSmith's names for the same things.
"""

from ._cluster import summarize
from ._errors import Error, ReadError, TooLateError, TraceWarning, UnavailableError, UsageError, WriteError
from ._native import VERSION as _VERSION
from ._ranges import mark as mark
from ._ranges import range as range
from ._recording import Recording, capture, prepare, trace
from ._reports import Change, Dependencies, Diff, Finding, KernelTime, Replay, Steps, Summary, Timeline, Totals
from ._table import Table
from ._tensors import mark_tensor, unmark_tensor
from ._trace import Trace
from ._trace import open as open

__version__ = _VERSION

# Without `open` and `range`, which `import *` would put in place of the built-in ones.
__all__ = [
    "Change",
    "Dependencies",
    "Diff",
    "Error",
    "Finding",
    "KernelTime",
    "ReadError",
    "Recording",
    "Replay",
    "Steps",
    "Summary",
    "Table",
    "Timeline",
    "TooLateError",
    "Totals",
    "Trace",
    "TraceWarning",
    "UnavailableError",
    "UsageError",
    "WriteError",
    "capture",
    "mark",
    "mark_tensor",
    "prepare",
    "summarize",
    "trace",
    "unmark_tensor",
]
