//! `memtrace`, held against a program's source and against what the simulated GPU did without it.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use gpureel_amd_isa::decode;
use gpureel_test_needs::needs;
use gpureel_test_support::{disassemble_bare, root};
use serde_json::{Value, json};

use crate::harness::{Gpu, Run, gpureel};
use crate::recording::{Recording, number, text};

const STRIDED: &str = "strided: all 8192 values are right\n";

impl Gpu {
    pub fn inspected(self, flags: &[&str]) -> PathBuf {
        self.stack.compile(include_str!("programs/inspected.hip"), self.architecture, flags)
    }
}

impl Recording {
    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<Value> {
        let run = Run::of(gpureel("query --json").arg(&self.file).arg(sql));
        let mut answer: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run}"));
        serde_json::from_value(answer["rows"].take()).unwrap()
    }
}

/// What a launch did: its instructions, and each access as its kind, block, thread, place and size.
type Behaviour = (u64, Vec<String>);

/// What the program's ten launches do when nothing is instrumented, and the sum that it prints.
fn oracle(gpu: Gpu, program: &PathBuf) -> (Vec<Behaviour>, String) {
    const SHAPES: [&str; 10] = [
        "7,5,3", "127,1,1", "100,1,1", "70,1,1", "96,1,1", "80,1,1", "200,1,1", "110,1,1", "9,1,1", "65,1,1",
    ];
    let mut command = gpureel(&format!("run --sim={} --", gpu.architecture));
    let run = Run::of(command.arg(program).arg("all").env("GPUREEL_SIM_ACCESSES", "1"));
    let [sum, pool, table] = Vec::from_iter(run.stdout.split_whitespace())[..] else { panic!("{run}") };
    let regions = [("pool", pool, 4 << 16), ("table", table, 1024)];
    let mut launches = Vec::<Behaviour>::new();
    let mut is_wanted = false;
    for line in run.log.lines() {
        let words = BTreeMap::from_iter(line.split(' ').filter_map(|word| word.split_once('=')));
        if words["kind"] == "dispatch" {
            is_wanted = SHAPES.contains(&words["workgroup"]);
            launches.extend(is_wanted.then(|| (words["instructions"].parse().unwrap(), Vec::new())));
        } else if is_wanted
            && let Some(address) = words.get("address").filter(|_| words.contains_key("thread"))
        {
            let [kind, block, thread, bytes] = ["kind", "workgroup", "thread", "bytes"].map(|key| words[key]);
            for (name, start, size) in regions {
                let offset = address.parse::<u64>().unwrap().wrapping_sub(start.parse().unwrap());
                let own = &mut launches.last_mut().unwrap().1;
                own.extend(
                    (offset < size).then(|| format!("{kind} {block} {thread} {name}+{offset} {bytes}")),
                );
            }
        }
    }
    for launch in &mut launches {
        launch.1.sort();
    }
    assert!(launches.len() == SHAPES.len() && launches.iter().all(|launch| !launch.1.is_empty()), "{run}");
    (launches, sum.into())
}

#[track_caller]
fn assert_did(recording: &Recording, expected: &[Behaviour]) {
    let accesses = recording.rows(
        "SELECT launch, printf('%s %d,%d,%d %d %s+%d %d', kind, a.block_x, a.block_y, a.block_z,
                thread_x + k.block_x * (thread_y + k.block_y * thread_z), coalesce(variable, 'pool'), address - allocation, bytes)
         FROM accesses a JOIN kernels k USING (launch) WHERE kind != 'scalar_load' AND variable IS NOT '(module)' ORDER BY 2",
    );
    let report = recording.json("memtrace --stored");
    recording.has(&report, json!({"outside_count": 0, "dropped": 0, "unseen": 0, "skipped": {}}));
    for (launch, (instructions, wanted)) in (1..).zip(expected) {
        let found = Vec::from_iter(
            accesses.iter().filter(|access| access[0] == launch).map(|access| text(&access[1])),
        );
        let unlike = found.iter().zip(wanted).find(|(a, b)| a != b);
        let sizes = (found.len(), wanted.len());
        assert!(found == *wanted, "launch {launch}: {sizes:?}, {unlike:?}\nafter {recording}");
        let executed = &report["by_launch"][launch as usize - 1]["instructions"]["total"];
        assert!(
            executed == instructions,
            "launch {launch}: {executed}, not {instructions}\nafter {recording}"
        );
    }
}

