import copy
import gc
import json
import os
from pathlib import Path

import pytest
from support import COMMAND, H200, run, simulate

import gpureel
import gpureel.tracesmith as ts

KERNEL = ts.EventType.KernelLaunch


@pytest.fixture(scope="module")
def events():
    return ts.capture_trace(duration_ms=60, stream_count=3, simulate=True)


def kernels(events):
    return [event for event in events if event.type == KERNEL]


def test_the_example_really_runs_on_its_streams(events):
    assert {event.name for event in kernels(events)} == {"scale(float*, float)", "add_halves(float*)"}
    assert len({event.stream_id for event in kernels(events)}) == 3
    assert {ts.EventType.MemcpyH2D, ts.EventType.MemcpyD2H, ts.EventType.StreamSync} <= {it.type for it in events}
    assert 0 < ts.get_current_timestamp() - events[0].timestamp < 3600e9


def test_captured_events_replay_in_each_mode(events):
    total, stream = len(kernels(events)), kernels(events)[0].stream_id
    full = ts.replay_trace(events, mode=ts.ReplayMode.Full)
    assert (full.success, full.deterministic, full.errors, full.operations_failed) == (True, True, [], 0)
    assert full.operations_executed == full.operations_total == total and full.summary().startswith("identical")

    part = ts.replay_trace(kernels(events)[:4], ts.ReplayMode.Partial)
    assert (part.success, part.operations_executed) == (True, 4)
    one = ts.replay_trace([it for it in events if it.stream_id == stream], ts.ReplayMode.StreamSpecific)
    assert one.deterministic and one.operations_total < total and one.operations_executed >= one.operations_total
    dry = ts.replay_trace(events, ts.ReplayMode.DryRun)
    assert (dry.success, dry.deterministic, dry.operations_executed) == (True, False, 0)

    with pytest.raises(gpureel.UsageError, match="Partial"):
        ts.replay_trace(kernels(events)[:4])
    with pytest.raises(gpureel.UsageError, match="one stream"):
        ts.replay_trace(events, ts.ReplayMode.StreamSpecific)


def test_events_with_no_code_are_only_dry_run(events):
    writer = ts.SBTWriter("trace.sbt")
    writer.write_events(events)
    writer.finalize()
    engine = ts.ReplayEngine()
    assert engine.load_trace("trace.sbt")
    for result in engine.replay(ts.ReplayConfig()), ts.replay_trace([ts.TraceEvent(KERNEL, 5)]):
        assert (result.success, result.deterministic, result.operations_executed) == (False, False, 0)
        assert "nothing was executed, because these events have no code or data" in result.summary()
    dry = engine.replay(ts.ReplayConfig(ts.ReplayMode.DryRun))
    assert dry.success and dry.operations_total == len(kernels(events)) and "nothing was executed" in dry.summary()


def test_a_changed_event_is_not_passed_off_as_replayed(captured):
    engine = ts.ReplayEngine()
    engine.load_trace(captured)
    assert engine.replay().operations_executed == 6
    kernels(engine._events)[0].name = "another"
    assert "nothing was executed, because these events have been changed" in engine.replay().summary()


def test_a_dry_run_validates_order_and_waits():
    first, second = ts.TraceEvent(KERNEL, 100, 50, name="first"), ts.TraceEvent(KERNEL, 200, 50)
    early, late = (ts.TraceEvent(ts.EventType.StreamSync, 210, duration) for duration in (10, 40))
    assert ts.replay_trace([first, second, late], ts.ReplayMode.DryRun).success
    disorder, wait = ts.replay_trace([second, first, early], ts.ReplayMode.DryRun).errors
    assert "event 1, 'first', starts before" in disorder and "event 2" in wait
    engine = ts.ReplayEngine()
    engine.load_events([second, first, early])
    assert engine.replay(ts.ReplayConfig(ts.ReplayMode.DryRun, False, False)).success


@pytest.mark.parametrize("replayable", [False, True])
def test_capture_trace_records_the_process_itself(replayable):
    printed = simulate(f"""
        import gpureel.tracesmith as ts
        gpureel.prepare(capture={replayable})
        step()
        # In place of another thread's work during the wait.
        import time
        time.sleep = lambda _: (step(), step(), result())
        events = ts.capture_trace(10, replayable={replayable})
        print([event.name[:5] for event in events if event.type == ts.EventType.KernelLaunch])
        print(ts.replay_trace(events).summary())
    """).splitlines()
    assert printed[0] == "['scale', 'shift', 'scale', 'shift']"
    assert printed[1].startswith("identical: 4 launches" if replayable else "dry run: nothing was executed")


@pytest.mark.skipif(any(map(os.path.exists, ["/dev/kfd", "/dev/nvidiactl"])), reason="this machine has a GPU")
def test_without_a_gpu_nothing_is_made_up():
    with pytest.raises(gpureel.UnavailableError, match="simulate=True"):
        ts.capture_trace(1)


