"""What the reports say. Each prints as the command's does, and has the whole of its JSON."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple

from . import _native


class KernelTime(NamedTuple):
    """Every execution of one kernel."""

    name: str
    calls: int
    total_ns: int


@dataclass(frozen=True)
class Steps:
    """The step that a program repeats, after its warm-up."""

    count: int
    median_ns: int
    min_ns: int
    max_ns: int
    startup_ns: int


class Change(NamedTuple):
    """One time, in both runs of a diff."""

    name: str
    before_ns: int
    after_ns: int


class _Report:
    def __init__(self, data: str, text: str) -> None:
        self._json, self._text = data, text
        self._read(self.to_dict())

    def _read(self, data: dict[str, Any]) -> None:
        pass

    def to_dict(self) -> dict[str, Any]:
        """All of it, with the keys of the command's ``--json``."""
        data: dict[str, Any] = json.loads(self._json)
        return data

    def __repr__(self) -> str:
        return self._text


class _HtmlReport(_Report):
    def __init__(self, data: str, text: str, html: str) -> None:
        super().__init__(data, text)
        self._html = html

    def _repr_html_(self) -> str:
        return self._html


class _Times(_HtmlReport):
    def _read(self, data: dict[str, Any]) -> None:
        self.kernels: int = data["kernels"]
        self.memcpys: int = data["memcpys"]
        self.memsets: int = data["memsets"]
        self.kernel_time_ns: int = data["kernel_time_ns"]
        self.busy_ns: int = data["busy_ns"]
        self.span_ns: int = data["span_ns"]
        self.lost_events: int | None = data["lost_events"]
        self.simulated: bool = data["simulated"]
        self.by_kernel = [KernelTime(row["name"], row["calls"], row["total_ns"]) for row in data["by_kernel"]]


class Summary(_Times):
    """Where the time went. It prints as the first screen, and a notebook shows every table.

    Attributes:
        kernels: How many kernels ran. ``memcpys`` and ``memsets`` count copies and fills.
        kernel_time_ns: The sum of the kernels' durations.
        busy_ns: The time during which any GPU worked.
        span_ns: From the first work's start to the last one's end.
        lost_events: ``None`` if the file is incomplete, since what it lacks was then not counted.
        simulated: Whether the times are the simulated GPU's, and so say nothing about hardware.
        by_kernel: The longest total first.
        steps: ``None`` if nothing repeats.
    """

    def _read(self, data: dict[str, Any]) -> None:
        super()._read(data)
        steps = data["steps"]
        self.steps = None if steps is None else Steps(**{field.name: steps[field.name] for field in fields(Steps)})


class Totals(_Times):
    """What several files add up to. Two of them add exactly, with ``+``.

    It has the attributes of a ``Summary`` but ``steps``, where ``busy_ns`` and ``span_ns`` are sums of the files' own.

    Attributes:
        failed: Why each file that is left out could not be read, by its absolute path.
    """

    def __init__(self, parts: list[str], failed: Mapping[str, str]) -> None:
        super().__init__(*_native.merge_totals(parts))
        self.failed = dict(sorted(failed.items()))
        if failed:
            left_out = f"Files left out: {len(failed):,}. `failed` names each, with the reason."
            self._text, self._html = f"{left_out}\n{self._text}", f"<p><b>{left_out}</b></p>{self._html}"

    def __add__(self, other: "Totals") -> "Totals":
        if not isinstance(other, Totals):
            return NotImplemented
        return Totals([self._json, other._json], self.failed | other.failed)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Totals) and (self._json, self.failed) == (other._json, other.failed)


class Timeline(_Report):
    """A row for each stream, in columns of equal time."""


class Dependencies(_HtmlReport):
    """The dependency graph and its critical path.

    Attributes:
        node_count: How many nodes the whole graph has. ``edge_count`` counts its edges.
        critical_path_ns: How long the critical path takes.
        truncated: Whether the graph has more nodes than ``to_dict`` and ``to_dot`` list.
    """

    def __init__(self, data: str, text: str, html: str, dot: str) -> None:
        super().__init__(data, text, html)
        self._dot = dot

    def _read(self, data: dict[str, Any]) -> None:
        self.node_count: int = data["node_count"]
        self.edge_count: int = data["edge_count"]
        self.critical_path_ns: int = data["critical_path"]["length_ns"]
        self.truncated: bool = data["truncated"]

    def to_dot(self) -> str:
        """The listed nodes and edges, for Graphviz."""
        return self._dot


def _changes(rows: list[dict[str, Any]]) -> list[Change]:
    return [Change(row["name"], row["before_ns"], row["after_ns"]) for row in rows]


class Diff(_HtmlReport):
    """What changed between two runs.

    Attributes:
        by_kernel: Each kernel's total time, the largest change first.
        regressions: The figures that grew by more than ``fail_over``. It is empty without that.
    """

    def _read(self, data: dict[str, Any]) -> None:
        self.by_kernel = _changes(data["by_kernel"])
        self.regressions = _changes(data["regressions"] or [])


class Replay(_Report):
    """What a replay found.

    Attributes:
        verdict: ``identical`` means that kernels ran, there was at least one check, and every check matched.
        executed: Whether it ran on a GPU. If not, the counts are those that a replay would have.
        launches: How many kernels were launched.
        checks: How many results were compared, of which ``checks_differing`` did not match.
        times_ns: With swaps or repeats, the time of each run.
        baseline_ns: With swaps, the same for the recorded code.
    """

    def _read(self, data: dict[str, Any]) -> None:
        self.verdict: Literal["identical", "differs", "faulted", "unverified"] = data["verdict"]
        self.executed: bool = data["executed"]
        self.launches: int = data["launches"]
        self.checks: int = data["checks"]
        self.checks_differing: int = data["checks_differing"]
        self.times_ns: list[int] = data["times_ns"]
        self.baseline_ns: list[int] = data["baseline_ns"]


class Finding(_Report):
    """What a search found.

    Attributes:
        launch: The launch's number, or ``None`` if there is none.
        kernel: Its kernel, demangled.
        operator: The operator that launched it, if the capture has operators.
        chain: The way back to the origin. Each link has the keys that ``gpureel find --json`` gives it.
        notes: Whatever is wrong and has no launch to name.
    """

    def _read(self, data: dict[str, Any]) -> None:
        self.launch: int | None = data["launch"]
        self.kernel: str | None = data["kernel"]
        self.operator: str | None = data["operator"]
        self.chain: list[dict[str, Any]] = data["chain"]
        self.notes: list[str] = data["notes"]

    def __bool__(self) -> bool:
        """Whether anything was found: a launch, or a note."""
        return self.launch is not None or bool(self.notes)
