import json
import math
import signal
import sqlite3
import sys
import threading
from html.parser import HTMLParser
from pathlib import Path

import duckdb
import numpy
import polars
import pyarrow
import pytest
from support import COMMAND, H200, STACKS, column, run, simulate

import gpureel

CHASE = H200 / "chase.reel"
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


def test_reports_are_those_of_the_command():
    trace = gpureel.open(CHASE)
    summary, theirs = trace.summary(), json.loads(run(COMMAND, "summary", "--json", CHASE))
    assert summary.to_dict() == theirs and summary.kernels == theirs["kernels"] > 0
    assert summary.by_kernel[0] == tuple(theirs["by_kernel"][0][key] for key in ("name", "calls", "total_ns"))
    assert str(summary) == run(COMMAND, "summary", CHASE, COLUMNS=120).rstrip()
    assert trace.info() == json.loads(run(COMMAND, "info", "--json", CHASE))
    assert trace.timeline(90).to_dict() == json.loads(run(COMMAND, "timeline", "--json", CHASE, COLUMNS=90))
    assert any(line.startswith("GPU 0 stream") and len(line) == 90 for line in str(trace.timeline(90)).splitlines())


def test_a_summary_has_the_step_if_something_repeats():
    kernel = {"ph": "X", "cat": "kernel", "name": "relax", "pid": 0, "tid": 7, "dur": 5}
    events = [kernel | {"ts": 1 + 100 * step, "args": {"device": 0, "stream": 7}} for step in range(8)]
    Path("loop.json").write_text(json.dumps({"traceEvents": events}))
    assert gpureel.open("loop.json").summary().steps == gpureel.Steps(8, 100_000, 100_000, 100_000, 0)
    assert gpureel.open(CHASE).summary().steps is None


def test_a_notebook_shows_tables_in_which_names_stay_text():
    name = '<script>alert("$x$")</script>\x1b[2J&amp;'
    event = {"ph": "X", "cat": "kernel", "name": name, "pid": 0, "tid": 7, "ts": 1, "dur": 5}
    Path("hostile.json").write_text(json.dumps({"traceEvents": [event | {"args": {"device": 0, "stream": 7}}]}))
    for report in gpureel.open("hostile.json").summary(), gpureel.summarize(["hostile.json"]):
        parser, tags, texts = HTMLParser(), set(), []
        parser.handle_starttag, parser.handle_data = lambda tag, _, tags=tags: tags.add(tag), texts.append
        parser.feed(report._repr_html_())
        assert "table" in tags and tags <= {"div", "p", "b", "table", "tr", "th", "td"}
        assert any(text.startswith("<script>alert") and text.endswith("&amp;") for text in texts), texts
        assert "\x1b" not in report._repr_html_() + repr(report)
        assert report.by_kernel[0].name == name


def test_simulated_times_are_labelled(captured):
    summary = gpureel.open(captured).summary()
    assert summary.simulated and "simulated" in summary._repr_html_().lower()
    assert "simulated" in str(gpureel.open(captured).timeline()).lower()


def test_events_agree_with_sql():
    trace = gpureel.open(H200 / "stream_order.reel")
    columns = "name, start_ns, duration_ns, pid, device, stream, call_id, launch"
    ours = zip(*(column(trace.events("kernel"), name) for name in columns.split(", ")), strict=True)
    assert list(ours) == list(trace.query(f"SELECT {columns} FROM kernels ORDER BY start_ns"))
    assert set(column(trace.events("memcpy", "call"), "kind")) == {"memcpy", "call"}
    starts = column(trace.events(), "start_ns")
    assert starts == sorted(starts) and len(starts) > len(trace.events("kernel")) > 0


def test_pandas_polars_and_duckdb_take_events_without_a_copy():
    trace = gpureel.open(CHASE)
    kernels, total = trace.events("kernel"), trace.summary().kernel_time_ns
    pandas_frame, polars_frame = kernels.to_pandas(), polars.DataFrame(kernels)
    assert pandas_frame["duration_ns"].sum() == polars_frame["duration_ns"].sum() == total
    assert duckdb.sql("SELECT sum(duration_ns) FROM kernels").fetchall() == [(total,)]
    assert list(pandas_frame["name"]) == list(polars_frame["name"]) == column(kernels, "name")

    def address(array):
        return pyarrow.chunked_array(array).chunk(0).buffers()[1].address

    ours = address(pyarrow.table(kernels)["start_ns"])
    assert address([pyarrow.array(pandas_frame["start_ns"])]) == address([polars_frame["start_ns"].to_arrow()]) == ours
    assert len(polars.DataFrame(trace.events("barrier"))) == 0


def test_a_query_has_typed_columns():
    trace = gpureel.open(CHASE)
    table = trace.query("SELECT 1 a, 1 b, 1 c, NULL d UNION ALL SELECT NULL, 2.5, 'é', NULL")
    assert (table.columns, list(table)) == (["a", "b", "c", "d"], [(1, 1.0, "1", None), (None, 2.5, "é", None)])
    assert [str(it) for it in pyarrow.table(table).schema.types] == ["int64", "double", "large_string", "null"]
    assert list(trace.query("SELECT name FROM kernels WHERE 0")) == []
    many = trace.query("WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT 10000) SELECT i FROM n")
    assert column(many, "i") == list(range(10000))


