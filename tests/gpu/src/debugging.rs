//! `find`, `extract`, `--swap`, `memtrace` and `counters`, and NVIDIA's own tools on a replay.

use std::ffi::OsString;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::Tests;
use crate::jobs::needing;
use crate::rig::{FILE, Ran, Rig, Skip, has, number};

/// How many times as long as a replay `find nan` may take.
const MOST_SLOWDOWN: f64 = 20.0;
const INSTRUCTIONS: &str = "smsp__inst_executed.sum";
const LAST_PRODUCT: &str = "SELECT max(launch) FROM kernels WHERE name LIKE 'nvjet%' OR name LIKE '%gemm%'";

pub fn add(tests: &mut Tests) {
    tests.add_alone("debug job nan", |rig| planted_nan(&needing(rig, "torch")?));
    tests.add("debug job clean", |rig| {
        let rig = needing(rig, "torch")?;
        rig.record("capture", "job transformer --steps 60")?.exited(0)?;
        ["nan", "nondeterminism"].into_iter().try_for_each(|what| finds(&rig, what, None).map(drop))?;
        Ok("no alarm".into())
    });
    for form in ["eager", "graph"] {
        tests.add(format!("debug job tf32 {form}"), move |rig| tf32_layer(&needing(rig, "torch")?, form));
    }
    tests.add("debug job cublas", |rig| cublas(&needing(rig, "torch")?));
    for (case, what) in [("nan", "nan"), ("race", "nondeterminism"), ("fault", "fault")] {
        tests.add(format!("debug find {what}"), move |rig| {
            rig.record("capture", "cases chase")?.exited(0)?;
            finds(rig, what, None)?;
            rig.record("capture", &format!("cases {case}"))?;
            Ok(finds(rig, what, Some(121))?["what"].to_string())
        });
    }
    tests.add("debug find in a graph", |rig| {
        rig.record("capture", "suspects")?.exited(0)?;
        has(&finds(rig, "nan", Some(7))?, json!({"element": "bf16", "ranges": ["launched", "recorded"]}))?;
        Ok("launch 7".into())
    });
    tests.add("debug origin overflow", |rig| {
        rig.record("capture", "nan_origins overflow")?.exited(0)?;
        let origin = finds(rig, "nan", Some(4))?["chain"][3].take();
        has(&origin, json!({"launch": 2, "what": "turns a finite f16 into inf"}))?;
        has(&rig.read("why --launch 4")?["chain"][1], json!({"launch": 2}))?;
        Ok("launch 4, from the infinity of launch 2".into())
    });
    tests.add("debug origin upload", |rig| {
        rig.record("capture", "nan_origins upload")?.exited(0)?;
        let found = rig.gpureel(&format!("find nan --json {FILE}"), &[])?.exited(1)?.json()?;
        has(&found, json!({"launch": null}))?;
        has(&found["chain"][1], json!({"kind": "upload"}))?;
        Ok("the upload".into())
    });
    tests.add("debug origin index", |rig| {
        rig.record("capture", "nan_origins index")?;
        has(&finds(rig, "fault", Some(4))?["chain"][0], json!({"launch": 2}))?;
        Ok("launch 4, by the index of launch 2".into())
    });
    tests.add("debug origin harmless", |rig| {
        for way in ["discarded", "integers", "prefill"] {
            rig.record("capture", &format!("nan_origins {way}"))?.exited(0)?;
            finds(rig, "nan", None)?;
        }
        Ok("no alarm".into())
    });
    tests.add("debug difference", |rig| {
        for (way, launch, cause) in
            [("kernel", 4, "kernel"), ("input", 4, "input"), ("argument", 4, "argument")]
        {
            let found =
                difference(rig, "two_versions", &format!("two_versions {way} shifted"), Some(launch))?;
            has(&found["difference"], json!({"cause": cause}))?;
        }
        difference(rig, "two_versions", "two_versions split shifted", None)?;
        Ok("launch 4, for each cause".into())
    });
    tests.add("debug race", |rig| {
        rig.record("capture", "missing_wait")?.exited(0)?;
        has(&finds(rig, "race", Some(2))?["chain"][1], json!({"launch": 1}))?;
        for harmless in ["missing_wait waits", "two_streams halves"] {
            rig.record("capture", harmless)?.exited(0)?;
            finds(rig, "race", None)?;
        }
        Ok("launches 2 and 1".into())
    });
    tests.add("debug unfinished", |rig| {
        let line = ["timeout", "--signal=KILL", "6"]
            .map(OsString::from)
            .into_iter()
            .chain(rig.program("cases stall"));
        rig.gpureel(&format!("trace -o {FILE} --"), &Vec::from_iter(line))?;
        let unfinished = rig.read("info")?["unfinished"][0].take();
        has(&unfinished, json!({"last_launch": 200}))?;
        // CUPTI keeps back the whole buffer that has the stuck kernel.
        let first = number(&unfinished["first_launch"])?;
        ensure!(first <= 121, "launch 121 is stuck, and the first that is named is {first}");
        Ok(format!("launches {first} to 200"))
    });
    for program in ["textures", "surfaces"] {
        tests.add(format!("debug {program}"), move |rig| {
            rig.record("capture", program)?.exited(0)?;
            finds(rig, "nondeterminism", None)?;
            rig.gpureel(&format!("extract --launch 2 -o one.reel {FILE}"), &[])?.exited(0)?;
            Ok(format!("{} checks", rig.replay("one.reel", "identical")?["checks"]))
        });
    }
    tests.add("debug swap", swap);
    tests.add("debug reproducer of a fault", |rig| {
        rig.record("capture", "nan_origins index")?;
        rig.gpureel(&format!("extract --kernel gather -o one.reel --source source {FILE}"), &[])?
            .exited(0)?;
        rig.replay("one.reel", "faulted")?;
        let said = reproduce(rig)?.exited(1)?.stdout;
        ensure!(said.contains("\nfaulted: "), "{said}");
        Ok(said.replace('\n', "; "))
    });
    tests.add("debug job reproducer of cublas", |rig| {
        let rig = needing(rig, "torch")?;
        rig.record("capture", "job transformer --steps 2")?.exited(0)?;
        let launch = number(&rows(&rig, LAST_PRODUCT)?[0][0])?;
        rig.gpureel(&format!("extract --launch {launch} --source source {FILE}"), &[])?.exited(0)?;
        let said = reproduce(&rig)?.exited(0)?.stdout;
        ensure!(!said.starts_with("identical: 0 "), "{said}");
        Ok(said.trim().into())
    });
    tests.add("debug memtrace cublas", |rig| {
        let rig = with_sanitizer(&needing(rig, "torch")?);
        rig.record("capture", "job loader --steps 1")?.exited(0)?;
        let launch = number(
            &rows(
                &rig,
                "SELECT launch FROM kernels WHERE name LIKE '%gemm%' ORDER BY duration_ns DESC LIMIT 1",
            )?[0][0],
        )?;
        let report = rig.read(&format!("memtrace --launch {launch} --max-size 1M"))?;
        has(&report, json!({"verdict": "identical", "outside_count": 0}))?;
        // It multiplies 1024 by 4096 floats with 4096 by 256, so it reads each of both and writes each of the product.
        let bytes = number(&report["by_launch"][0]["bytes"])?;
        ensure!(bytes >= 4 * (1024 * 4096 + 4096 * 256 + 1024 * 256), "{}", report["by_launch"]);
        Ok(format!("{bytes} bytes"))
    });
    tests.add("debug memtrace", |rig| {
        rig.record("capture", "strided")?.exited(0)?;
        has(&rig.read("memtrace")?, json!({"verdict": "identical", "outside_count": 0}))?;
        strided_addresses(rig)
    });
    tests.add("debug memtrace live", |rig| {
        rig.record("trace --memtrace", "strided")?.exited(0)?;
        strided_addresses(rig)
    });
    tests.add_alone("debug counters", counters);
    tests.add_alone("debug tools on a replay", |rig| {
        rig.record("capture", "strided")?.exited(0)?;
        let replay = [rig.home.join("gpureel").into(), "replay".into(), FILE.into()];
        let checked =
            nvidia_tool(rig, "compute-sanitizer --target-processes all --error-exitcode 9", &replay)?;
        ensure!(
            checked.stdout.contains("identical") && checked.stdout.contains("0 errors"),
            "{}",
            checked.stdout
        );
        Ok(format!("no error; {} instructions", instructions_by_ncu(rig, &replay)?))
    });
}

