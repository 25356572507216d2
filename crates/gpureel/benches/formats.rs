//! How fast a large PyTorch trace is imported, and how much memory that and each export take.
//!
//! `cargo bench -p gpureel --bench formats [-- MEGABYTES]`. It fails if an import is slower than 150 MB a
//! second of CPU time, or if anything takes 500 MB.

use std::fs::File;
use std::io::{BufWriter, Result, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

const LEAST_MEGABYTES_A_SECOND: f64 = 150.0;
const MOST_MEGABYTES: f64 = 500.0;

/// Lays events out as the profiler does: all of the host's, and then all of the GPU's. Gives the launches.
fn write_trace(path: &Path, bytes: u64) -> Result<u64> {
    const LAUNCH_BYTES: u64 = 1430;
    let (mut out, launches) = (BufWriter::new(File::create(path)?), bytes / LAUNCH_BYTES);
    let time = |launch: u64, offset: u64| {
        format!("{}.{:03}", 1_712_195_495_520_871 + launch * 20 + offset, launch * 7 % 1000)
    };
    write!(out, "{{\n  \"schemaVersion\": 1,\n  \"traceEvents\": [")?;
    for id in 1..=launches {
        write!(
            out,
            r#"
  {{
    "ph": "X", "cat": "cpu_op", "name": "aten::op{}", "pid": 1102, "tid": 1102,
    "ts": {}, "dur": 15.526,
    "args": {{
      "External id": {id}, "Record function id": 0, "Input type": ["float", "float"], "Input Dims": [[64, {}], [512]], "Ev Idx": {id}
    }}
  }},
  {{
    "ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 1102, "tid": 1102,
    "ts": {}, "dur": 5.125,
    "args": {{
      "External id": {id}, "cbid": 211, "correlation": {id}
    }}
  }},
  {{
    "ph": "s", "id": {id}, "pid": 1102, "tid": 1102, "ts": {3},
    "cat": "ac2g", "name": "ac2g"
  }},"#,
            id % 90,
            time(id, 0),
            id % 300,
            time(id, 3),
        )?;
    }
    for id in 1..=launches {
        write!(
            out,
            r#"
  {{
    "ph": "X", "cat": "kernel", "name": "void at::native::vectorized_elementwise_kernel<4, at::native::Functor{}<float>, at::detail::Array<char*, 3> >(int, at::native::Functor<float>, at::detail::Array<char*, 3>)", "pid": 0, "tid": 7,
    "ts": {}, "dur": {}.344,
    "args": {{
      "External id": {id}, "queued": 0, "device": 0, "context": 1, "stream": 7, "correlation": {id},
      "registers per thread": 22, "shared memory": 0, "blocks per SM": 22.222221, "warps per SM": 177.77777,
      "grid": [{}, 1, 1], "block": [128, 1, 1], "est. achieved occupancy %": 100
    }}
  }},
  {{
    "ph": "f", "id": {id}, "pid": 0, "tid": 7, "ts": {1},
    "cat": "ac2g", "name": "ac2g", "bp": "e"
  }},"#,
            id % 200,
            time(id, 9),
            id % 17,
            id % 4000,
        )?;
    }
    writeln!(out, "\n  {{}}\n  ]\n}}")?;
    out.flush().map(|()| launches)
}

/// Runs gpureel, and gives its seconds, its seconds of CPU, and its most megabytes.
fn measure(folder: &Path, words: &str) -> Result<[f64; 3]> {
    let (began, output) = (Instant::now(), File::create(folder.join("stdout"))?);
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpureel"));
    let pid =
        command.args(words.split(' ')).current_dir(folder).stdout(output).stderr(Stdio::null()).spawn()?.id();
    let (mut status, mut usage) = (0, std::mem::MaybeUninit::<libc::rusage>::zeroed());
    // SAFETY: the outputs are locals, for which zeros are valid.
    let usage = unsafe {
        libc::wait4(pid as i32, &mut status, 0, usage.as_mut_ptr());
        usage.assume_init()
    };
    assert_eq!(status, 0, "{words}");
    let cpu =
        [usage.ru_utime, usage.ru_stime].iter().map(|it| it.tv_sec as f64 + it.tv_usec as f64 / 1e6).sum();
    let measured = [began.elapsed().as_secs_f64(), cpu, usage.ru_maxrss as f64 * 1024.0 / 1e6];
    println!("{words:<44} {:5.1} s {:5.1} s of CPU {:4.0} MB", measured[0], measured[1], measured[2]);
    assert!(measured[2] < MOST_MEGABYTES);
    Ok(measured)
}

fn main() -> Result<()> {
    let megabytes = std::env::args().find_map(|word| word.parse::<u64>().ok()).unwrap_or(2100);
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let (folder, trace) = (folder.path(), folder.path().join("trace.json"));
    let launches = write_trace(&trace, megabytes * 1_000_000)?;
    let megabytes = trace.metadata()?.len() as f64 / 1e6;
    println!("{megabytes:.0} MB of JSON, with {launches} launches");

    measure(folder, "summary --json trace.json")?;
    let summary: serde_json::Value = serde_json::from_reader(File::open(folder.join("stdout"))?)?;
    assert_eq!(summary["kernels"], launches);
    let [seconds, cpu, _] = measure(folder, "export trace.json -o trace.reel")?;
    println!("import: {:.0} MB/s, and {:.0} MB a second of CPU", megabytes / seconds, megabytes / cpu);
    assert!(megabytes / cpu >= LEAST_MEGABYTES_A_SECOND);

    for format in ["perfetto", "chrome", "ctf", "sqlite", "parquet", "folded", "sbt", "rtg", "hcc"] {
        measure(folder, &format!("export trace.reel -f {format} -o out"))?;
        let out = folder.join("out");
        std::fs::remove_file(&out).or_else(|_| std::fs::remove_dir_all(&out))?;
    }
    Ok(())
}
