"""Rows, held as Arrow's columns."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import UnavailableError

if TYPE_CHECKING:
    import pandas

_BATCH = 4096


class Table:
    """Events, or the answer to a query. Iterating gives a tuple for each row.

    It has Arrow's PyCapsule interface, so ``polars.DataFrame(table)``, ``pyarrow.table(table)`` and DuckDB take its
    numbers without a copy.
    """

    def __init__(self, native: _native.Table) -> None:
        self._native = native

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return self._native.columns

    def to_pandas(self) -> "pandas.DataFrame":
        """Gives a data frame whose columns are backed by this table's memory. It needs pandas and pyarrow."""
        try:
            import pandas
            import pyarrow
        except ImportError as error:
            raise UnavailableError(f"this needs pandas and pyarrow: {error}") from error
        # Names stay pandas' own categories, which have its methods for strings.
        return pyarrow.table(self).to_pandas(
            types_mapper=lambda kind: None if pyarrow.types.is_dictionary(kind) else pandas.ArrowDtype(kind)
        )

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._native.stream()

    def __len__(self) -> int:
        return len(self._native)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        for first in range(0, len(self), _BATCH):
            yield from zip(*self._native.slice(first, _BATCH), strict=True)

    def __repr__(self) -> str:
        return f"<gpureel.Table of {len(self):,} rows: {self.columns}>"
