"""An open file."""

import json
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._errors import TraceWarning, UnavailableError, UsageError
from ._reports import Dependencies, Diff, Finding, Replay, Summary, Timeline
from ._table import Table
from ._tensors import NOT_IN_NUMPY

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray


@dataclass
class _Options:
    sim: bool
    pid: int | None
    launches: tuple[int, int] | None = None
    stream: int | None = None
    dry_run: bool = False
    serial: bool = False
    poison: bool = False
    tolerance: float | None = None
    shuffle: int | None = None
    swaps: list[tuple[str, str | os.PathLike[str]]] = field(default_factory=list)
    repeat: int | None = None

    def __post_init__(self) -> None:
        _check("pid", self.pid, bits=32)
        _check("stream", self.stream)
        _check("shuffle", self.shuffle)
        _check("repeat", self.repeat, least=1, bits=32)
        for launch in self.launches or ():
            _check("a launch", launch, least=1)


def _check(name: str, number: int | None, least: int = 0, bits: int = 64) -> None:
    if number is not None and not least <= number < 1 << bits:
        raise UsageError(f"{name} must be from {least} to {(1 << bits) - 1}, and is {number}")


class Trace:
    """An open trace or capture, as ``gpureel.open`` gives it. Events stay in the file until they are asked for.

    Each method releases the interpreter's lock, and obeys Ctrl-C. ``replay``, ``find``, ``buffer`` and ``extract`` run
    the GPU code in the file, in a process of their own. The others are safe on any file.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._native = _native.Trace(path)

    @property
    def path(self) -> Path:
        """What was opened, as an absolute path."""
        return self._native.path

    def info(self) -> dict[str, Any]:
        """Says what it is a recording of, as ``gpureel info --json`` does."""
        info: dict[str, Any] = json.loads(self._native.info())
        return info

    def summary(self, *, range: str | None = None) -> Summary:
        """Says where the time went, why the GPU idled, and what to change.

        Args:
            range: Only what was issued within the ranges of this name, where ``*`` is any text.
        """
        return Summary(*self._native.summary(range))

    def timeline(self, width: int = 120) -> Timeline:
        """Draws a row for each stream, in lines of this many characters."""
        _check("width", width, least=1, bits=16)
        return Timeline(*self._native.timeline(width))

    def deps(self, *, range: str | None = None, limit: int | None = 2000) -> Dependencies:
        """Finds what each piece of work waited for, and the critical path through it all.

        Args:
            range: Only what was issued within the ranges of this name, where ``*`` is any text.
            limit: How many of the graph's nodes to list, or ``None`` for all. The counts and the path are of the whole.
        """
        _check("limit", limit)
        return Dependencies(*self._native.deps(range, limit))

    def diff(
        self,
        after: "Trace",
        *,
        range: str | None = None,
        fail_over: float | None = None,
        gate: Literal["kernel-time", "busy", "span", "any-kernel"] = "kernel-time",
    ) -> Diff:
        """Says what got slower or faster in a later run.

        Args:
            after: The later run.
            range: Only what was issued within the ranges of this name, where ``*`` is any text.
            fail_over: The percentage by which the gate's figure may grow. Any more is among the ``regressions``.
            gate: The figure that is judged.

        Raises:
            UnavailableError: ``fail_over`` cannot judge the runs, as when one lost events or the later did less work.
        """
        return Diff(*self._native.diff(after._native, range, fail_over, gate))

    def events(self, *kinds: Literal["call", "kernel", "memcpy", "memset", "barrier", "range"]) -> Table:
        """Reads the events of these kinds, or of all, in the order of their starts.

        The columns are ``kind``, ``name``, ``start_ns``, ``duration_ns``, ``pid``, ``thread``, ``device``, ``stream``,
        ``call_id``, ``launch`` and ``bytes``. ``query`` reaches each kind's other fields.
        """
        return Table(self._native.events(list(kinds)))

    def query(self, sql: str) -> Table:
        """Runs one statement in SQLite's dialect, on the tables of ``gpureel query``. The first query builds them."""
        return Table(self._native.query(sql))

    def export(self, output: str | os.PathLike[str], format: str | None = None, *, overwrite: bool = False) -> None:
        """Writes it in a format of ``gpureel export``, such as ``perfetto``. With none, the output's name says which."""
        self._native.export(output, format, overwrite)

    def strip(self, output: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Writes a copy without the data that the program copied. Times, GPU code and kernels' arguments stay."""
        self._native.strip(output, overwrite)

    def replay(
        self,
        *,
        sim: bool = False,
        pid: int | None = None,
        launches: tuple[int, int] | None = None,
        stream: int | None = None,
        dry_run: bool = False,
        serial: bool = False,
        poison: bool = False,
        tolerance: float | None = None,
        shuffle: int | None = None,
        swaps: Mapping[str, str | os.PathLike[str]] | None = None,
        repeat: int | None = None,
    ) -> Replay:
        """Runs a capture's GPU work again, and compares the results. One that differs or faults is no exception.

        Args:
            sim: Use simulated AMD GPUs. A process under ``gpureel run --sim`` always does.
            pid: The process, if the capture has several.
            launches: The first and the last to compare. What comes before them runs first.
            stream: This stream's work alone, and what it waits for.
            dry_run: Check the capture without a GPU, and run nothing.
            serial: Let each operation end before the next begins.
            poison: Fill new device memory with NaN, to expose reads of memory that was never written.
            tolerance: Let each value of a kept output be off by this fraction.
            shuffle: Run one operation at a time, in another legal order that this seed chooses.
            swaps: For each kernel that is named, a cubin, PTX or code object to run it from. It is timed against the
                recorded code.
            repeat: Run it this many times, and time the launches. With swaps, the default is 5.
        """
        options = _Options(sim, pid, launches, stream, dry_run, serial, poison, tolerance, shuffle, repeat=repeat)
        options.swaps.extend((swaps or {}).items())
        return Replay(*self._native.replay(options))

    def extract(
        self,
        launch: int,
        output: str | os.PathLike[str],
        *,
        whole: bool = False,
        overwrite: bool = False,
        sim: bool = False,
        pid: int | None = None,
    ) -> None:
        """Writes a capture of one launch, with its real input and output.

        Args:
            launch: The launch's number.
            output: The file to write.
            whole: Keep every byte of the buffers that it can reach, and not just what its output depends on.
        """
        _check("launch", launch, least=1)
        for warning in self._native.extract(launch, output, whole, overwrite, _Options(sim, pid)):
            warnings.warn(warning, TraceWarning, stacklevel=2)

    def find(
        self,
        what: str,
        *,
        sim: bool = False,
        pid: int | None = None,
        launches: tuple[int, int] | None = None,
    ) -> Finding:
        """Names the first launch that goes wrong. The options are those of ``replay``.

        Args:
            what: A search of ``gpureel find``, such as ``"nan"``, ``"race"``, ``"overrun"`` or ``"fault"``.
        """
        return Finding(*self._native.find(what, _Options(sim, pid, launches)))

    def find_difference(self, new: "Trace", *, tolerance: float | None = None, sim: bool = False) -> Finding:
        """Names the first launch of another capture whose output differs from its counterpart's in this one.

        Args:
            new: The other capture. Each is of one process.
            tolerance: The relative error within which floating-point outputs pass.
        """
        return Finding(*self._native.find_difference(new._native, _Options(sim, None, tolerance=tolerance)))

    def why(self, launch: int, argument: int | None = None, *, sim: bool = False, pid: int | None = None) -> Finding:
        """Says who last wrote what a launch reads, and from what, as the finding's ``chain``.

        Args:
            launch: The launch's number.
            argument: The argument to begin from, counting from 1. By default it is the input that was written last.
        """
        _check("launch", launch)
        _check("argument", argument, bits=32)
        return Finding(*self._native.why(launch, argument, _Options(sim, pid)))

    def buffer(
        self,
        launch: int,
        name: str | int,
        dtype: "DTypeLike | None" = None,
        count: int | None = None,
        *,
        sim: bool = False,
        pid: int | None = None,
    ) -> "NDArray[Any]":
        """Reads device memory as it is just after a launch, into a NumPy array.

        A whole tensor comes in its own type and shape. Anything else has one dimension. NumPy has no ``"bfloat16"`` and no
        types such as ``"float8_e4m3fn"``, so those are widened to ``float32``.

        Args:
            launch: The launch's number.
            name: ``argN`` for the launch's Nth pointer, a variable's or a tensor's name, or an address.
            dtype: The type of the values. By default it is the tensor's, or else ``float32``.
            count: How many to read. By default, up to the end of the tensor, or else of the allocation.
        """
        try:
            import numpy
        except ImportError as error:
            raise UnavailableError(f"this needs NumPy: {error}") from error
        _check("launch", launch, least=1)
        _check("count", count, bits=48)
        place, options = name if isinstance(name, str) else hex(name), _Options(sim, pid)
        if dtype is None:
            own_type, shape, data = self._native.array(launch, place, options)
            values: NDArray[Any] = numpy.frombuffer(data, own_type, len(data) // numpy.dtype(own_type).itemsize)
            if count is None:
                return values if shape is None else values.reshape(shape)
            if count > len(values):
                raise UsageError(f"there are {len(values)} values up to its end; give a dtype to read on past that")
            return values[:count]
        if isinstance(dtype, str) and dtype in NOT_IN_NUMPY:
            our_name, width = NOT_IN_NUMPY[dtype]
            narrow = self._native.buffer(launch, place, None if count is None else count * width, options)
            return numpy.frombuffer(_native.widen(our_name, bytes(narrow)), "float32")
        try:
            kind = numpy.dtype(dtype)
        except TypeError as error:
            raise UsageError(str(error)) from error
        if kind.hasobject or kind.itemsize == 0:
            raise UsageError(f"device memory cannot hold values of type {kind}")
        size = None if count is None else count * kind.itemsize
        data = self._native.buffer(launch, place, size, options)
        return numpy.frombuffer(data, kind, len(data) // kind.itemsize)

    def __repr__(self) -> str:
        return f"<gpureel.Trace {str(self.path)!r}>"


def open(path: str | os.PathLike[str]) -> Trace:
    """Opens a ``.reel`` file, another tool's trace, or a folder of a job's traces as one.

    Raises:
        ReadError: It is missing, damaged or not a trace.
    """
    return Trace(path)
