//! `counters` and `rocprof -i`, held against what the simulated GPU did with no instrumentation.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use gpureel_test_needs::needs;
use serde_json::json;

use crate::harness::{Gpu, Run, gpureel, limited};
use crate::recording::{Recording, number, text};

/// The workgroups of the ten launches of `inspected all`. HIP's own kernels have others.
const INSPECTED: [&str; 10] =
    ["7,5,3", "127,1,1", "100,1,1", "70,1,1", "96,1,1", "80,1,1", "200,1,1", "110,1,1", "9,1,1", "65,1,1"];

const NAMES: [&str; 14] = [
    "SQ_WAVES",
    "SQ_INSTS",
    "SQ_INSTS_VALU",
    "SQ_INSTS_MFMA",
    "SQ_INSTS_SALU",
    "SQ_INSTS_BRANCH",
    "SQ_INSTS_SMEM",
    "SQ_INSTS_LDS",
    "SQ_INSTS_VMEM",
    "SQ_INSTS_VMEM_RD",
    "SQ_INSTS_VMEM_WR",
    "LOAD_BYTES",
    "STORE_BYTES",
    "ATOMIC_BYTES",
];

/// One launch's values, by their names.
type Counters = BTreeMap<String, u64>;

/// The counters that an instruction adds to besides `SQ_INSTS`, by its mnemonic alone.
fn counters_of(mnemonic: &str) -> &'static [&'static str] {
    let starts = |prefixes: &str| prefixes.split(' ').any(|prefix| mnemonic.starts_with(prefix));
    match mnemonic {
        "s_endpgm" => &["SQ_WAVES"],
        "s_waitcnt" | "s_nop" | "s_barrier" => &[],
        _ if starts("s_branch s_cbranch s_setpc s_swappc s_call") => &["SQ_INSTS_BRANCH"],
        _ if starts("s_load s_buffer_load") => &["SQ_INSTS_SMEM"],
        _ if starts("s_") => &["SQ_INSTS_SALU"],
        _ if starts("v_mfma") => &["SQ_INSTS_VALU", "SQ_INSTS_MFMA"],
        _ if starts("v_") => &["SQ_INSTS_VALU"],
        _ if starts("ds_") => &["SQ_INSTS_LDS"],
        _ if mnemonic.contains("_load_") => &["SQ_INSTS_VMEM", "SQ_INSTS_VMEM_RD"],
        _ if mnemonic.contains("_store_") || mnemonic.contains("_atomic_") => {
            &["SQ_INSTS_VMEM", "SQ_INSTS_VMEM_WR"]
        }
        _ => &["SQ_INSTS_VMEM"],
    }
}

/// What the simulated GPU counts over those of a program's launches whose `grid` or `workgroup` has one of these sizes.
fn simulators_counts(gpu: Gpu, program: &Path, key: &str, sizes: &[&str]) -> Vec<Counters> {
    let mut command = gpureel(&format!("run --sim={} --", gpu.architecture));
    let run = Run::of(command.arg(program).arg("all").env("GPUREEL_SIM_ACCESSES", "1"));
    let mut launches = Vec::<Counters>::new();
    let mut is_wanted = false;
    let mut launch_memory = Vec::new();
    for line in run.log.lines() {
        let words = BTreeMap::from_iter(line.split(' ').filter_map(|word| word.split_once('=')));
        let value = |key: &str| words[key].parse::<u64>().unwrap();
        if words["kind"] == "dispatch" {
            is_wanted = sizes.contains(&words[key]);
            launches.extend(is_wanted.then(|| NAMES.map(|name| (name.to_owned(), 0)).into()));
            launch_memory =
                vec![value("packet")..value("packet") + 64, value("kernarg")..value("kernarg") + 512];
        }
        let Some(launch) = launches.last_mut().filter(|_| is_wanted) else { continue };
        let mut add = |name: &str, amount| *launch.get_mut(name).unwrap() += amount;
        match words["kind"] {
            "executed" => {
                for name in counters_of(words["mnemonic"]).iter().chain(&["SQ_INSTS"]) {
                    add(name, value("count"));
                }
            }
            // A kernel's reads of its own shape and arguments are not the program's.
            "load" if launch_memory.iter().any(|range| range.contains(&value("address"))) => {}
            kind @ ("load" | "store" | "atomic") => {
                add(&format!("{}_BYTES", kind.to_uppercase()), value("bytes"))
            }
            _ => {}
        }
    }
    assert!(run.status.success() && launches.len() == sizes.len(), "{run}");
    launches
}