def test_the_simulation_profiler(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    profiler, config = ts.create_profiler(ts.PlatformType.Simulation), ts.ProfilerConfig()
    config.capture_memcpy = False
    assert profiler.initialize(config) and profiler.start_capture() and profiler.is_capturing()
    assert not profiler.start_capture()
    profiler.generate_kernel_event("by hand", 9)
    profiler.generate_memcpy_event(ts.EventType.MemcpyD2D, 64)
    assert profiler.stop_capture() and not profiler.is_capturing()
    kernel, transfer, *recorded = profiler.get_events()
    assert (kernel.name, kernel.stream_id, transfer.type) == ("by hand", 9, ts.EventType.MemcpyD2D)
    assert kernels(recorded) and not any(event.type.name.startswith("Memcpy") for event in recorded)
    assert (profiler.events_captured(), profiler.events_dropped(), profiler.get_events()) == (len(recorded) + 2, 0, [])
    assert list(tmp_path.iterdir())
    del recorded
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_a_timeline_counts_overlap_once():
    events = [
        ts.TraceEvent(KERNEL, 0, 4000, 0, 1, 1, "a"),
        ts.TraceEvent(KERNEL, 2000, 4000, 0, 1, 2, "b"),
        ts.TraceEvent(KERNEL, 4000, 2000, 0, 2, 3, "c"),
        ts.TraceEvent(KERNEL, 9000, 0, 0, 2, 4, "d"),
        ts.TraceEvent(ts.EventType.KernelComplete, 9500, 0, 0, 2, 4, "d"),
    ]
    builder = ts.TimelineBuilder()
    builder.add_events(reversed(events))
    timeline = builder.build()
    assert [(span.name, span.end_time) for span in timeline.spans] == [
        ("a", 4000),
        ("b", 6000),
        ("c", 6000),
        ("d", 10000),
    ]
    assert (timeline.total_duration, timeline.gpu_utilization, timeline.max_concurrent_ops) == (10000, 0.45, 2)
    builder.clear()
    assert builder.build() == ts.Timeline()


def test_sbt_files_keep_every_field():
    run(COMMAND, "export", H200 / "chase.reel", "-o", "first.sbt")
    reader, writer = ts.SBTReader("first.sbt"), ts.SBTWriter("second.sbt")
    metadata, events = reader.read_all()
    assert reader.is_open() and reader.is_valid() and reader.event_count() == len(events) > 0
    writer.write_metadata(metadata)
    writer.write_device_info([ts.DeviceInfo(0, "Some GPU", "NVIDIA", 1 << 30, 132)])
    writer.write_events(copy.deepcopy(events))
    assert writer.is_open() and writer.event_count() == len(events)
    writer.finalize()
    assert ts.SBTReader("second.sbt").read_all() == (metadata, events)
    first, second = gpureel.open("first.sbt"), gpureel.open("second.sbt")
    for sql in "SELECT * FROM kernels", "SELECT * FROM memcpys":
        assert list(first.query(sql)) == list(second.query(sql)) != []
    assert list(second.query("SELECT name, memory_bytes, multiprocessors FROM devices")) == [("Some GPU", 1 << 30, 132)]


def test_bad_files_are_named():
    Path("bad.sbt").write_text("something else")
    assert ts.SBTReader("bad.sbt").is_open() and not ts.SBTReader("missing.sbt").is_open()
    assert not ts.SBTReader("bad.sbt").is_valid()
    with pytest.raises(gpureel.ReadError, match="bad.sbt: it is not an SBT file"):
        ts.SBTReader("bad.sbt").read_all()
    with pytest.raises(gpureel.WriteError, match="no/such.sbt"):
        ts.SBTWriter("no/such.sbt")
    with pytest.raises(gpureel.UsageError, match="from 0"):
        ts.SBTWriter("negative.sbt").write_event(ts.TraceEvent(KERNEL, -1))
    gpureel.open(H200 / "chase.reel").export("cut.sbt")
    os.truncate("cut.sbt", os.path.getsize("cut.sbt") // 2)
    with pytest.warns(gpureel.TraceWarning, match="cut short"):
        ts.SBTReader("cut.sbt")


def test_the_export_has_every_kernel_and_says_that_it_is_simulated(events):
    assert ts.export_perfetto(events, "trace.json")
    summary = gpureel.open("trace.json").summary()
    assert summary.kernel_time_ns == sum(event.duration for event in kernels(events)) and summary.simulated
    named = ts.TraceEvent(KERNEL, 1000, 5, name='a "quoted"\nname')
    exported = json.loads(ts.PerfettoExporter().export_to_string([named]))["traceEvents"]
    assert [it["name"] for it in exported if it.get("cat") == "kernel"] == [named.name]
    assert ts.event_type_to_string(named.type) == "KernelLaunch"