#[needs(rocm)]
#[test]
fn every_access_and_instruction_is_one_that_the_gpu_made() {
    for gpu in Gpu::all() {
        let preloaded: &[&str] = &["-mllvm", "-amdgpu-kernarg-preload-count=4"];
        let other = match gpu.architecture {
            "gfx908" => Some(&["-O0"][..]),
            "gfx942" => Some(preloaded),
            _ => None,
        };
        for flags in [&["-O2"][..]].into_iter().chain(other) {
            let program = gpu.inspected(flags);
            let (expected, sum) = oracle(gpu, &program);

            let capture = gpu.record("capture", &program, &["all"]);
            capture.has(&capture.json("memtrace --sim"), json!({"verdict": "identical"}));
            assert_did(&capture, &expected);

            let trace = gpu.record("trace --memtrace", &program, &["all"]);
            assert!(trace.run.stdout.starts_with(&format!("{sum} ")), "{trace}");
            assert_did(&trace, &expected);
        }
    }
}

#[needs(rocm)]
#[test]
fn the_strided_example_touches_what_its_source_implies() {
    let source = fs::read_to_string(root().join("examples/strided.cu")).unwrap();
    let line = source.lines().position(|text| text.contains("values[i * stride];")).unwrap() + 1;
    for gpu in Gpu::of_each_stack() {
        let capture =
            gpu.record("capture", &gpu.stack.compile(&source, "gfx90a", &["-g"]), &[]).prints(STRIDED);
        let report = capture.json("memtrace --sim");
        capture.has(&report, json!({"verdict": "identical", "outside_count": 0}));
        capture.has(&report["by_kernel"][0], json!({"launches": 6, "loads": 6 * 16384, "stores": 6 * 8192}));
        // The sums fill their sectors of 64 bytes, and the values one part in as many as the stride, up to 16.
        for (launch, stride) in [1., 2., 4., 8., 16., 16.].into_iter().enumerate() {
            capture.has(&report["by_launch"][launch], json!({"coalescing": 3. / (2. + stride)}));
        }
        let widest =
            json!({"allocation_bytes": 4 * 8192 * 32, "offsets": [0, 4 * (8191 * 32 + 1)], "stores": 0});
        capture.has(&report["allocations"][1], widest);

        // Each thread makes its three accesses once, and the values' offset is its index times the stride.
        let sql = "SELECT kind, allocation_bytes, bytes, line, count(*), count(DISTINCT launch * 8192 + i),
                sum(address - allocation = 4 * i * iif(allocation_bytes > 32768, 1 << (launch - 1), 1))
            FROM (SELECT *, block_x * 256 + thread_x AS i FROM accesses WHERE file LIKE '%source.hip') GROUP BY 1, 2";
        let row = |kind, bytes| json!([kind, bytes, 4, line, 49152, 49152, 49152]);
        assert_eq!(capture.rows(sql), [row("load", 32768), row("load", 1 << 20), row("store", 32768)]);
        assert!(capture.then("memtrace --stored").stdout.contains(&format!("source.hip:{line} in gather")));
        capture.replays_as("identical");
    }
}