pub fn finds(rig: &Rig, what: &str, launch: Option<u64>) -> Result<Value> {
    let found =
        rig.gpureel(&format!("find {what} --json {FILE}"), &[])?.exited(launch.is_some().into())?.json()?;
    has(&found, json!({"launch": launch}))?;
    Ok(found)
}

/// Captures two programs, and compares them.
fn difference(rig: &Rig, old: &str, new: &str, launch: Option<u64>) -> Result<Value> {
    let found = compare(rig, old, new)?.exited(launch.is_some().into())?.json()?;
    has(&found, json!({"launch": launch}))?;
    Ok(found)
}

fn compare(rig: &Rig, old: &str, new: &str) -> Result<Ran> {
    rig.record("capture", old)?.exited(0)?;
    std::fs::rename(rig.folder.join(FILE), rig.folder.join("old.reel"))?;
    rig.record("capture", new)?.exited(0)?;
    rig.gpureel(&format!("find difference --json old.reel {FILE}"), &[])
}

fn tf32_layer(rig: &Rig, form: &str) -> Result<String> {
    let found = compare(rig, &format!("faults tf32 {form} none"), &format!("faults tf32 {form} 2"))?
        .exited(1)?
        .json()?;
    has(&found["difference"], json!({"cause": "kernel"}))?;
    ensure!(found["ranges"].to_string().contains("layer 2"), "it is in {}", found["ranges"]);
    let error = found["difference"]["relative_error"].as_f64().context("it has no error")?;
    ensure!((1e-5..1e-2).contains(&error), "TF32 cannot be wrong by {error}");
    Ok(format!("launch {}, by {error:.1e}", found["launch"]))
}

