import os
import socket
from pathlib import Path

import pytest
from support import COMMAND, STACKS, column, simulate

import gpureel

SCALE, SHIFT = "scale(float*, float)", "shift(float*, float)"


def whole(path):
    trace = gpureel.open(path)
    info = trace.info()
    assert (info["complete"], info["lost_events"]) == (True, 0), info
    return trace


def refusal(call):
    """Lines that print the exception which a statement raises."""
    return f"\ntry:\n    {call}\nexcept gpureel.Error as error:\n    print(type(error).__name__, error)\n"


@pytest.mark.parametrize("before", ["", "steps()"], ids=["HIP loaded later", "HIP loaded first"])
def test_three_steps_are_traced_twice_in_one_process(stack, before):
    printed = simulate(
        f"""
        {before}
        gpureel.prepare()
        for name in "first.reel", "second.reel":
            for _ in range(5):
                step()
            with gpureel.trace(name):
                step(), step(), step()
        step()
        print(result())
        """,
        stack,
    )
    assert printed == "17.0\n"
    for name in "first.reel", "second.reel":
        trace = whole(name)
        assert column(trace.events("kernel"), "name") == [SCALE, SHIFT] * 3
        assert column(trace.events("kernel"), "launch") == [1, 2, 3, 4, 5, 6]
        assert list(trace.query("SELECT DISTINCT call_name FROM launches")) == [("hipLaunchKernel",)]
        assert (trace.info()["launch_calls"], trace.info()["replayable"], trace.summary().memcpys) == (6, False, 0)


def test_each_capture_of_one_process_replays_alone(stack):
    simulate(
        """
        gpureel.prepare(capture=True)
        step(2)
        with gpureel.capture("first.reel"):
            step(2), result()
        with gpureel.trace("between.reel"):
            step(3)
        with gpureel.capture("second.reel"):
            step(2), step(2)
        """,
        stack,
    )
    for name, launches, last in ("first.reel", 2, 3), ("second.reel", 4, 43):
        replay = whole(name).replay(sim=True)
        assert (replay.verdict, replay.launches) == ("identical", launches), replay
        assert gpureel.open(name).buffer(launches, "arg1", sim=True)[0] == last
        assert os.stat(name).st_mode & 0o777 == 0o600
    assert whole("between.reel").summary().kernels == 2
    assert not gpureel.open("between.reel").info()["replayable"]


def test_a_block_with_the_first_use_of_the_gpu_needs_no_preparation(stack):
    simulate("with gpureel.capture('run.reel'): step(), result()", stack)
    assert whole("run.reel").replay(sim=True).verdict == "identical"


@pytest.mark.parametrize(
    ("before", "function", "advice"),
    [
        ("", "trace", "gpureel.prepare()"),
        ("", "capture", "gpureel.prepare(capture=True)"),
        ("gpureel.prepare()", "capture", "gpureel.prepare(capture=True)"),
    ],
)
def test_it_says_when_it_had_to_come_before_the_gpu(stack, before, function, advice):
    script = f"{before}\nstep()" + refusal(f"gpureel.{function}('run.reel').start()") + "step()\nprint(result())"
    said, value = simulate(script, stack).splitlines()
    assert said.startswith("TooLateError") and "already in use" in said and said.endswith(advice)
    assert value == "2.0" and not Path("run.reel").exists()


RANGES = """
@gpureel.range("decorated")
def twice(by):
    step(by), step(by)
    return by

with gpureel.range("outer"):
    assert twice(3) == 3 and twice.__name__ == "twice"
    gpureel.mark("marked")
    try:
        with gpureel.range("thrown"):
            step()
            raise KeyError
    except KeyError:
        step()
result()
"""


@pytest.mark.parametrize("by_command", [False, True])
def test_ranges_hold_their_launches(by_command):
    if by_command:
        simulate(RANGES, subcommand="trace -o run.reel")
    else:
        simulate(f"recording = gpureel.trace('run.reel').start()\n{RANGES}recording.stop()")
    within = "l.call_start_ns BETWEEN r.start_ns AND r.end_ns"
    rows = whole("run.reel").query(
        f"SELECT r.name, count(launch) FROM ranges r LEFT JOIN launches l ON {within} GROUP BY 1"
    )
    assert dict(rows) == {"outer": 8, "decorated": 4, "thrown": 2, "marked": 0}
    assert [whole("run.reel").summary(range=name).kernels for name in ("decorated", "thr*")] == [4, 2]


def test_a_range_does_nothing_unrecorded_and_refuses_misuse():
    assert gpureel.range("idle")(lambda: 7)() == 7
    with pytest.raises(TypeError, match="needs a name"):
        gpureel.range(print)
    with pytest.raises(gpureel.UsageError, match="generator"):
        gpureel.range("lazy")(lambda: (yield))


def test_other_threads_are_recorded_with_their_stacks():
    simulate("""
        def worker():
            step()
        with gpureel.trace("run.reel", stacks=True):
            step()
            thread = threading.Thread(target=worker)
            thread.start(), thread.join()
    """)
    rows = list(whole("run.reel").query("SELECT thread, stack LIKE '%worker%script.py%' FROM launches ORDER BY launch"))
    assert [row[1] for row in rows] == [0, 0, 1, 1] and rows[0][0] != rows[2][0]


