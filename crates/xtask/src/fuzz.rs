//! Runs the targets of `tests/fuzz` under libFuzzer, one at a time. Stable Rust has all that this takes.

use std::fs;

use anyhow::{Result, ensure};

use crate::shell::{self, cargo, run};

const TRIPLE: &str = "x86_64-unknown-linux-gnu";
const COVERAGE: &str = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares";
/// libFuzzer looks at memory once a second, so the kernel is given the same limit.
const CAPPED: &str = r#"ulimit -d 1048576 && exec nice -n 19 "$0" -rss_limit_mb=1024 -timeout=10 "$@""#;

pub fn fuzz(names: &[String], seconds: u32) -> Result<()> {
    // Naming the target keeps the flags from build scripts.
    let build = format!(
        "build --locked --package gpureel-fuzz --features libfuzzer --profile fuzz --target {TRIPLE}"
    );
    run(cargo(&build).env("RUSTFLAGS", COVERAGE))?;
    let program = shell::target().join(TRIPLE).join("fuzz/gpureel-fuzz");
    let all = String::from_utf8(shell::command(&program).env_remove("GPUREEL_FUZZ_TARGET").output()?.stdout)?;
    let all = Vec::from_iter(all.lines());
    ensure!(!all.is_empty(), "{} lists no targets", program.display());
    for name in names {
        ensure!(all.contains(&name.as_str()), "there is no target {name}; choose from {}", all.join(", "));
    }

    let mut failed = Vec::new();
    for name in all.into_iter().filter(|name| names.is_empty() || names.iter().any(|it| it == name)) {
        let folder = shell::target().join("fuzzing").join(name);
        let (corpus, log) = (folder.join("corpus"), folder.join("log"));
        fs::create_dir_all(&corpus)?;
        eprintln!("xtask: fuzzing {name} for {seconds} s; its log is {}", log.display());
        let mut fuzzer = shell::command("sh");
        fuzzer.args(["-c", CAPPED]).arg(&program).arg(format!("-max_total_time={seconds}")).arg(&corpus);
        fuzzer.env("GPUREEL_FUZZ_TARGET", name).env("GPUREEL_FUZZ_CORPUS", &corpus).current_dir(&folder);
        let passed = fuzzer.stderr(fs::File::create(&log)?).status()?.success();
        let log = String::from_utf8_lossy(&fs::read(log)?).into_owned();
        let telling = ["DONE", "panicked at", "SUMMARY", "Test unit written"];
        log.lines()
            .filter(|line| telling.iter().any(|it| line.contains(it)))
            .for_each(|it| println!("{name}: {it}"));
        failed.extend((!passed).then_some(name));
    }
    ensure!(
        failed.is_empty(),
        "{} failed; mend the fault, and copy the input from target/fuzzing/TARGET to tests/fuzz/findings/TARGET",
        failed.join(", ")
    );
    Ok(())
}