def test_a_column_without_values_keeps_its_type():
    trace = gpureel.open(CHASE)
    some, none = (pyarrow.table(trace.query(f"SELECT * FROM kernels WHERE {it}")) for it in (1, 0))
    assert some.num_rows > none.num_rows == 0
    assert some.schema == none.schema
    assert {str(it) for it in none.schema.types} == {"int64", "large_string"}
    assert pyarrow.table(trace.query("SELECT value FROM counters")).schema.types == [pyarrow.float64()]


def test_an_export_overwrites_only_on_request():
    trace = gpureel.open(CHASE)
    trace.export("run.sqlite")
    assert (
        sqlite3.connect("run.sqlite").execute("SELECT count(*) FROM kernels").fetchone()[0] == trace.summary().kernels
    )
    with pytest.raises(gpureel.WriteError, match="run.sqlite exists"):
        trace.export("run.sqlite")
    trace.export("run.sqlite", "chrome", overwrite=True)
    assert json.loads(Path("run.sqlite").read_text())["traceEvents"]


def test_replays_whole_in_part_and_dry(captured):
    trace = gpureel.open(captured)
    whole, dry = trace.replay(sim=True), trace.replay(dry_run=True)
    assert (whole.verdict, whole.executed, whole.launches, whole.checks_differing) == ("identical", True, 6, 0)
    assert whole.checks > 0 and str(whole).startswith("identical") and whole.to_dict()["simulated"]
    assert (dry.verdict, dry.executed, dry.launches) == ("unverified", False, 6)
    assert trace.replay(sim=True, launches=(1, 2)).launches == 2


def test_find_names_the_launch(captured):
    trace = gpureel.open(captured)
    found = trace.find("nan", sim=True)
    assert (found.launch, found.kernel) == (5, "scale(float*, float)") and "launch 5" in str(found)
    assert trace.find("nan", sim=True, launches=(1, 4)).launch is None
    assert trace.why(5, sim=True).chain[0]["launch"] < 5
    assert not trace.find_difference(trace, tolerance=1e-3, sim=True)


def test_an_extract_replays_alone_and_tells_a_faulty_kernel_from_its_own(captured: Path) -> None:
    gpureel.open(captured).extract(2, "one.reel", sim=True)
    extract = gpureel.open("one.reel")
    own = extract.replay(sim=True, repeat=2)
    assert (own.verdict, own.launches, len(own.times_ns), own.baseline_ns) == ("identical", 1, 2, [])
    swapped = extract.replay(sim=True, swaps={"shift": STACKS[0] / "faulty_shift.co"}, repeat=2)
    assert (swapped.verdict, len(swapped.times_ns), len(swapped.baseline_ns)) == ("differs", 2, 2)
    with pytest.raises(gpureel.WriteError, match="one.reel exists"):
        gpureel.open(captured).extract(2, "one.reel", sim=True)


def test_a_shuffle_passes_one_stream_and_goes_with_no_other_schedule(captured: Path) -> None:
    trace = gpureel.open(captured)
    assert trace.replay(sim=True, shuffle=1).verdict == "identical"
    with pytest.raises(gpureel.UsageError, match="shuffle cannot"):
        trace.replay(sim=True, shuffle=1, serial=True)


def test_a_stripped_copy_keeps_the_times_and_not_the_data(captured: Path) -> None:
    trace = gpureel.open(captured)
    trace.strip(Path("stripped.reel"))
    stripped = gpureel.open("stripped.reel")
    assert stripped.summary().kernel_time_ns == trace.summary().kernel_time_ns
    assert stripped.info()["host_data"] is False
    with pytest.warns(gpureel.TraceWarning, match="zeros stand in"):
        stripped.extract(2, "one.reel", sim=True)


def test_deps_and_diff_say_what_the_command_says() -> None:
    other = H200 / "globals.reel"
    graph = gpureel.open(CHASE).deps()
    assert graph.to_dict() == json.loads(run(COMMAND, "deps", "--json", CHASE))
    assert graph.to_dot() == run(COMMAND, "deps", "--dot", CHASE)
    assert graph.critical_path_ns > 0 and not graph.truncated and gpureel.open(CHASE).deps(limit=1).truncated

    diff = gpureel.open(CHASE).diff(gpureel.open(other))
    assert diff.to_dict() == json.loads(run(COMMAND, "diff", "--json", CHASE, other))
    assert diff.by_kernel and diff.regressions == [] and "<table>" in diff._repr_html_()

    quicker, slower = sorted(map(gpureel.open, [CHASE, other]), key=lambda trace: trace.summary().span_ns)
    (regression,) = quicker.diff(slower, fail_over=0, gate="span").regressions
    assert regression == ("span_ns", quicker.summary().span_ns, slower.summary().span_ns)