fn rows(rig: &Rig, sql: &str) -> Result<Value> {
    Ok(rig.gpureel(&format!("query --json {FILE}"), &[sql.into()])?.exited(0)?.json()?["rows"].take())
}

fn planted_nan(rig: &Rig) -> Result<String> {
    rig.record("capture", "job transformer --steps 60 --ranges --nan 50")?.exited(0)?;
    let launch = number(&rows(rig, "SELECT launch FROM kernels WHERE name LIKE '%acos%'")?[0][0])?;
    let began = Instant::now();
    rig.replay(FILE, "identical")?;
    let plain = began.elapsed().as_secs_f64();
    let found = finds(rig, "nan", Some(launch))?;
    has(&found, json!({"element": "f32", "ranges": ["step 50", "Optimizer.step#AdamW.step"]}))?;
    let is_placed = found["operator"].to_string().contains("acos") && found["tensor"]["element"].is_array();
    ensure!(is_placed, "it is in {}, at {}", found["operator"], found["tensor"]);
    let slowdown = began.elapsed().as_secs_f64() / plain - 1.0;
    ensure!(slowdown <= MOST_SLOWDOWN, "it took {slowdown:.1} times as long as a replay");
    Ok(format!("launch {launch}, in {slowdown:.1} times a replay's {plain:.2} s"))
}

/// With the library from the extras, if it is there. Other tests use the machine's own.
pub fn with_sanitizer(rig: &Rig) -> Rig {
    let extra = rig.home.join("lib/libsanitizer-public.so");
    if extra.exists() { rig.with("GPUREEL_SANITIZER", extra) } else { rig.clone() }
}

fn cublas(rig: &Rig) -> Result<String> {
    rig.record("capture", "job transformer --steps 20")?.exited(0)?;
    let (launch, whole) = (number(&rows(rig, LAST_PRODUCT)?[0][0])?, rig.size()?);
    rig.gpureel(&format!("extract --launch {launch} -o one.reel {FILE}"), &[])?.exited(0)?;
    let bytes = rig.folder.join("one.reel").metadata()?.len();
    ensure!(bytes * 5 < whole, "the extract has {bytes} bytes, and the capture {whole}");
    rig.replay("one.reel", "identical")?;
    rig.replay("--repeat 3 --cold one.reel", "identical")?;
    let report = with_sanitizer(rig).gpureel("memtrace --json one.reel", &[])?.exited(0)?.json()?;
    has(&report, json!({"verdict": "identical"}))?;
    let (seen, unseen) = (number(&report["by_launch"][0]["bytes"])?, number(&report["unseen"])?);
    ensure!(seen + unseen > 0, "{report}");
    Ok(format!("{bytes} of {whole} bytes; memtrace saw {seen} bytes, and passed over {unseen} instructions"))
}

