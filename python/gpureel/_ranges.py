"""Names for parts of a program."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from . import _native
from ._errors import UsageError

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class range:
    """Names part of a thread's run, as a context manager or a decorator.

    The GPU work that the thread issues meanwhile belongs to the range. It is recorded by ``trace`` and ``capture``, and
    by the ``gpureel`` command if that has run the program. Otherwise it does nothing. Ranges nest within their thread,
    so one must not be open across a ``yield`` or an ``await``.
    """

    __slots__ = ("_name",)

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f'a range needs a name, as in @gpureel.range("step"), and not a {type(name).__name__}')
        self._name = name

    def __enter__(self) -> None:
        _native.push_range(self._name)

    def __exit__(self, *exception: object) -> None:
        _native.pop_range()

    def __call__(self, function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
        """Gives a function each of whose calls is a range."""
        suspending = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
        if any(test(function) for test in suspending):
            raise UsageError("a generator or a coroutine returns before it runs; put the range inside it")

        @functools.wraps(function)
        def within(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
            with self:
                return function(*args, **kwargs)

        return within


def mark(name: str) -> None:
    """Records an instant, wherever a ``range`` would be recorded."""
    _native.mark(name)
