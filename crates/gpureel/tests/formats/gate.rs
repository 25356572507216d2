//! `diff --fail-over` never passes on missing work.

use gpureel_format::event::Kernel;
use gpureel_format::fact::{End, Ending};
use gpureel_format::{ProcessId, Time, Writer};
use gpureel_test_needs::needs;
use gpureel_test_support::corpus;
use serde_json::{Value, json};

use crate::folder::Folder;
use crate::planted::Planted;

fn write_job(folder: &Folder, name: &str, ranks: &[u32], world_size: u32, microseconds: u64) {
    for rank in ranks {
        let trace = Planted::repeating(&[("gemm", microseconds)], 100).of_rank(*rank, world_size);
        folder.write(&format!("{name}/{rank}.json"), trace.json());
    }
}

#[test]
fn a_program_that_failed_is_not_judged_alone_or_in_a_job() {
    let recording = |ending, status| {
        let mut writer = Writer::new(Vec::new());
        writer.event(ProcessId(1), &Kernel { duration: 1000, ..Kernel::default() }.into()).unwrap();
        writer.fact(&End { time: Time(2000), ending, status }.into());
        writer.finish().unwrap()
    };
    let folder = Folder::new();
    for good in ["a/0.reel", "a/1.reel", "b/0.reel"] {
        folder.write(good, recording(Ending::Exited, 0));
    }
    folder.exits("diff a/0.reel b/0.reel --fail-over 5%", 0, "");
    for (ending, status, words) in
        [(Ending::Exited, 1, "exit status 1"), (Ending::Signalled, 15, "signal 15")]
    {
        folder.write("b/1.reel", recording(ending, status));
        for sides in ["a/1.reel b/1.reel", "b/1.reel a/1.reel", "a b"] {
            folder.exits(&format!("diff {sides} --fail-over 5%"), 3, words);
        }
    }
}

#[test]
fn a_job_that_lacks_ranks_is_not_judged() {
    let folder = Folder::new();
    write_job(&folder, "all", &[0, 1, 2, 3], 4, 10);
    write_job(&folder, "half", &[0, 1], 4, 20);
    write_job(&folder, "one", &[3], 4, 20);
    write_job(&folder, "slower", &[0, 1, 2, 3], 4, 20);
    folder.exits("diff all half --fail-over 5%", 3, "half lacks 2 ranks of all, such as rank 2");
    folder.exits("diff half all --fail-over 5%", 3, "half lacks 2 ranks");
    folder.exits("diff all one --fail-over 5%", 3, "one lacks 3 ranks");
    folder.exits("diff all slower --fail-over 5%", 1, "over 5%");
    folder.exits("diff half half --fail-over 5%", 0, "");

    for name in ["two/a.json", "two/b.json", "fewer/a.json"] {
        folder.write(name, Planted::repeating(&[("gemm", 10)], 5).json());
    }
    folder.exits("diff two fewer --fail-over 5%", 3, "fewer has only 1");
}

#[test]
fn an_export_in_the_baselines_folder_is_not_counted_and_stops_the_gate() {
    let folder = Folder::new();
    write_job(&folder, "source", &[0, 1], 2, 10);
    write_job(&folder, "after", &[0, 1], 2, 14);
    std::fs::create_dir(folder.path("before")).unwrap();
    for rank in 0..2 {
        folder.text(&format!("export source/{rank}.json -o before/{rank}.reel"));
    }
    folder.exits("diff before after --fail-over 5%", 1, "over 5%");
    let of_one_rank =
        ["before/0.json", "before/for-viewer.json.gz", "before/0.sbt"].map(|name| ("before/0.reel", name));
    for (source, export) in
        of_one_rank.into_iter().chain([("before", "before/all.json"), ("before", "before/all.reel")])
    {
        folder.text(&format!("export {source} -o {export}"));
        folder.exits("diff before after --fail-over 5%", 3, "more than the traces of one run");
        let summary = folder.exits("summary --json before", 0, &format!("{export} is passed over"));
        assert_eq!(serde_json::from_str::<Value>(&summary).unwrap()["kernels"], 200);
        std::fs::remove_file(folder.path(export)).unwrap();
    }
}

#[test]
fn fewer_iterations_are_no_pass_and_are_compared_one_for_one() {
    let folder = Folder::new();
    folder.write("before", Planted::repeating(&[("gemm", 40), ("gemm", 40), ("norm", 20)], 12).json());
    folder.write("after", Planted::repeating(&[("gemm", 50), ("gemm", 50), ("norm", 20)], 10).json());
    for gate in ["kernel-time", "busy", "span", "any-kernel"] {
        folder.exits(
            &format!("diff before after --fail-over 5% --gate {gate}"),
            3,
            "10 iterations against 12",
        );
    }
    let text = folder.text("diff before after");
    assert!(text.contains("Slower: the span went from 100 µs to 120 µs an iteration"), "{text}");
    assert!(text.contains("1 slower, 0 faster"), "{text}");
    let iterations = &folder.json("diff before after --json")["iterations"];
    assert_eq!(
        json!([iterations["kernel"], iterations["before"], iterations["after"]]),
        json!(["norm", 12, 10])
    );
    // A total that has grown is a regression all the same.
    folder.exits("diff before after --fail-over 4% --gate any-kernel", 1, "gemm went");
}

#[test]
fn a_run_that_stops_before_its_main_phase_is_no_pass_and_an_optimisation_is() {
    let folder = Folder::new();
    let before = [("gemm", 30), ("gemm", 30), ("add", 10), ("relu", 10), ("norm", 20)];
    folder.write("before", Planted::repeating(&before, 10).json());
    for (after, status) in [
        (&[("norm", 20)][..], 3),
        (&[("gemm", 50), ("add", 10), ("relu", 10), ("norm", 20)], 0),
        (&[("gemm", 30), ("gemm", 30), ("add_relu", 12), ("norm", 20)], 0),
        (&[("gemm", 30), ("gemm", 30), ("add", 10), ("norm", 20)], 0),
        (&[("all_fused", 50)], 0),
    ] {
        folder.write("after", Planted::repeating(after, 10).json());
        folder.exits("diff before after --fail-over 5%", status, "");
    }
}

#[needs(corpus)]
#[test]
fn equal_windows_with_fewer_layers_in_the_second_are_slower() {
    let corpus = corpus();
    let folder = Folder::new();
    for side in ["before", "after"] {
        folder.write(side, std::fs::read(corpus.join(format!("nsys/mfu_2gpu_{side}.sqlite.gz"))).unwrap());
    }
    let report = folder.exits("diff before after --fail-over 5% --json", 3, "15 iterations against 17");
    let report: Value = serde_json::from_str(&report).unwrap();
    let totals = report["iterations"]["totals"].as_array().unwrap();
    let span = totals.iter().find(|total| total["name"] == "span_ns").unwrap();
    let [before, after] = ["before_ns", "after_ns"].map(|key| span[key].as_f64().unwrap() / 1e6);
    assert!((before - 17.5).abs() < 0.2 && (after - 20.0).abs() < 0.2 && span["trend"] == "slower", "{span}");
}