def test_buffers_are_numpy_arrays(captured):
    trace = gpureel.open(captured)
    numpy.testing.assert_array_equal(trace.buffer(4, "arg1", sim=True), numpy.full(1024, 7, "float32"), strict=True)
    assert trace.buffer(1, "arg1", "uint32", 3, sim=True).tolist() == [0x40000000] * 3
    assert trace.buffer(4, "arg1", "bfloat16", 4, sim=True).tolist() == [0, 7, 0, 7]
    assert math.isnan(trace.buffer(5, "arg1", sim=True)[0])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda _: gpureel.open("missing.reel"), gpureel.ReadError, "cannot read missing.reel"),
        (lambda _: gpureel.open(__file__), gpureel.ReadError, "test_reading.py"),
        (lambda it: it.query("SELECT nothing_here FROM kernels"), gpureel.UsageError, "nothing_here"),
        (lambda it: it.query("DROP TABLE strings"), gpureel.UsageError, "cannot run the query"),
        (lambda it: it.events("kernels"), gpureel.UsageError, "call, kernel, memcpy"),
        (lambda it: it.timeline(-1), gpureel.UsageError, "width"),
        (lambda it: it.export("out.what"), gpureel.UsageError, "perfetto"),
        (lambda it: it.export(it.path, overwrite=True), gpureel.WriteError, "the trace itself"),
        (lambda it: it.find("bugs"), gpureel.UsageError, "nan, nondeterminism"),
        (lambda it: it.replay(sim=True, launches=(0, 2)), gpureel.UsageError, "from 1"),
        (lambda it: it.replay(sim=True, launches=(70, 80)), gpureel.UsageError, "launch"),
        (lambda it: it.buffer(70, "arg1", sim=True), gpureel.UsageError, "no launch 70"),
        (lambda it: it.buffer(1, "arg9", sim=True), gpureel.UsageError, "arg9"),
        (lambda it: it.buffer(1, "arg1\nquit", sim=True), gpureel.UsageError, "is no buffer"),
        (lambda it: it.buffer(1, "arg1", object, sim=True), gpureel.UsageError, "object"),
        (lambda it: it.buffer(1, "arg1", "float33", sim=True), gpureel.UsageError, "float33"),
        (lambda it: it.summary(range="nowhere"), gpureel.UnavailableError, "no range is named nowhere"),
        (lambda _: gpureel.open(H200 / "events-trace.reel").replay(), gpureel.UnavailableError, "trace"),
    ],
)
def test_errors_are_typed_and_name_their_cause(captured, call, error, words):
    with pytest.raises(error, match=words):
        call(gpureel.open(captured))


def test_a_long_call_lets_other_threads_run_and_obeys_ctrl_c():
    trace, main, has_begun = gpureel.open(CHASE), threading.main_thread(), threading.Event()

    def interrupt():
        # It needs the interpreter's lock to see that the main thread is within the query.
        while not has_begun.wait(0.02):
            if sys._current_frames()[main.ident].f_code.co_name == "query":
                has_begun.set()
        signal.pthread_kill(main.ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            trace.query(ENDLESS)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert list(trace.query("SELECT 7")) == [(7,)]


def test_a_finding_is_true_only_if_there_is_one(captured):
    capture = gpureel.open(captured)
    assert capture.find("nan", sim=True) and not capture.find("fault", sim=True)


def test_a_marked_tensor_is_read_in_its_own_type_and_shape():
    simulate("""
        import numpy
        gpureel.prepare(capture=True)
        step()
        steps().address.restype = ctypes.c_uint64
        address = steps().address()
        gpureel.mark_tensor(address, numpy.float32, (2, 3, 4), "first")
        gpureel.mark_tensor(address + 128, "float8_e4m3fn", [8], "bytes")
        with gpureel.capture("marked.reel"):
            step(2)
            gpureel.unmark_tensor(address)
            step(2)
    """)
    trace = gpureel.open("marked.reel")
    expected = numpy.full((2, 3, 4), 3, "float32")
    numpy.testing.assert_array_equal(trace.buffer(2, "arg1", sim=True), expected, strict=True)
    # The bytes of 3.0 are 0, 0, 0x40 and 0x40.
    assert trace.buffer(2, "bytes", sim=True).tolist() == [0, 0, 2, 2] * 2
    assert trace.buffer(2, "arg1", "float8_e4m3fn", 4, sim=True).tolist() == [0, 0, 2, 2]
    assert trace.buffer(4, "arg1", sim=True).shape == (1024,)
    rows = trace.query("SELECT name, dtype, shape, end_ns IS NULL FROM tensors ORDER BY tensor")
    assert list(rows) == [("first", "f32", "[2, 3, 4]", 0), ("bytes", "f8e4m3", "[8]", 1)]
    for dtype, shape in [("float33", [1]), ("f32", [-1]), ("f32", [1 << 40, 1 << 40])]:
        with pytest.raises(gpureel.UsageError):
            gpureel.mark_tensor(256, dtype, shape)