/// The counters that a file has, for each launch.
fn stored(recording: &Recording) -> Vec<Counters> {
    let mut launches = BTreeMap::<u64, Counters>::new();
    for row in
        recording.rows("SELECT launch, name, CAST(value AS INTEGER) FROM counters WHERE by_instrumentation")
    {
        launches.entry(number(&row[0])).or_default().insert(text(&row[1]).into(), number(&row[2]));
    }
    launches.into_values().collect()
}

#[needs(rocm)]
#[test]
fn every_counter_is_what_the_simulated_gpu_counted() {
    let mut sums = Counters::new();
    for gpu in Gpu::all().filter(|gpu| gpu.architecture != "gfx90a" || gpu.has_rocm_6()) {
        for (program, key, sizes) in [
            (gpu.inspected(&["-O2"]), "workgroup", &INSPECTED[..]),
            (gpu.matrix_product(), "grid", &["64,1,1"]),
        ] {
            let expected = simulators_counts(gpu, &program, key, sizes);
            let capture = gpu.record("capture", &program, &["all"]);
            capture.json(&format!("counters --sim --metrics {}", NAMES.join(",")));
            assert_eq!(stored(&capture), expected, "{capture}");
            for (name, value) in expected.into_iter().flatten() {
                *sums.entry(name).or_default() += value;
            }
        }
    }
    assert!(sums.values().all(|&sum| sum > 0), "a counter was never put to the test: {sums:?}");
}

#[needs(rocm)]
#[test]
fn counters_are_labelled_stored_and_refused_by_name() {
    const LABEL: &str = "ounted by instrumentation";
    let gpu = Gpu::of_each_stack().last().unwrap();
    let capture = gpu.record("capture", &gpu.inspected(&["-O2"]), &["all"]);
    capture.refuses("counters --stored", 3, "the file has no such counters");
    capture.refuses(
        "counters --sim --metrics SQ_WAVES,TCC_HIT_sum,FETCH_SIZE",
        3,
        "cannot count TCC_HIT_sum, FETCH_SIZE:",
    );
    capture.refuses("counters --sim --launch 11", 2, "its launches are 1..10");

    for subcommand in ["counters --sim", "counters --stored", "summary --by counter"] {
        let run = capture.then(subcommand);
        assert!(run.stdout.contains(LABEL) && run.stdout.contains("SQ_INSTS_VALU"), "{run}");
    }
    assert_eq!(stored(&capture).len(), 10);

    // The last launch has three blocks of two waves, and each wave loads one word for all its lanes.
    let report = capture
        .json("counters --sim --launch 10 --metrics Wavefronts,SCALAR_LOAD_BYTES,SQ_INSTS_SMEM,SFetchInsts");
    let rows = &report["by_counter"];
    capture.has(&rows[0], json!({"name": "Wavefronts", "total": 6.0, "by_instrumentation": true}));
    capture.has(&rows[1], json!({"name": "SCALAR_LOAD_BYTES", "total": 24.0}));
    capture.has(&rows[3], json!({"name": "SFetchInsts", "total": rows[2]["total"].as_f64().unwrap() / 6.0}));
    assert_eq!(stored(&capture).len(), 1);
    capture.replays_as("identical");
}

