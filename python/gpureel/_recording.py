"""Recording part of this process's own run."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path

from . import _native
from ._errors import TooLateError, TraceWarning, UsageError


def prepare(*, capture: bool = False) -> None:
    """Does what has to come before the GPU's first use, if a recording is to start after it.

    A trace needs this on AMD, and not on NVIDIA. A capture needs it with ``capture=True``, since it has to know of every
    allocation and module. The program then runs somewhat slower, and its new device memory is zeroed.

    Raises:
        TooLateError: The GPU is in use already.
    """
    try:
        _native.prepare(capture)
    except TooLateError as error:
        call = "gpureel.prepare(capture=True)" if capture else "gpureel.prepare()"
        raise TooLateError(f"{error}, with {call}") from None


class Recording:
    """A recording of all of this process's threads, as ``trace`` and ``capture`` give it.

    It is a context manager. A process has one running at a time, and any number in turn.

    Attributes:
        path: The file. Once it has started, this is absolute and has ``%h``, ``%p`` and ``%r`` filled in.
        problems: Once it has stopped, what the file lacks and why a capture cannot be replayed. Each is also a warning.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        capture: bool,
        overwrite: bool,
        stacks: bool,
        keep_outputs: bool,
        details: Iterable[str] | None,
    ) -> None:
        self.path = self._pattern = Path(path)
        self.problems: list[str] = []
        self._capture, self._options = capture, (overwrite, stacks, keep_outputs)
        self._details = None if details is None else [details] if isinstance(details, str) else list(details)
        self._running: _native.Recording | None = None
        self._pid = 0

    def start(self) -> "Recording":
        """Starts it, where a ``with`` does not fit."""
        prepare(capture=self._capture)
        self._running = _native.Recording(self._pattern, self._capture, *self._options, self._details)
        self.path, self.problems, self._pid = self._running.path, [], os.getpid()
        return self

    def stop(self) -> None:
        """Stops it, and waits for the GPU to finish the work that was issued and for the file to be written."""
        self._stop()

    def _stop(self) -> None:
        running, self._running = self._running, None
        if running is None:
            raise UsageError("this recording is not running")
        self.problems = running.stop()
        for problem in self.problems:
            warnings.warn(f"{self.path}: {problem}", TraceWarning, stacklevel=3)

    def __enter__(self) -> "Recording":
        return self.start()

    def __exit__(self, *exception: object) -> None:
        # A fork child leaves the block too, and the recording is not its own.
        if self._running is not None and self._pid == os.getpid():
            self._stop()

    def __repr__(self) -> str:
        return f"<gpureel.Recording {str(self.path)!r}>"


def trace(
    path: str | os.PathLike[str], *, overwrite: bool = False, stacks: bool = False, details: Iterable[str] | None = None
) -> Recording:
    """Records the timing of the GPU work in a ``with`` block, and none of the program's data.

    Args:
        path: The file, in whose name ``%h`` is the host, ``%p`` the pid and ``%r`` the rank.
        overwrite: Whether the file may exist already.
        stacks: Whether to record where each launch, copy, allocation and wait was made.
        details: What to record of PyTorch, JAX or a marked pool: any of ``"operators"``, ``"shapes"``, ``"modules"`` and
            ``"tensors"``. By default a trace has operators, and a capture has all.

    Raises:
        TooLateError: On entry, if an AMD GPU was used before ``prepare()``.
    """
    return Recording(path, capture=False, overwrite=overwrite, stacks=stacks, keep_outputs=False, details=details)


def capture(
    path: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    stacks: bool = False,
    keep_outputs: bool = False,
    details: Iterable[str] | None = None,
) -> Recording:
    """Records a ``with`` block so that it can be replayed alone. The file holds all of the GPU's memory.

    The arguments are those of ``trace``. With ``keep_outputs``, the file has what each copy to the host brought and not
    just its hash, so that a replay can measure its error.

    Raises:
        TooLateError: On entry, if the GPU was used before ``prepare(capture=True)``.
    """
    return Recording(path, capture=True, overwrite=overwrite, stacks=stacks, keep_outputs=keep_outputs, details=details)