/// Builds the reproducer in `source`, and runs it.
fn reproduce(rig: &Rig) -> Result<Ran> {
    nvidia_tool(rig, "nvcc source/main.cu -o reproduce", &[])?;
    rig.run(&["./reproduce".into()])
}

fn swap(rig: &Rig) -> Result<String> {
    rig.record("capture", "cases nan")?.exited(0)?;
    rig.gpureel(&format!("extract --launch 24 -o one.reel {FILE}"), &[])?.exited(0)?;
    let with = |name: &str, verdict| {
        std::fs::copy(rig.home.join(name), rig.folder.join(name))?;
        rig.replay(&format!("--swap shift={name} one.reel"), verdict)
    };
    std::fs::copy(rig.home.join("equal.ptx"), rig.folder.join("equal.ptx"))?;
    if rig.read("info")?["devices"][0]["architecture"] == "sm_90" {
        with("equal.cubin", "identical")?;
    }
    rig.replay(
        "--swap shift=equal.ptx --swap-name shift_pairs --swap-grid 32 --swap-block 64 --repeat 1 one.reel",
        "identical",
    )?;
    // 1024 becomes 1024.25, which changes the second byte of element 1000.
    has(&with("faulty.ptx", "differs")?["first_difference"], json!({"offset": 4001}))?;
    Ok(format!("{} ns", with("equal.ptx", "identical")?["times_ns"]))
}

fn strided_addresses(rig: &Rig) -> Result<String> {
    let found = rows(
        rig,
        "SELECT kind, allocation_bytes, count(*), count(DISTINCT launch * 8192 + i),
            sum(address - allocation = 4 * i * iif(allocation_bytes > 32768, 1 << (launch - 1), 1))
        FROM (SELECT *, block_x * 256 + thread_x AS i FROM accesses WHERE bytes = 4 AND file LIKE '%strided.cu') GROUP BY 1, 2",
    )?;
    let row = |kind, bytes| json!([kind, bytes, 49152, 49152, 49152]);
    ensure!(found == json!([row("load", 32768), row("load", 1 << 20), row("store", 32768)]), "{found}");
    Ok("147,456 accesses, each where its source puts it".into())
}

fn counters(rig: &Rig) -> Result<String> {
    rig.record("capture", "strided")?.exited(0)?;
    let theirs = instructions_by_ncu(rig, &rig.program("strided"))?;
    // The suite's own CUPTI lacks the libraries that count.
    rig.without_libraries().read("counters --launch 1")?;
    let ours =
        rows(rig, &format!("SELECT value FROM counters WHERE launch = 1 AND name = '{INSTRUCTIONS}'"))?;
    ensure!(ours == json!([[theirs as f64]]), "{ours} instructions, and {theirs} in Nsight Compute");
    let traced = rig.without_libraries().read("memtrace")?;
    has(&traced["by_launch"][0]["instructions"], json!({"total": theirs}))?;
    Ok(format!("{theirs} instructions, as in Nsight Compute"))
}

fn nvidia_tool(rig: &Rig, words: &str, program: &[OsString]) -> Result<Ran> {
    let ran = rig.run(&Vec::from_iter(words.split(' ').map(OsString::from).chain(program.to_vec())))?;
    ensure!(ran.status != Some(127), Skip(format!("needs {}", words.split(' ').next().unwrap_or(words))));
    ran.exited(0)
}

/// Of the first launch of `gather`.
fn instructions_by_ncu(rig: &Rig, program: &[OsString]) -> Result<u64> {
    let flags = "--clock-control none --target-processes all --csv -k gather -c 1 --metrics";
    let said = nvidia_tool(rig, &format!("ncu {flags} {INSTRUCTIONS}"), program)?.stdout;
    let row =
        said.lines().find(|it| it.contains(INSTRUCTIONS)).with_context(|| format!("no count in {said}"))?;
    Ok(row.rsplit('"').nth(1).unwrap_or_default().replace(',', "").parse()?)
}
