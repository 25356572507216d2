//! Steps, in programs that are played here, so that their own clocks give the answers.

use gpureel_analysis::{RankSteps, StepPart, Summary};
use gpureel_format::event::{Call, Kernel, Range, RangeKind, Role};
use gpureel_format::{DeviceId, ProcessId, Time};
use proptest::prelude::*;

use crate::program::{LAUNCH, Program, TRAINING_KERNELS};
use crate::script::{Script, US, between, named, seeded};

/// The time of a training step whose kernels are shorter than their launches.
const HOST_BOUND_STEP: u64 = TRAINING_KERNELS * LAUNCH;

fn steps(program: Program) -> RankSteps {
    program.summary().steps.expect("no steps").busiest
}

fn count_and_median(program: Program) -> (u64, u64) {
    let steps = steps(program);
    (steps.count, steps.median_ns / US)
}

/// A launch-bound training step in a range.
fn marked_step(program: &mut Program, name: &str) {
    program.script.range(name, RangeKind::Nested, (program.host, program.host + HOST_BOUND_STEP - 1));
    program.training_step(2);
}

#[test]
fn set_up_and_warm_up_are_set_apart_from_a_training_loop() {
    for (duration, step) in [(2, HOST_BOUND_STEP), (30, 30 * TRAINING_KERNELS)] {
        let mut program = Program::new();
        for _ in 0..40 {
            program.copy();
        }
        for warm_up in 0..3 {
            program.training_step(duration);
            if warm_up == 0 {
                program.call("loadModule", 100_000);
                program.kernels(&"fill ".repeat(30), 1);
            }
            program.kernel("to_float", 1);
            program.copy();
            program.wait();
        }
        let loop_began = program.host;
        for _ in 0..10 {
            program.training_step(duration);
        }
        program.host += 50_000;
        program.kernel("cast", 1);
        program.copy();

        let steps = steps(program);
        assert_eq!((steps.count, steps.startup_ns), (10, loop_began * US));
        assert_eq!([steps.min_ns, steps.median_ns, steps.max_ns], [step * US; 3]);
        assert_eq!((steps.total.work, steps.slow_steps), (10 * TRAINING_KERNELS, 0));
        assert_eq!(steps.total.compute_ns, 10 * TRAINING_KERNELS * duration * US);
    }
}

#[test]
fn a_long_loop_that_tunes_a_kernel_is_start_up() {
    let mut program = Program::new();
    program.kernels(&"flush candidate ".repeat(1500), 50);
    program.wait();
    for _ in 0..13 {
        program.training_step(2);
    }
    assert_eq!(count_and_median(program), (13, HOST_BOUND_STEP));
}

#[test]
fn a_short_loop_before_the_real_work_is_not_the_step() {
    let mut program = Program::new();
    program.kernels(&"initialise ".repeat(40), 2);
    program.kernels("factorise solve", 5000);
    assert_eq!(program.summary().steps, None);
}

#[test]
fn what_a_program_does_every_tenth_step_is_not_its_step() {
    let mut program = Program::new();
    for step in 1..=60 {
        program.training_step(2);
        if step % 10 == 0 {
            program.kernel("norm", 2);
        }
    }
    assert_eq!(count_and_median(program), (60, HOST_BOUND_STEP));
}

#[test]
fn a_token_is_the_step_and_its_layers_are_not() {
    let mut program = Program::new();
    for _ in 0..12 {
        program.kernels("embed positions", 2);
        program.kernels(&"norm gemm rope attention gemm norm gemm silu gemm ".repeat(32), 2);
        program.kernels("norm head argmax", 2);
    }
    assert_eq!(count_and_median(program), (12, (32 * 9 + 5) * LAUNCH));
}

#[test]
fn a_server_that_takes_its_graphs_in_turn_has_a_step_for_each() {
    let model =
        |batch: u64| format!("embed{batch} {} head{batch}", format!("norm gemm{batch} attention ").repeat(8));
    let mut program = Program::new();
    for batch in 0..4 {
        program.kernels(&model(batch), 5);
    }
    for step in 0..200 {
        program.kernel("read_table", 10);
        program.graph(&model(step % 4), 10);
        program.kernels("store argmax", 10);
        program.copy();
        program.wait();
    }
    assert_eq!(count_and_median(program), (200, 29 * 10 + 5 + 1));
}