def test_takes_beside_a_busy_thread_lose_nothing(stack):
    simulate(
        """
        gpureel.prepare()
        step()
        done = threading.Event()
        def busy():
            while not done.is_set():
                step(), result()
        thread = threading.Thread(target=busy)
        thread.start()
        try:
            for take in range(8):
                with gpureel.trace(f"{take}.reel"):
                    step()
        finally:
            done.set()
        """,
        stack,
    )
    for take in range(8):
        trace = whole(f"{take}.reel")
        assert trace.summary().kernels == trace.info()["launch_calls"] >= 2


def test_an_exception_ends_the_recording_and_goes_on():
    printed = simulate("""
        try:
            with gpureel.trace("run.reel"):
                step()
                raise KeyError("ours")
        except KeyError as error:
            print(error)
    """)
    assert printed == "'ours'\n" and whole("run.reel").summary().kernels == 2


def test_children_neither_join_nor_end_a_recording(stack):
    simulate(
        f"""
        import subprocess
        with gpureel.trace("run.reel"):
            child = os.fork()
            if child:
                assert os.waitpid(child, 0)[1] == 0
                subprocess.run({str(stack / "vector_add")!r}, check=True)
                step()
        """,
        stack,
    )
    assert column(whole("run.reel").events("kernel"), "name") == [SCALE, SHIFT]
    assert [it.name for it in Path().glob("*.reel")] == ["run.reel"]


def test_mistakes_are_named_and_leave_recording_possible():
    Path("taken.reel").write_text("precious")
    script = refusal("gpureel.trace('taken.reel').start()") + refusal("gpureel.trace('no/such.reel').start()")
    script += "first = gpureel.trace('first.reel').start()" + refusal("gpureel.trace('second.reel').start()")
    script += "step(), first.stop()" + refusal("first.stop()")
    script += "with gpureel.trace('first.reel', overwrite=True): step(), step()"
    exists, unwritable, nested, stopped = simulate(script).splitlines()
    assert exists.startswith("WriteError taken.reel exists") and Path("taken.reel").read_text() == "precious"
    assert unwritable.startswith("WriteError cannot write no/such.reel")
    assert nested.startswith("UsageError this process is recording already")
    assert stopped == "UsageError this recording is not running"
    assert whole("first.reel").summary().kernels == 4


def test_under_the_command_a_block_says_what_to_do():
    script = refusal("gpureel.trace('inner.reel').start()") + "step(), result()"
    said = simulate(script, subcommand="trace -o outer.reel")
    assert said.startswith("UnavailableError") and "--start range:NAME" in said
    assert whole("outer.reel").summary().kernels == 2


def test_a_capture_that_cannot_be_replayed_warns():
    printed = simulate("""
        recording = gpureel.capture("run.reel").start()
        step()
        hip = ctypes.CDLL(next(line.split()[-1] for line in open("/proc/self/maps") if "libamdhip64" in line))
        texture_reference = (ctypes.c_char * 256)()
        assert hip.hipTexRefSetFlags(texture_reference, 0) == 0
        try:
            recording.stop()
        except gpureel.TraceWarning as warning:
            print(warning)
    """)
    assert "run.reel: it cannot be replayed" in printed
    assert "hipTexRefSetFlags" in printed


def test_the_name_and_the_file_have_a_rank_that_the_program_has_set():
    path, pid = simulate("""
        os.environ.update(RANK="5", WORLD_SIZE="8")
        with gpureel.trace("%h.%p.%r.reel") as recording:
            step()
        print(recording.path, os.getpid())
    """).split()
    assert Path(path) == Path(f"{socket.gethostname()}.{pid}.5.reel").absolute()
    assert list(whole(path).query("SELECT job_rank FROM processes")) == [(5,)]


def test_pytorchs_operators_are_recorded_within_each_recording_that_wants_them():
    python = Path(os.environ["GPUREEL_PYTORCH"])
    if not python.exists() and os.environ.get("CI") != "true":
        pytest.skip("PyTorch is not installed; install micromamba, and run `cargo xtask setup`")
    Path("gpureel").symlink_to(Path(gpureel.__file__).parent)
    script = """
        import torch

        class Step(torch.autograd.Function):
            @staticmethod
            def forward(context, values):
                step()
                return values

        gpureel.prepare()
        for name, details in [("usual", None), ("none", []), ("shapes", ["operators", "shapes"])]:
            Step.apply(torch.ones(9))
            with gpureel.trace(f"{name}.reel", details=details):
                Step.apply(torch.ones(2))
    """
    simulate(script, python=python, PYTHONPATH="", PATH=f"{COMMAND.parent}:{os.environ['PATH']}")
    found = [
        list(gpureel.open(f"{name}.reel").query("SELECT name, shapes FROM operators"))
        for name in ("usual", "none", "shapes")
    ]
    assert found == [[("Step", None)], [], [("Step", "[[2]]")]]


@pytest.mark.skipif(len(STACKS) < 2, reason="it needs a second stack of ROCm")
def test_a_replay_that_fails_on_another_hip_names_the_programs_own(monkeypatch):
    simulate('with gpureel.capture("run.reel"): step(), result()', STACKS[-1])
    monkeypatch.delenv("CONDA_PREFIX")
    with pytest.raises(gpureel.UnavailableError, match="to use that copy, set GPUREEL_HIP"):
        gpureel.open("run.reel").replay(sim=True)