#[needs(rocm, babeltrace2)]
#[test]
fn a_range_and_a_cap_limit_what_is_kept_and_results_replace_earlier_ones() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let capture = gpu.record("capture", &gpu.stack.example("strided", "gfx90a"), &[]).prints(STRIDED);
    let kept = || capture.rows("SELECT min(launch), max(launch), count(*) FROM accesses").remove(0);
    capture.refuses("memtrace --stored", 3, "no such instrumented launch");
    capture.refuses("memtrace --sim --launch 7", 2, "its launches are 1..6");
    capture.json("memtrace --sim --launch 2..3");
    assert_eq!(kept(), json!([2, 3, 2 * 3 * 8192]));

    let report = capture.json("memtrace --sim --launch 5.. --max-size 64K");
    capture.has(&report, json!({"is_cut": true, "verdict": "identical"}));
    capture.has(&report["by_kernel"][0], json!({"launches": 2, "loads": 2 * 16384}));
    // A request of 64 lanes takes 552 bytes.
    let fit = 65536 / 552 * 64;
    assert_eq!((kept(), number(&report["dropped"])), (json!([5, 5, fit]), 2 * 3 * 8192 - fit));

    let other = capture.folder.path().join("other.reel");
    let before = fs::read(&capture.file).unwrap();
    let elsewhere = format!("memtrace --sim --launch 1 -o {}", other.display());
    capture.json(&elsewhere);
    capture.refuses(&elsewhere, 2, "--force");
    assert_eq!(fs::read(&capture.file).unwrap(), before);

    let ctf = capture.folder.path().join("ctf");
    capture.then(&format!("export -f ctf -o {}", ctf.display())).prints("");
    let listed = Run::of(crate::harness::limited("babeltrace2").arg(ctf)).stdout;
    assert_eq!(listed.lines().filter(|row| row.contains("thread_x = ")).count() as u64, fit);
}

#[needs(rocm)]
#[test]
fn steps_give_each_waves_path_and_scalar_loads_are_seen() {
    let gpu = Gpu::of_each_stack().last().unwrap();
    let capture = gpu.record("capture", &gpu.inspected(&["-O2"]), &["all"]);
    let report = capture.json("memtrace --sim --instructions");
    let totals =
        report["by_launch"].as_array().unwrap().iter().map(|launch| json!([launch["instructions"]["total"]]));
    assert_eq!(capture.rows("SELECT sum(instructions) FROM steps GROUP BY launch"), Vec::from_iter(totals));

    // 100 threads are a whole wave and 36 lanes, and in the loop fewer are active.
    let firsts = "SELECT block_x, wave, lanes, min(step) > 0 FROM steps WHERE launch = 3 GROUP BY 1, 2";
    let waves = (0..3).flat_map(|block| [json!([block, 0, -1, 1]), json!([block, 1, (1u64 << 36) - 1, 1])]);
    assert_eq!(capture.rows(firsts), Vec::from_iter(waves));
    assert!(capture.rows("SELECT DISTINCT lanes FROM steps WHERE launch = 3").len() > 4);

    let scalar = "SELECT block_x, address - allocation, bytes, count(*) FROM accesses
        WHERE launch = 10 AND kind = 'scalar_load' GROUP BY 1, 2";
    assert_eq!(capture.rows(scalar), [0, 1, 2].map(|block| json!([block, 4 * (4096 + 5 * block), 4, 2])));
}

#[needs(rocm)]
#[test]
fn an_access_outside_is_named_whether_or_not_it_faults() {
    for gpu in Gpu::of_each_stack() {
        let program = gpu.inspected(&["-O2"]);
        let capture = gpu.record("capture", &program, &["overrun"]);
        let report = capture.json("memtrace --sim");
        capture.has(&report, json!({"outside_count": 4, "fault": null}));
        capture.has(&report["outside"][0], json!({"launch": 1, "thread": [60, 0, 0], "kind": "store"}));
        let run = capture.then("memtrace --stored");
        assert!(run.status.code() == Some(1) && run.stdout.contains("outside: a store of 4 bytes"), "{run}");

        let capture = gpu.record("capture", &program, &["fault"]);
        capture.has(&capture.json("memtrace --sim"), json!({"outside_count": 64, "verdict": "faulted"}));
        let trace = gpu.record("trace --memtrace", &program, &["fault"]);
        trace.has(&trace.json("memtrace"), json!({"outside_count": 64, "verdict": null}));
    }
}