#[test]
fn a_graph_is_never_cut_and_several_can_be_one_step() {
    for (graphs, step) in [(&["a b a b a b"][..], 60), (&["forward a a", "backward a a", "adam"], 70)] {
        let mut program = Program::new();
        for graph in (0..13).flat_map(|_| graphs) {
            program.graph(graph, 10);
        }
        assert_eq!(count_and_median(program), (13, step));
    }
}

#[test]
fn ranges_mark_the_steps_where_a_program_has_them() {
    let mut program = Program::new();
    program.script.range("epoch 1", RangeKind::Nested, (0, 100_000));
    for step in 1..=6 {
        // Two batches make each step, which the launches alone would not show.
        let start = program.host;
        program.script.range(
            &format!("step {step}"),
            RangeKind::Nested,
            (start, start + 2 * HOST_BOUND_STEP),
        );
        marked_step(&mut program, "microbatch");
        marked_step(&mut program, "microbatch");
        program.host += 100;
    }
    let summary = program.summary();
    let steps = summary.steps.unwrap().busiest;
    assert_eq!((steps.count, steps.range.as_deref()), (6, Some("step *")));
    assert_eq!([steps.min_ns, steps.max_ns], [(2 * HOST_BOUND_STEP + 100) * US; 2]);
    let last = &summary.by_step[5];
    assert_eq!((last.name.as_deref(), last.host_ns), (Some("step 6"), Some(2 * HOST_BOUND_STEP * US)));
}

#[test]
fn a_step_takes_as_long_as_its_work_does_however_soon_its_range_closes() {
    let mut program = Program::new();
    for _ in 0..5 {
        program.script.range("iteration", RangeKind::Nested, (program.host, program.host + LAUNCH - 1));
        program.kernel("solve", 1000);
    }
    assert_eq!(count_and_median(program), (5, 1000));
}

#[test]
fn ranges_that_are_never_closed_still_mark_steps() {
    let mut program = Program::new();
    for step in 0..6 {
        program.script.range(&format!("step {step}"), RangeKind::Nested, (program.host, 100_000));
        program.training_step(2);
    }
    let steps = steps(program);
    assert_eq!(
        (steps.count, steps.median_ns, steps.range.as_deref()),
        (6, HOST_BOUND_STEP * US, Some("step *"))
    );
}

#[test]
fn a_slow_first_range_is_warm_up() {
    let mut program = Program::new();
    for step in 0..5 {
        marked_step(&mut program, "train_step");
        program.host += if step == 0 { 5000 } else { 0 };
    }
    let summary = program.summary();
    let steps = summary.steps.unwrap().busiest;
    assert_eq!((steps.count, steps.warmup_steps, steps.startup_ns), (4, 1, (HOST_BOUND_STEP + 5000) * US));
    assert_eq!(
        Vec::from_iter(summary.by_step.iter().map(|row| row.warmup)),
        [true, false, false, false, false]
    );
}

#[test]
fn the_layers_of_one_pass_are_no_steps() {
    let one_pass = |whole: &str, layer: &str| {
        let mut program = Program::new();
        program.script.range(whole, RangeKind::Nested, (0, 10_000));
        for number in 0..12 {
            let span = (program.host, program.host + 3 * LAUNCH - 1);
            program.script.range(&format!("{layer}{number}"), RangeKind::Nested, span);
            program.kernels("norm gemm attention", 2);
        }
        program.summary().steps.map(|steps| steps.busiest.count)
    };
    assert_eq!([one_pass("step 7", "part "), one_pass("main", "model.layers.")], [None, None]);
    assert_eq!(one_pass("main", "request "), Some(12));
}

#[test]
fn a_slow_step_is_explained() {
    let mut program = Program::new();
    for step in 1..=30 {
        program.training_step(20);
        program.kernel("sort", if step == 12 { 3020 } else { 20 });
        if step == 20 {
            program.kernels(&"validate ".repeat(50), 20);
        }
        program.wait();
        if step == 5 {
            program.call("collectGarbage", 9000);
        }
    }
    let summary = program.summary();
    let slow_rows = summary.by_step.iter().filter(|row| row.slow);
    assert_eq!(Vec::from_iter(slow_rows.map(|row| row.step)), [5, 12, 20]);
    let steps = summary.steps.unwrap().busiest;
    assert_eq!((steps.count, steps.slow_steps), (30, 3));
    let [stalled, sorted, validated] = &steps.slowest[..] else { panic!("{:?}", steps.slowest) };

    assert_eq!((stalled.step, stalled.grew, stalled.grew_by_ns), (5, StepPart::Idle, 9000 * US));
    assert_eq!(stalled.gap.as_ref().unwrap().during.as_deref(), Some("collectGarbage"));
    assert_eq!((sorted.step, sorted.grew, sorted.extra_work), (12, StepPart::Compute, 0));
    let kernel = sorted.kernel.as_ref().unwrap();
    assert_eq!((&kernel.name[..], kernel.grew_by_ns), ("sort", 3000 * US));
    assert_eq!((validated.extra_work, &validated.kernel.as_ref().unwrap().name[..]), (50, "validate"));
}

