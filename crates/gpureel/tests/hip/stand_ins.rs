//! The stand-ins that record, and CTF that is written while the program runs.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{fs, thread};

use gpureel_test_needs::needs;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Gpu, Run, gpureel};

/// A folder with the stand-ins in `bin`, and `programs/known.hip` as `known`.
struct Bench(TempDir, Gpu);

impl Bench {
    fn on(gpu: Gpu) -> Bench {
        let bench = Bench(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), gpu);
        fs::hard_link(gpu.known(&[]), bench.path("known")).unwrap();
        Run::of(gpureel("compat install").arg(bench.path("bin"))).prints("");
        bench
    }

    /// For what has nothing to do with the release of ROCm.
    fn any() -> Bench {
        Bench::on(Gpu::of_each_stack().next().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs a line of shell in the folder, with the simulated GPU.
    fn sh(&self, line: &str) -> Run {
        let mut command = gpureel("run --sim -- sh -c");
        command.args([&format!("cd \"$1\" && PATH=\"$PWD/bin:$PATH\" && {line}"), "sh"]).arg(self.0.path());
        Run::of(command.env("GPUREEL", env!("CARGO_BIN_EXE_gpureel"))).on(self.1)
    }

    #[track_caller]
    fn text(&self, line: &str) -> String {
        let run = self.sh(line);
        assert!(run.status.success(), "{run}");
        run.stdout
    }

    /// A query's rows, with `|` between columns and a space between rows.
    #[track_caller]
    fn sql(&self, file: &str, query: &str) -> String {
        let output = std::process::Command::new("sqlite3").arg(self.path(file)).arg(query).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim_end().replace('\n', " ")
    }

    #[track_caller]
    fn verdict(&self, file: &str) -> Value {
        let run = Run::of(gpureel("replay --sim --json").arg(self.path(file)));
        serde_json::from_str::<Value>(&run.stdout).unwrap_or_else(|_| panic!("{run}"))["verdict"].take()
    }

    /// The lines that rtg_tracer leaves, with these variables, in the files that match a pattern.
    fn rtg(&self, variables: &str, case: &str, files: &str) -> String {
        self.text(&format!("rm -rf rtg_trace* && {variables} HSA_TOOLS_LIB=$PWD/bin/rtg_tracer.so ./known {case} >/dev/null && cat {files}"))
    }
}

#[needs(rocm, sqlite3)]
#[test]
fn hiptracer_leaves_one_database_that_replays() {
    for bench in Gpu::of_each_stack().map(Bench::on) {
        let run = bench
            .sh("hiptracer -t capture -- ./known calls && rm -f known log && ls")
            .prints("ok\nbin\ntracer-default.db\n");
        assert!(run.stderr.contains("CAPTURE COMPLETE") && !run.stderr.contains("hipMalloc"), "{run}");
        let sql = |query| bench.sql("tracer-default.db", query);
        let calls = "2|hipMalloc|0 2|hipMalloc|2 0|hipMemset|0 5|hipLaunchKernel|0 5|hipLaunchKernel|0 3|hipMemcpy|0 4|hipFree|0";
        assert_eq!(sql("SELECT EventType, Name, Rc FROM Events"), calls);
        assert_eq!(
            sql("SELECT KernelName, NumX, NumZ, DimX, SharedMem FROM EventLaunch"),
            "add|4|1|256|0 shaped|2|4|16|128"
        );
        assert_eq!(
            sql(
                "SELECT hex(substr(ArgData, Offset + 1, Size)) FROM EventLaunch JOIN ArgInfo USING (KernelName) WHERE KernelName = 'add' AND Ind = 1"
            ),
            "01000000"
        );
        let joined = "SELECT m.Size, c.Size, Kind FROM EventMalloc m JOIN EventsMalloc s USING (Id) JOIN EventFree f ON f.Ptr = s.Dst JOIN EventMemcpy c ON c.Src = m.Ptr";
        assert_eq!(
            (sql(joined), sql("SELECT DISTINCT hex(substr(Data, 1, 4)) FROM Code")),
            ("4096|4096|2".into(), "7F454C46".into())
        );
        assert_eq!(bench.path("tracer-default.db").metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(bench.verdict("tracer-default.db"), "identical");
        let run = bench.sh("$GPUREEL memtrace --sim tracer-default.db");
        assert!(run.stderr.ends_with("name another file with -o: it is not a plain .reel file\n"), "{run}");
    }
}

#[needs(rocm, sqlite3)]
#[test]
fn hiptracers_database_holds_an_upload_once() {
    let bench = Bench::any();
    let source = "#include <hip/hip_runtime.h>
        __global__ void nothing() {}
        int main() {
          nothing<<<1, 1>>>();
          static char noise[6 << 20];
          for (char &byte : noise) byte = rand();
          void *device;
          return hipMalloc(&device, sizeof noise) || hipMemcpy(device, noise, sizeof noise, hipMemcpyHostToDevice) ||
                 hipMemcpy(noise, device, sizeof noise, hipMemcpyDeviceToHost);
        }";
    fs::hard_link(bench.1.stack.compile(source, bench.1.architecture, &[]), bench.path("noise")).unwrap();
    bench.text("hiptracer -o noise.db ./noise");
    assert_eq!(bench.sql("noise.db", "SELECT sum(length(HostData)) FROM EventMemcpy"), (6 << 20).to_string());
    let bytes = bench.path("noise.db").metadata().unwrap().len();
    assert!(bytes < 7 << 20, "{bytes}");
    assert_eq!(bench.verdict("noise.db"), "identical");

    bench.sql("noise.db", "UPDATE EventMemcpy SET HostData = NULL");
    let run = bench.sh("$GPUREEL replay --sim noise.db");
    assert!(!run.status.success() && run.stdout.is_empty(), "{run}");
}

#[needs(rocm)]
#[test]
fn a_preload_that_replaces_the_simulated_gpu_says_how_to_keep_it() {
    let bench = Bench::any();
    let run = bench.sh("LD_LIBRARY_PATH=$PWD/bin LD_PRELOAD=libhiptracer.so ./known calls");
    let advice = run.stderr.lines().find_map(|line| line.split("keep it with ").nth(1));
    bench.sh(&format!("{} ./known calls", advice.unwrap_or_else(|| panic!("{run}")))).passes();
    assert_eq!(bench.verdict("tracer-default.db"), "identical");
}

#[needs(rocm)]
#[test]
fn hiptracer_counts_accesses() {
    let gpu = Gpu::of_each_stack().next().unwrap();
    let bench = Bench::on(gpu);
    let strided = gpu.stack.example("strided", gpu.architecture);
    for line in ["hiptracer -t memtrace", "HIPTRACER_TOOL=memtrace hiptracer"] {
        let run =
            bench.sh(&format!("{line} {}", strided.display())).prints("strided: all 8192 values are right\n");
        assert!(run.stderr.contains(&format!("COUNT: {}\n", 6 * 8192 * 3)), "{run}");
    }
}

#[needs(rocm, sqlite3)]
#[test]
fn each_flag_and_variable_of_hiptracer() {
    let bench = Bench::on(Gpu::of_each_stack().last().unwrap());
    let preload = "LD_PRELOAD=\"./bin/libhiptracer.so $LD_PRELOAD\"";
    for (line, file, has_data, is_listed) in [
        ("hiptracer -o flag.db".into(), "flag.db", true, false),
        ("hiptracer -s -d -p".into(), "tracer-default.db", false, true),
        ("hiptracer -l bin/libhiptracer.so -o library.db -s -d".into(), "library.db", false, true),
        (format!("{preload} HIPTRACER_SKIPHOSTDATA=false"), "tracer-default.db", true, false),
        (
            format!("{preload} HIPTRACER_EVENTDB=bare.db HIPTRACER_DEBUG=true HIPTRACER_SKIPHOSTDATA=1"),
            "bare.db",
            false,
            true,
        ),
    ] {
        // The file is whole as soon as the program has ended.
        let run = bench.sh(&format!("rm -f *.db && {line} ./known work && mv {file} moved.db")).passes();
        assert_eq!(run.stderr.contains(": hipStreamCreateWithFlags("), is_listed, "{run}");
        let first = bench.sql("moved.db", "SELECT hex(HostData) FROM EventMemcpy WHERE Kind = 1 LIMIT 1");
        assert_eq!(first, if has_data { "01".repeat(12) } else { String::new() }, "{run}");
        assert_eq!(bench.verdict("moved.db"), if has_data { "identical" } else { "unverified" }, "{run}");
    }
    for (line, status, words) in [
        ("hiptracer -t other ./known calls", 2, "no tool named other"),
        ("hiptracer -l missing.so ./known calls", 2, "no library missing.so"),
        ("hiptracer -o no/such.db ./known calls", 2, "cannot write no/such.db"),
        ("hiptracer", 2, "name a program"),
        ("hiptracer sh -c 'exit 7'", 7, "nothing was recorded"),
    ] {
        let run = bench.sh(line);
        assert!(
            run.status.code() == Some(status) && run.stdout.is_empty() && run.stderr.contains(words),
            "{run}"
        );
    }
}

#[needs(rocm)]
#[test]
fn rtg_tracer_sees_hip_and_the_device_as_a_tool_of_hsa() {
    for bench in Gpu::of_each_stack().map(Bench::on) {
        let text = bench.rtg("", "calls", "rtg_trace.txt.*");
        for part in [
            " hipLaunchKernel [add] ret=0 @",
            " hipMalloc ret=2 @",
            " name:'shaped' start:",
            " copy agent:0 ",
            " hipFree ret=0 @",
        ] {
            assert!(text.contains(part), "no {part:?} in {text}");
        }
        assert!(!text.contains("tick:") && !text.contains("hsa_"), "{text}");
        let summary: Value =
            serde_json::from_str(&bench.text("$GPUREEL summary --json rtg_trace.txt.*")).unwrap();
        // The call that allocated its source is the one that loaded us.
        assert!(bench.rtg("HCC_PROFILE=2", "calls", "rtg_trace.txt.*").contains(" DeviceToHost;"));
        assert_eq!([&summary["kernels"], &summary["memcpys"], &summary["memsets"]], [2, 1, 1]);
    }
}

#[needs(rocm)]
#[test]
fn each_variable_of_rtg_tracer() {
    let bench = Bench::any();
    let usual = "rtg_trace.txt.*";
    for (variables, files, present, absent) in [
        ("RTG_FILENAME=named", "named.[0-9]*", "[add]", "tick:"),
        ("RTG_FILE_PREFIX=p_%p", "p_[0-9]*/p_[0-9]*.[0-9]*.txt", "[add]", "tick:"),
        ("RTG_LEGACY_PRINTF=true", "rtg_trace_[0-9]*.txt", "[add]", "tick:"),
        ("RTG_HIP_API_FILTER=Launch,Free", usual, "hipFree", "hipMemset"),
        (
            "RTG_HIP_API_FILTER_OUT=Launch RTG_HIP_API_ARGS=y",
            usual,
            "value=0, sizeBytes=4096) ret=0",
            "hipLaunchKernel",
        ),
        ("RTG_HSA_API_FILTER=core", usual, " hsa_queue_create (agent=", "hsa_amd_"),
        ("RTG_HSA_API_FILTER=ext", usual, " hsa_amd_memory_pool_allocate (", "hsa_queue_create"),
        ("RTG_HSA_API_FILTER_OUT=signal", usual, " hsa_queue_create (", "hsa_signal"),
        ("RTG_HSA_HOST_DISPATCH=1 RTG_PROFILE=0", usual, "workgroup:{16,2,1} grid:{32,6,4}", "' start:"),
        ("RTG_PROFILE_COPY=false", usual, "' start:", " copy "),
        ("HCC_PROFILE=2", usual, "DeviceToHost;", "HIP:"),
    ] {
        let text = bench.rtg(variables, "calls", files);
        assert!(text.contains(present) && !text.contains(absent), "{variables}: {text}");
    }
    assert!(bench.text("rpt rtg_trace.txt.*").contains("  shaped "));

    let preloaded = bench.rtg("LD_PRELOAD=\"$PWD/bin/rtg_tracer.so $LD_PRELOAD\"", "calls", usual);
    assert!(preloaded.contains(" hipMalloc ret=0 @"), "{preloaded}");

    let run = Run::of(
        gpureel("compat --sim rtg_tracer").arg(bench.path("known")).arg("calls").env("RTG_VERBOSE", "2"),
    )
    .passes();
    assert!(run.stderr.contains("RTG_PROFILE=true") && run.stderr.contains("kept hipMemset"), "{run}");
    fs::hard_link(bench.1.stack.example("vector_add", bench.1.architecture), bench.path("mangled")).unwrap();
    for (value, is_mangled) in [("1", false), ("0", true)] {
        let line = format!(
            "RTG_DEMANGLE={value} RTG_FILENAME=d{value} HSA_TOOLS_LIB=$PWD/bin/rtg_tracer.so ./mangled && cat d{value}.*"
        );
        assert_eq!(bench.text(&line).contains("name:'_Z"), is_mangled);
    }
}

#[needs(rocm)]
#[test]
fn a_killed_program_leaves_its_lines_just_afterwards() {
    let bench = Bench::any();
    fs::hard_link(bench.1.portable(), bench.path("killed")).unwrap();
    // The pipe stays open until the converter has ended.
    let text = bench
        .text("HSA_TOOLS_LIB=$PWD/bin/rtg_tracer.so ./killed count 50000 2>&1 | cat; cat rtg_trace.txt.*");
    assert!(text.contains("incomplete") && text.contains(" hipLaunchKernel ["), "{text}");
}

#[needs(rocm)]
#[test]
fn rtg_tracer_sees_ranges_from_a_program_whose_tables_are_read_only() {
    let bench = Bench::any();
    fs::write(
        bench.path("roctx.c"),
        "int roctxRangePushA(const char *name) { return 0; } int roctxRangePop() { return 0; }",
    )
    .unwrap();
    let source = r#"int hipGetDeviceCount(int *), hipDeviceSynchronize(), roctxRangePushA(const char *), roctxRangePop();
        int main() { int n; hipGetDeviceCount(&n); roctxRangePushA("a step"); hipDeviceSynchronize(); roctxRangePop(); }"#;
    fs::write(bench.path("main.c"), source).unwrap();
    let hip = bench.1.stack.libraries.display();
    bench.text("cc -shared -fPIC roctx.c -o libroctx64.so");
    bench.text(&format!("rm known && cc main.c -o known -fno-plt -Wl,-z,now,-z,relro,-rpath,$PWD:{hip} -L. -L{hip} -lroctx64 -lamdhip64"));
    let text = bench.rtg("", "", "rtg_trace.txt.*");
    assert!(text.contains(" a step @") && text.contains(" hipDeviceSynchronize ret=0"), "{text}");
}

#[needs(rocm)]
#[test]
fn a_recording_has_the_rank_that_a_launcher_gave() {
    let bench = Bench::any();
    let job = "RANK=3 WORLD_SIZE=8 ./known calls; ./known calls";
    bench.text(&format!("SLURM_PROCID=1 SLURM_NTASKS=2 $GPUREEL trace -o job.reel sh -c '{job}' && $GPUREEL export job.reel -f parquet"));
    assert_eq!(bench.text("cd job.parquet/kernels/* && ls"), "rank=1\nrank=3\n");
}

#[needs(rocm, babeltrace2)]
#[test]
fn rocprof_writes_the_plugins_streams_and_events() {
    let bench = Bench::any();
    let hip = [
        "hip_function_name: { correlation_id = 0, name = \"hipMalloc\" }",
        ", 128, 0x0, shaped, ",
        "name = \"CopyDeviceToHost\"",
    ];
    let hsa = ["name = \"hsa_queue_create\"", "grd = 768, wgr = 32, lds = 128,", "hsa_activity: { pid = "];
    for (flags, streams, parts) in [
        ("--hip-trace", "hip_activity hip_api", &hip[..]),
        ("--hsa-trace", "hsa_activity hsa_api kernel_events", &hsa),
        ("--kfd-trace", "kfd_api", &["name = \"AMDKFD_IOC_CREATE_QUEUE\""]),
        (
            "--sys-trace",
            "hip_activity hip_api hsa_activity hsa_api kernel_events",
            &["kernel_name = \"add\""],
        ),
    ] {
        bench.sh(&format!("rocprof --ctf-format {flags} -d out ./known calls")).passes();
        let listed = bench.text("ls out/CTF_trace | sed 's/^[0-9]*_\\(.*[a-z]\\)[0-9_]*$/\\1/' | sort -u | grep -v 'metadata\\|strings_association_stream' | xargs");
        assert_eq!(listed.trim(), streams);
        let text = bench.text("babeltrace2 out/CTF_trace");
        assert!(parts.iter().all(|part| text.contains(part)), "{flags}: {text}");
        assert_eq!(text.matches("_begin: ").count(), text.matches("_end: ").count());
    }
    assert_eq!(bench.sh("rocprof --ctf-format ./known calls").status.code(), Some(2));
}

#[needs(rocm)]
#[test]
fn tracesmith_records_a_program_or_the_example() {
    let bench = Bench::any();
    let cli =
        |flags: &str| Run::of(gpureel(&format!("compat tracesmith-cli {flags}")).arg(bench.path("out.sbt")));
    let kernels = || {
        Vec::from_iter(
            serde_json::from_str::<Vec<Value>>(&cli("view -f json -t KernelLaunch").stdout).unwrap(),
        )
    };
    let mut record = gpureel("compat tracesmith-cli record -s -b 4096 -o");
    Run::of(record.args([bench.path("out.sbt"), bench.path("known")]).arg("calls")).passes();
    assert_eq!(
        Value::from_iter(kernels().iter().map(|kernel| kernel["name"].clone())),
        json!(["add", "shaped"])
    );
    let mut brief = gpureel("compat tracesmith-cli record -s -d 0.000001 -o");
    Run::of(brief.args([bench.path("out.sbt"), bench.path("known")]).arg("calls")).passes();
    assert!(kernels().is_empty());
    fs::hard_link(bench.1.portable(), bench.path("killed")).unwrap();
    // Each of 1,024 threads has a buffer, and 40 events round up to 8 KiB.
    let sizes = "./killed count 60000000 & until grep -m1 'memfd:gpureel ' /proc/$!/maps; do sleep 0.05; done; kill -9 $!";
    let mapped = |events| {
        let run = Run::of(
            gpureel(&format!("compat tracesmith-cli record -s -b {events} sh -c"))
                .arg(format!("cd {} && {sizes}", bench.0.path().display())),
        );
        let range = run
            .stdout
            .lines()
            .find(|line| line.contains("memfd"))
            .and_then(|line| line.split(' ').next()?.split_once('-'));
        let [from, to] = <[&str; 2]>::from(range.unwrap_or_else(|| panic!("{run}")))
            .map(|digits| u64::from_str_radix(digits, 16).unwrap());
        to - from
    };
    assert_eq!(mapped(40) - mapped(20), 1024 * 4096);

    // A round has five events, of which two are kernels.
    cli("record -d 1.5 -r 50 -o").prints("");
    let kernels = kernels();
    let times = Vec::from_iter(kernels.iter().map(|kernel| kernel["timestamp"].as_u64().unwrap()));
    assert!((2..=32).contains(&kernels.len()) && kernels[0]["name"] == "scale(float*, float)", "{kernels:?}");
    assert!(times.len() < 30 || times[29] - times[0] > 1_000_000_000);
}

#[needs(rocm, babeltrace2)]
#[test]
fn ctf_can_be_read_while_the_program_runs() {
    let bench = Bench::any();
    let mut command = gpureel("trace --sim --format ctf -o out -- sh -c");
    command.arg("./known calls && read line && ./known calls; exit 5").current_dir(bench.0.path());
    let mut recording =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let count = |event| bench.sh("babeltrace2 out").stdout.matches(event).count();
    let began = Instant::now();
    while count("kernel_end") < 2 {
        assert!(began.elapsed() < Duration::from_secs(60) && recording.try_wait().unwrap().is_none());
        thread::sleep(Duration::from_millis(200));
    }
    std::io::Write::write_all(&mut recording.stdin.take().unwrap(), b"go on\n").unwrap();
    assert_eq!(recording.wait().unwrap().code(), Some(5));
    assert_eq!(["kernel_begin", "kernel_end", "memcpy_begin", "name = \"hipFree\""].map(count), [4, 4, 2, 2]);
    assert!(
        bench.text("cat out/metadata").contains("complete = \"true\"")
            && !bench.path("out/.recording.reel").exists()
    );
    assert_eq!(bench.sh("$GPUREEL trace --format ctf -o out true").status.code(), Some(2));
}