#[needs(rocm)]
#[test]
fn a_launch_that_cannot_be_counted_is_named_and_has_no_counters() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let program = gpu.inspected(&["-O2"]);
    let capture = gpu.record("capture", &program, &["skipped"]);
    let run = capture.then("counters --sim");
    assert!(
        run.stderr.contains("no counters for 1 launch: it leaves fewer than 8 vector registers free"),
        "{run}"
    );
    assert_eq!(capture.rows("SELECT DISTINCT launch FROM counters"), [json!([3])]);
    capture.refuses("counters --sim --launch 1", 3, "no launch could be instrumented: it leaves");

    gpu.record("capture", &program, &["fault"]).refuses("counters --sim", 3, "the replay faults");
}

/// Runs `inspected all` under `rocprof -i`, and gives the run and babeltrace2's text of the trace.
fn rocprof(gpu: Gpu, input: &str) -> (Run, String) {
    let folder = tempfile::tempdir().unwrap();
    let input_path = folder.path().join("input.txt");
    fs::write(&input_path, input).unwrap();
    let mut command = gpureel(&format!("run --sim={} --", gpu.architecture));
    command.args([env!("CARGO_BIN_EXE_gpureel"), "compat", "rocprof", "--ctf-format", "-i"]).arg(input_path);
    let run = Run::of(command.arg("-d").arg(folder.path()).arg(gpu.inspected(&["-O2"])).arg("all"));
    let trace = folder.path().join("CTF_trace");
    assert_eq!(trace.join("metrics_stream").exists(), run.status.success(), "{run}");
    (run, Run::of(limited("babeltrace2").arg(trace)).stdout)
}

/// What follows `key = ` in a line of babeltrace2's, each time that it occurs.
fn fields<'a>(line: &'a str, key: &str) -> Vec<&'a str> {
    let value = |rest: &'a str| rest.split([',', ' ']).next().unwrap().trim_matches('"');
    line.split(&format!("{key} = ")).skip(1).map(value).collect()
}

#[needs(rocm, babeltrace2)]
#[test]
fn babeltrace_reads_the_simulated_gpus_counts_from_rocprofs_metrics_stream() {
    let gpu = Gpu::of_each_stack().last().unwrap();
    let expected = simulators_counts(gpu, &gpu.inspected(&["-O2"]), "workgroup", &INSPECTED);
    let input = format!("# Two groups\npmc : {}\npmc : {}\n", NAMES[..5].join(" "), NAMES[5..].join(", "));
    let (run, listing) = rocprof(gpu, &input);
    assert!(run.status.success() && run.stderr.contains("counted by instrumentation"), "{run}");

    let events = |listing: &str, name: &str| {
        Vec::from_iter(listing.lines().filter(|line| line.contains(name)).map(String::from))
    };
    let tables = events(&listing, " metrics_table: ");
    assert!(tables.len() == 1 && fields(&tables[0], "]") == NAMES, "{listing}");
    let values = events(&listing, " metrics_values: ");
    let read = |line: &String| {
        let numbers = fields(line, "]").into_iter().map(|number| number.parse().unwrap());
        Counters::from_iter(NAMES.map(String::from).into_iter().zip(numbers))
    };
    assert_eq!(Vec::from_iter(values.iter().map(read)), expected, "{listing}");

    // A kernel and its values have the same dispatch number.
    let kernel = events(&listing, "kernel_name = \"atomics").remove(0);
    let dispatch = fields(&kernel, "dispatch")[0];
    assert_eq!(fields(&values[3], "dispatch"), [dispatch]);

    let (_, listing) =
        rocprof(gpu, &format!("pmc: SQ_WAVES\nrange: {dispatch} :\ngpu: 0\nkernel: shapes atomics"));
    let values = events(&listing, " metrics_values: ");
    assert!(values.len() == 1 && fields(&values[0], "]") == ["4"], "{listing}");

    let (run, _) = rocprof(gpu, "pmc: SQ_WAVES L2CacheHit");
    assert!(run.status.code() == Some(3) && run.stdout.is_empty(), "{run}");
    assert!(run.stderr.contains("cannot count L2CacheHit:"), "{run}");
}