#[test]
fn each_process_has_its_own_steps_and_a_helpers_are_not_the_programs() {
    let mut program = Program::new();
    for (process, duration) in [(1, 20), (2, 30)] {
        program.script.process = ProcessId(process);
        program.host = 0;
        program.gpu = 0;
        for _ in 0..8 {
            program.training_step(duration);
        }
    }
    let steps = program.summary().steps.unwrap();
    let medians = Vec::from_iter(steps.by_rank.iter().map(|rank| (rank.owner.process, rank.median_ns / US)));
    assert_eq!(medians, [(1, 20 * TRAINING_KERNELS), (2, 30 * TRAINING_KERNELS)]);
    assert_eq!(steps.busiest, steps.by_rank[1]);

    let mut program = Program::new();
    program.training_step(2);
    program.script.process = ProcessId(2);
    program.kernels(&"poll ".repeat(10), 1);
    assert_eq!(program.summary().steps, None);
}

#[test]
fn a_selection_has_only_its_whole_steps() {
    let mut program = Program::new();
    for step in 1..=20 {
        marked_step(&mut program, &format!("step {step}"));
    }
    let reel = program.script.finish();
    let found = |selection| {
        let steps = Summary::within(&reel, &selection).unwrap().steps?.busiest;
        Some((steps.count, steps.min_ns / US, steps.max_ns / US))
    };
    let cut_in_two = between(HOST_BOUND_STEP * 5 / 2, HOST_BOUND_STEP * 21 / 2);
    assert_eq!(found(cut_in_two), Some((7, HOST_BOUND_STEP, HOST_BOUND_STEP)));
    assert_eq!(found(named("step*")), Some((20, HOST_BOUND_STEP, HOST_BOUND_STEP)));
    // The steps between 1 and 10 would pass for idle time.
    assert_eq!([found(named("step 3")), found(named("step 1*"))], [None, None]);
}

#[test]
fn more_steps_than_are_listed_or_surveyed_are_all_measured() {
    let mut program = Program::new();
    let mut durations = Vec::from_iter((0..260_000u64).map(|step| 1000 + step * 7919 % 5003));
    // The first would be warm-up if it were long.
    durations[0] = 1000;
    for &duration in &durations {
        program.kernel("solve", duration - 20);
        program.kernel("check", 20);
        program.host = program.gpu - 1;
    }
    let summary = program.summary();
    let steps = summary.steps.unwrap().busiest;
    durations.sort();
    assert_eq!((steps.count, steps.min_ns, steps.max_ns), (260_000, 1000 * US, 6002 * US));
    assert!(steps.median_ns.abs_diff(durations[130_000] * US) <= steps.median_ns / 1000);
    assert_eq!(summary.by_step.len(), 20_000);
}

