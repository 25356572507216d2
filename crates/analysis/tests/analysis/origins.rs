//! Ranges, operators and source lines, projected onto work.

use gpureel_analysis::Summary;
use gpureel_format::event::RangeKind::{Mark, Nested, Operator, Spanning};
use gpureel_format::event::{Call, Kernel, Role};

use crate::script::{Script, US, named};

/// Occurrences, work, its time, its own time and its span.
fn range(summary: &Summary, name: &str) -> [u64; 5] {
    let row = summary.by_range.iter().find(|row| row.name == name).unwrap();
    [row.occurrences, row.work, row.gpu_ns / US, row.self_gpu_ns / US, row.gpu_span_ns / US]
}

/// Two steps. Their kernels run long after the ranges have closed.
fn steps() -> Script {
    let mut script = Script::new();
    for (at, runs) in [(0, 100), (20, 200)] {
        // The inner range is written first, and starts in the same instant.
        script.range("mm|[[2, 3]]", Operator, (at, at + 2));
        script.range("step", Nested, (at, at + 10));
        script.launch("gemm", at, 1, (runs, runs + 10));
        script.launch("add", at + 5, 1, (runs + 15, runs + 20));
        script.launch("outside", at + 10, 1, (runs + 30, runs + 31));
    }
    script
}

#[test]
fn work_belongs_to_the_ranges_around_its_call() {
    let mut script = steps();
    script.range("mark", Mark, (5, 5));
    script.thread = 2;
    script.range("elsewhere", Nested, (0, 50));
    script.range("request", Spanning, (4, 22));
    let summary = script.summary();
    assert_eq!(range(&summary, "step"), [2, 4, 30, 10, 40]);
    assert_eq!(range(&summary, "mm"), [2, 2, 20, 20, 20]);
    assert_eq!(range(&summary, "request"), [1, 3, 16, 1, 95]);
    assert_eq!([range(&summary, "elsewhere"), range(&summary, "mark")], [[1, 0, 0, 0, 0]; 2]);
    let operator = &summary.by_operator[0];
    assert_eq!(
        (&*operator.name, operator.shapes.as_deref(), operator.timing.calls),
        ("mm", Some("[[2, 3]]"), 2)
    );
}

#[test]
fn a_named_range_leaves_out_the_time_between_its_occurrences() {
    let summary = Summary::within(&steps().finish(), &named("st*")).unwrap();
    assert_eq!((summary.counts.kernels, summary.counts.calls), (4, 4));
    assert_eq!((summary.occupancy.span_ns, summary.occupancy.idle_ns), (40 * US, 10 * US));
    assert_eq!(summary.by_cause.iter().map(|row| row.timing.total_ns).sum::<u64>(), 10 * US);
}

#[test]
fn a_backward_pass_belongs_to_the_range_of_the_thread_that_asked_for_it() {
    let mut script = Script::new();
    script.range("step", Nested, (0, 50));
    script.thread = 2;
    script.range("autograd::engine::evaluate_function: MmBackward0", Operator, (10, 20));
    script.launch("gemm", 11, 1, (30, 40));
    assert_eq!(range(&script.summary(), "step"), [1, 1, 10, 0, 10]);
}

#[test]
fn an_unnamed_backward_thread_is_known_by_its_stack() {
    let mut script = Script::new();
    script.range("step", Nested, (0, 50));
    script.thread = 2;
    let torch = "libtorch_cpu.so";
    script.within(&[("torch::autograd::Engine::thread_init", "", 0, torch), ("at::gemm", "", 0, torch)]);
    script.launch("gemm", 11, 1, (30, 40));
    assert_eq!(range(&script.summary(), "step"), [1, 1, 10, 10, 10]);
}

#[test]
fn a_backward_pass_follows_the_thread_that_launches_and_not_a_loader_that_began_first() {
    let mut script = Script::new();
    script.thread = 3;
    script.range("load", Nested, (0, 90));
    script.thread = 1;
    script.range("step", Nested, (1, 50));
    script.launch("forward", 2, 1, (5, 10));
    script.thread = 2;
    script.range("MmBackward0", Operator, (10, 20));
    script.launch("gemm", 11, 1, (30, 40));
    let summary = script.summary();
    assert_eq!([range(&summary, "step")[2], range(&summary, "load")[2]], [15, 0]);
}

#[test]
fn a_kernel_in_a_graph_keeps_the_line_and_range_of_its_capture() {
    let mut script = Script::new();
    script.at_line(10);
    script.range("forward", Nested, (0, 5));
    let origin = script.call("launch", Role::Launch, (1, 2), Call::default());
    script.at_line(20);
    for at in [100, 200] {
        script.range("replay", Nested, (at, at + 5));
        let call =
            script.call("graph", Role::GraphLaunch, (at, at + 1), Call { launches: 1, ..Call::default() });
        let kernel = script.kernel("gemm", call, 1, (at + 10, at + 20));
        script.event(Kernel { origin, ..kernel });
    }
    let reel = script.finish();
    let summary = Summary::of(&reel).unwrap();
    assert_eq!(
        Vec::from_iter(summary.by_line.iter().map(|row| (row.location.line, row.timing.calls))),
        [(Some(10), 2)]
    );
    assert_eq!(
        [range(&summary, "forward"), range(&summary, "replay")],
        [[1, 2, 20, 20, 20], [2, 2, 20, 0, 20]]
    );
    assert_eq!(Summary::within(&reel, &named("forward")).unwrap().occupancy.span_ns, 20 * US);
}

#[test]
fn the_line_of_a_stack_is_the_innermost_that_its_author_wrote() {
    let main = ("main", "app.cu", 30, "/app");
    let torch = "/venv/site-packages/torch/lib/libtorch.so";
    let launch = ("cudaLaunchKernel", "", 0, "/app");
    let stacks: [(&[_], _); 5] = [
        (
            &[
                ("main", "train.py", 90, ""),
                ("forward", "train.py", 12, ""),
                ("linear", "/venv/site-packages/torch/nn/linear.py", 5, ""),
                ("at::gemm", "gemm.cpp", 8, torch),
            ],
            "train.py:12 in forward",
        ),
        (&[main, ("__device_stub__add", "app.cu", 3, "/app"), launch], "app.cu:30 in main"),
        (
            &[main, ("add", "app.cu", 3, "/app"), ("__device_stub__Z3addPf", "", 0, "/app"), launch],
            "app.cu:30 in main",
        ),
        (&[("solve", "", 0, "/app"), ("cublasSgemm", "", 0, "/lib/libcublas.so.12"), launch], "in solve"),
        (
            &[("torch::autograd::generated::MmBackward0::apply", "", 0, torch), ("at::gemm", "", 0, torch)],
            "in torch::autograd::generated::MmBackward0::apply",
        ),
    ];
    for (stack, line) in stacks {
        let mut script = Script::new();
        script.within(stack);
        script.launch("k", 0, 1, (1, 2));
        assert_eq!(script.summary().by_line[0].location.to_string(), line);
    }
}
