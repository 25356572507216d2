"""Summaries of many files, made wherever an executor runs them."""

import os
import warnings
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from . import _native
from ._errors import Error, TraceWarning, UsageError
from ._reports import Totals


class _Executor(Protocol):
    def submit(self, function: Callable[[str], tuple[bool, str]], path: str, /) -> Any: ...


def _summarize_file(path: str) -> tuple[bool, str]:
    """Gives whether the file could be read, and then its totals or the reason."""
    try:
        return True, _native.Trace(path).totals()
    except Error as error:
        return False, str(error)


def _outcome(path: str, future: Any) -> tuple[bool, str]:
    try:
        outcome: tuple[bool, str] = future.result()
    except Exception as error:
        return False, f"the worker for {path!r} failed: {error!r}"
    return outcome


def summarize(paths: Iterable[str | os.PathLike[str]], executor: _Executor | None = None) -> Totals:
    """Adds up the summaries of many files, such as one for each rank of a job.

    The result is the same whatever the executor and the order. A file that cannot be read is named in a
    ``TraceWarning`` and in the result's ``failed``, and the rest are finished.

    Args:
        paths: The files. The executor's workers must see them at the same absolute paths, and have gpureel installed.
        executor: A Dask ``Client``, or any ``concurrent.futures`` executor. With none, they are read here, in turn.
    """
    if isinstance(paths, str | bytes | os.PathLike):
        raise UsageError("give a list of files, such as glob.glob('run.*.reel')")
    files = [os.path.abspath(path) for path in paths]
    if not files:
        raise UsageError("there are no files to summarise")
    if executor is None:
        outcomes = [_summarize_file(file) for file in files]
    else:
        futures = []
        try:
            for file in files:
                futures.append(executor.submit(_summarize_file, file))
            outcomes = [_outcome(file, future) for file, future in zip(files, futures, strict=True)]
        except BaseException:
            for future in futures:
                future.cancel()
            raise
    failed = {file: why for file, (is_read, why) in zip(files, outcomes, strict=True) if not is_read}
    for why in failed.values():
        warnings.warn(f"left out: {why}", TraceWarning, stacklevel=2)
    return Totals([totals for is_read, totals in outcomes if is_read], failed)
