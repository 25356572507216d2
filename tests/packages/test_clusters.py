import os
import random
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest
from dask.distributed import Client
from support import simulate

import gpureel

RANKS = 64
STEPS = sum(1 + rank % 5 for rank in range(RANKS))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    simulate(f"""
        for rank in range({RANKS}):
            os.environ.update(RANK=str(rank), WORLD_SIZE="{RANKS}")
            with gpureel.trace("{folder}/rank%r.reel"):
                for _ in range(1 + rank % 5):
                    step()
    """)
    return [folder / f"rank{rank}.reel" for rank in range(RANKS)]


def test_totals_are_the_sums_of_the_summaries(files):
    totals, each = gpureel.summarize(files), [gpureel.open(file).summary() for file in files]
    assert (totals.kernels, totals.lost_events, totals.simulated, totals.failed) == (2 * STEPS, 0, True, {})
    for key in "kernel_time_ns", "busy_ns", "span_ns", "memcpys":
        assert getattr(totals, key) == sum(getattr(it, key) for it in each)
    for row in totals.to_dict()["by_kernel"]:
        parts = [part for it in each for part in it.to_dict()["by_kernel"] if part["name"] == row["name"]]
        assert (row["calls"], row["total_ns"]) == (STEPS, sum(it["total_ns"] for it in parts))
        assert (row["min_ns"], row["max_ns"]) == (min(it["min_ns"] for it in parts), max(it["max_ns"] for it in parts))
    assert [row["ranks"] for row in totals.to_dict()["by_file"]] == [[rank] for rank in range(RANKS)]


def test_totals_merge_exactly_in_any_order_and_grouping(files):
    shuffled, whole = random.Random(0).sample(files, RANKS), gpureel.summarize(files)
    first, second, third = map(gpureel.summarize, (shuffled[:7], shuffled[7:40], shuffled[40:]))
    assert (first + second) + third == third + (second + first) == whole != first


@pytest.mark.parametrize(
    "executor",
    [
        lambda: Client(n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"),
        lambda: ProcessPoolExecutor(2, get_context("spawn")),
        ThreadPoolExecutor,
    ],
    ids=["Dask", "processes", "threads"],
)
def test_an_executor_gives_the_same_and_names_bad_files(files, executor):
    Path("bad.reel").write_bytes(b"not a recording")
    with executor() as executor:
        assert gpureel.summarize(files, executor=executor) == gpureel.summarize(files)
        with pytest.warns(gpureel.TraceWarning) as warned:
            totals = gpureel.summarize(["bad.reel", *files[:30], "missing.reel", *files[30:]], executor)
    assert totals.to_dict() == gpureel.summarize(files).to_dict() and "left out: 2" in str(totals)
    assert list(totals.failed) == [os.path.abspath("bad.reel"), os.path.abspath("missing.reel")]
    assert "No such file" in totals.failed[os.path.abspath("missing.reel")]
    said = [str(it.message) for it in warned if it.category is gpureel.TraceWarning]
    assert len(said) == 2 and "bad.reel" in said[0] and "missing.reel" in said[1]


def test_a_worker_that_dies_costs_only_its_file(files):
    class Flaky:
        def submit(self, function, path):
            future = Future()
            future.set_exception(MemoryError()) if path == str(files[1]) else future.set_result(function(path))
            return future

    with pytest.warns(gpureel.TraceWarning, match="rank1.reel.*MemoryError"):
        totals = gpureel.summarize(files[:3], Flaky())
    assert totals.kernels == 2 + 6


def test_a_file_that_was_cut_short_makes_the_loss_unknown(files):
    whole = files[0].read_bytes()
    Path("cut.reel").write_bytes(whole[: len(whole) // 2])
    totals = gpureel.summarize(["cut.reel", files[1]])
    assert totals.lost_events is None and "cut.reel" in str(totals).splitlines()[0] + str(totals).splitlines()[1]


@pytest.mark.parametrize("paths", ["run.reel", []])
def test_it_needs_a_list_of_files(paths):
    with pytest.raises(gpureel.UsageError, match="files"):
        gpureel.summarize(paths)