#[needs(rocm)]
#[test]
fn launches_and_allocations_of_several_processes_come_with_their_pids() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let program = gpu.inspected(&["-O2"]);
    let script = format!("'{0}' overrun; '{0}' overrun", program.display());
    let folder = tempfile::tempdir().unwrap();
    let shell = folder.path().join("sh");
    std::os::unix::fs::symlink("/bin/sh", &shell).unwrap();
    let trace = gpu.record_as("trace --memtrace", &shell, "sh", &["-c", &script]);
    let report = trace.json("memtrace");
    let shown = trace.then("memtrace").stdout;
    let pids = trace.rows("SELECT pid FROM inspections ORDER BY start_ns");
    assert!(pids.len() == 2 && pids[0] != pids[1], "{pids:?}");
    for (place, pid) in pids.iter().map(|row| &row[0]).enumerate() {
        trace.has(&report["by_launch"][place], json!({"launch": 1, "pid": pid}));
        assert!(report["allocations"].as_array().unwrap().iter().any(|row| row["pid"] == *pid), "{report}");
        assert!(shown.contains(&format!("\n1 of pid {pid} ")), "{shown}");
    }
    assert_eq!(report["outside"][0]["pid"], pids[0][0]);
}

#[needs(rocm)]
#[test]
fn a_launch_with_no_registers_to_spare_runs_as_it_is_and_is_counted() {
    for gpu in Gpu::all().take(2) {
        let capture = gpu.record("capture", &gpu.inspected(&["-O2"]), &["skipped"]);
        let report = capture.json("memtrace --sim");
        let skipped = json!({
            "it leaves fewer than 8 vector registers free": 1,
            "its block is too large for the registers that instrumentation adds": 1,
        });
        capture.has(&report, json!({"skipped": skipped, "verdict": "identical"}));
        capture.has(&report["by_launch"][0], json!({"launch": 3, "stores": 64}));
        let before = std::fs::read(&capture.file).unwrap();
        capture.refuses("memtrace --sim --launch 1", 3, "no launch could be instrumented: it leaves");
        assert!(std::fs::read(&capture.file).unwrap() == before);
    }
}

#[needs(rocm)]
#[test]
fn a_graphs_kernels_and_an_extract_keep_their_numbers() {
    let gpu = Gpu::of_each_stack().last().unwrap();
    let stores = "SELECT launch, bytes, count(*) FROM accesses WHERE kind = 'store' GROUP BY 1, 2";
    let trace = gpu.record_as("trace --memtrace --launch 6..", &gpu.portable(), "suspects", &[]).prints("");
    let capture = gpu.capture("", "suspects", &[]);
    capture.json("memtrace --sim --launch 6..");
    for recording in [&trace, &capture] {
        assert_eq!(recording.rows(stores), [json!([6, 4, 1024]), json!([7, 2, 1024])]);
    }
    let (extract, _) = capture.extract("--launch 7");
    extract.has(&extract.json("memtrace --sim"), json!({"verdict": "identical"}));
    assert_eq!(extract.rows(stores), [json!([7, 2, 1024])]);
    extract.json("counters --sim --metrics STORE_BYTES");
    assert_eq!(extract.rows("SELECT launch, value FROM counters"), [json!([7, 2048.0])]);
}

/// The simulated GPU runs the probes as our own decoder reads them, and a real one would as LLVM does.
#[needs(rocm)]
#[test]
fn llvm_reads_the_probes_as_they_were_meant() {
    for gpu in Gpu::all().filter(|gpu| gpu.architecture != "gfx90a" || gpu.has_rocm_6()) {
        let folder = tempfile::tempdir().unwrap();
        let mut command = gpureel(&format!("trace --sim={} --memtrace --instructions", gpu.architecture));
        Run::of(command.arg(gpu.inspected(&["-O2"])).arg("all").env("GPUREEL_SIM_DUMP", folder.path()));
        let dumps = Vec::from_iter(folder.path().read_dir().unwrap().map(|file| file.unwrap().path()));
        let mut probes = 0;
        for lines in dumps.iter().map(|dump| disassemble_bare(gpu.architecture, dump)) {
            // The runtime's own kernels begin otherwise.
            if !lines[0].1.starts_with("v_writelane_b32") {
                continue;
            }
            let padding = lines
                .windows(64)
                .position(|run| run.iter().all(|instruction| instruction.1 == "s_nop 0"))
                .unwrap();
            for (bytes, text) in &lines[..padding] {
                let (instruction, length) = decode(gpu.architecture.parse().unwrap(), bytes).unwrap();
                assert_eq!((&instruction.to_string(), length), (text, bytes.len()));
                probes += usize::from(text.starts_with("global_atomic_add_x2"));
            }
        }
        assert!(probes > 400, "{probes} in {dumps:?}");
    }
}