/// Ordinary times, and some that outlast the clock.
fn any_time() -> impl Strategy<Value = u64> {
    prop_oneof![1 => Just(0), 20 => 0..100_000_000u64, 1 => any::<u64>(), 1 => Just(u64::MAX)]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_body_that_repeats_is_found(
        set_up in 0..30usize,
        body in prop::collection::vec(0..6u8, 8..40),
        place in any::<prop::sample::Index>(),
        pauses in prop::collection::vec(0..20u64, 5..20),
    ) {
        let mut program = Program::new();
        for kernel in 0..set_up {
            program.kernel(&format!("set_up{kernel}"), 3);
        }
        let mut names = Vec::from_iter(body.iter().map(|kernel| format!("k{kernel}")));
        names.insert(place.index(names.len() + 1), "loss adam".into());
        let mut starts = Vec::new();
        for pause in &pauses {
            starts.push((program.host + 1) * US);
            program.kernels(&names.join(" "), 3);
            program.host += pause;
        }
        let summary = program.summary();
        prop_assert_eq!(Vec::from_iter(summary.by_step.iter().map(|row| row.start_ns)), starts);
        for row in &summary.by_step {
            prop_assert_eq!(row.time.compute_ns, (body.len() as u64 + 2) * 3 * US);
        }
    }

    #[test]
    fn steps_of_any_times_stay_in_order(
        work in prop::collection::vec((any_time(), any_time(), any_time(), 0..8u8), 0..60),
        period in 1..4usize,
        has_ranges in any::<bool>(),
    ) {
        let mut script = Script::new();
        let names = ["a", "ncclAllReduce", "b"].map(|name| script.text(name));
        let step = script.text("step");
        let mut now = Time(0);
        for (index, &(pause, latency, duration, kind)) in work.iter().enumerate() {
            now = now.after(pause / 64);
            let id = index as u64 + 1;
            if has_ranges && kind < 3 {
                script.event(Range { start: now, duration, name: step, ..Range::default() });
            }
            let role = [Role::GraphLaunch, Role::Wait].get(usize::from(kind)).copied().unwrap_or(Role::Launch);
            script.event(Call { id, start: now, duration: latency, role, launches: 1, ..Call::default() });
            let start = now.after(latency / 64);
            let device = DeviceId(u32::from(kind == 7));
            script.event(Kernel { call: id, start, duration, device, name: names[index % period], ..Kernel::default() });
        }
        for steps in script.summary().steps.into_iter().flat_map(|steps| steps.by_rank) {
            prop_assert!(steps.count > steps.slow_steps);
            let RankSteps { min_ns, lower_quartile_ns, median_ns, upper_quartile_ns, max_ns, .. } = steps;
            prop_assert!([min_ns, lower_quartile_ns, median_ns, upper_quartile_ns, max_ns].is_sorted());
        }
    }

    #[test]
    fn launches_in_no_order_have_no_steps(kernels in prop::collection::vec(0..40u8, 0..300)) {
        let mut program = Program::new();
        for kernel in kernels {
            program.kernel(&format!("k{kernel}"), 3);
        }
        prop_assert_eq!(program.summary().steps, None);
    }

    /// Work in several streams runs on across the steps' ends. The parts are worked out here, a microsecond at a time.
    #[test]
    fn a_steps_parts_are_what_ran_in_its_time(work in prop::collection::vec((0..2usize, 1..30u64, 1..60u64), 24)) {
        let mut script = Script::new();
        let mut ran = Vec::new();
        let mut now = 0;
        for step in work.chunks(4) {
            let length: u64 = step.iter().map(|work| work.1).sum();
            script.range("step", RangeKind::Nested, (now, now + length - 1));
            for &(kind, pause, duration) in step {
                script.launch(["k", "ncclAllReduce"][kind], now, ran.len() as u64 + 1, (now + 1, now + 1 + duration));
                ran.push((kind, now + 1..now + 1 + duration));
                now += pause;
            }
        }
        let rows = script.summary().by_step;
        prop_assert_eq!(rows.len(), 6);
        for (step, row) in rows[..5].iter().enumerate() {
            let runs = |kind: usize, at: u64| ran.iter().any(|work| work.0 == kind && work.1.contains(&at));
            let mut expected = [0; 4];
            for at in ran[step * 4].1.start..ran[step * 4 + 4].1.start {
                expected[if runs(0, at) { 0 } else if runs(1, at) { 1 } else { 3 }] += US;
            }
            prop_assert_eq!(row.time.parts().map(|(_, ns)| ns), expected);
        }
    }
}

#[test]
fn two_runs_of_different_lengths_are_compared_by_their_steps() {
    let run = |count, duration| {
        let mut program = Program::new();
        (0..count).for_each(|_| program.training_step(duration));
        program.summary()
    };
    let steps = gpureel_analysis::Diff::of(&run(40, 30), &run(20, 33)).steps.unwrap();
    let change = (3 * TRAINING_KERNELS * US) as i64;
    assert_eq!((steps.median.change_ns, steps.interval_ns), (change, Some([change; 2])));
    assert_eq!(steps.by_kernel.iter().map(|row| row.change_ns).sum::<i64>(), change);
    assert!(steps.by_kernel.iter().all(|row| row.before_calls == row.after_calls));
    assert_eq!(gpureel_analysis::Diff::of(&run(40, 30), &run(5, 33)).steps.unwrap().interval_ns, None);
}
