//! One process of a workload under one tracer, with a check that the tracer saw its kernels.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;

use super::turns::{Entrant, TURNS};
use crate::jobs::needing;
use crate::rig::{FILE, Ran, Rig, Skip, has, number};

#[derive(Clone, Copy, PartialEq)]
pub enum Tracer {
    Untraced,
    Floor,
    /// CUPTI's callbacks around launches, which do nothing.
    Callbacks,
    FloorAndCallbacks,
    Trace,
    NoOperators,
    Shapes,
    HostOnly,
    Stacks,
    Capture,
    /// Another build of gpureel, to compare this one with.
    BaselineTrace,
    BaselineCapture,
    Nsys,
    Torch,
    TorchOperators,
    TorchShapes,
    Proton,
}

pub struct Workload {
    pub name: &'static str,
    /// For [`Rig::program`].
    pub program: &'static str,
    /// The Python modules that it needs, if any.
    pub modules: Option<&'static str>,
    /// The launches or steps of one turn, and what one of them is called.
    pub turn: (u64, &'static str),
    /// The least number of kernels in each of those.
    pub kernels: u64,
    /// Whether the time that it takes to end is measured.
    pub times_ending: bool,
    pub tracers: &'static [Tracer],
}

pub struct Sample {
    /// Of a launch or a step, in microseconds.
    pub time: f64,
    pub bytes_a_kernel: f64,
    /// The seconds from the end of the timed part until the trace was written and every process had gone.
    pub ending: f64,
}

impl Tracer {
    pub fn name(self) -> &'static str {
        match self {
            Tracer::Untraced => "untraced",
            Tracer::Floor => "the floor",
            Tracer::Callbacks => "empty callbacks",
            Tracer::FloorAndCallbacks => "floor + callbacks",
            Tracer::Trace => "trace",
            Tracer::NoOperators => "trace --without operators",
            Tracer::Shapes => "trace --with shapes",
            Tracer::HostOnly => "trace --host-only",
            Tracer::Stacks => "trace --stacks",
            Tracer::Capture => "capture",
            Tracer::BaselineTrace => "the baseline's trace",
            Tracer::BaselineCapture => "the baseline's capture",
            Tracer::Nsys => "Nsight Systems",
            Tracer::Torch => "torch.profiler",
            Tracer::TorchOperators => "torch.profiler, operators",
            Tracer::TorchShapes => "torch.profiler, shapes",
            Tracer::Proton => "Proton",
        }
    }

    /// Fails with [`Skip`] if this machine lacks it.
    pub fn is_here(self, rig: &Rig) -> Result<()> {
        match self {
            Tracer::BaselineTrace | Tracer::BaselineCapture => baseline().map(drop),
            Tracer::Nsys => nsys().map(drop),
            Tracer::Proton => needing(rig, "triton").map(drop),
            _ => Ok(()),
        }
    }

    pub fn sample(
        self,
        Entrant { rig, ran, seconds, gone }: &Entrant,
        workload: &Workload,
    ) -> Result<Sample> {
        let ending = gone.duration_since(UNIX_EPOCH)?.as_secs_f64() - ran.word("ended_s")?.parse::<f64>()?;
        let (timed, last) = (TURNS * workload.turn.0, ran.word("launches").or_else(|_| ran.word("steps"))?);
        let expected = (timed + last.parse::<u64>()?) * workload.kernels;
        let (kernels, bytes) = self.recorded(rig, ran, expected)?;
        ensure!(kernels >= expected, "it has {kernels} of {expected} kernels");
        Ok(Sample {
            time: seconds * 1e6 / timed as f64,
            bytes_a_kernel: bytes as f64 / kernels as f64,
            ending,
        })
    }

    pub fn run(self, rig: &Rig, program: &str) -> Result<Ran> {
        let peer = |name| rig.run(&rig.program(&format!("{program} --peer {name} --peer-out peer")));
        let floor = |takes| {
            let rig = rig.with("CUDA_INJECTION64_PATH", rig.home.join("lib/libfloor.so"));
            rig.with("FLOOR_TAKES", takes).run(&rig.program(program))
        };
        let by_baseline = |verb: &str| {
            let tool =
                [baseline()?].into_iter().chain([verb, "--force", "-o", FILE, "--"].map(OsString::from));
            rig.run(&Vec::from_iter(tool.chain(rig.program(program))))
        };
        match self {
            Tracer::Untraced => rig.run(&rig.program(program)),
            Tracer::Floor => floor("records"),
            Tracer::Callbacks => floor("calls"),
            Tracer::FloorAndCallbacks => floor("records,calls"),
            Tracer::Trace
            | Tracer::NoOperators
            | Tracer::Shapes
            | Tracer::HostOnly
            | Tracer::Stacks
            | Tracer::Capture => rig.record(self.name(), program),
            Tracer::BaselineTrace => by_baseline("trace"),
            Tracer::BaselineCapture => by_baseline("capture"),
            Tracer::Nsys => {
                // With its sampling of the CPU turned off, so that it does no more than `trace` does.
                let flags =
                    "profile --trace=cuda --sample=none --cpuctxsw=none --force-overwrite=true --output=nsys";
                let tool = [nsys()?.into()].into_iter().chain(flags.split(' ').map(OsString::from));
                rig.run(&Vec::from_iter(tool.chain(rig.program(program))))
            }
            Tracer::Torch => peer("torch-cuda"),
            Tracer::TorchOperators => peer("torch"),
            Tracer::TorchShapes => peer("torch-shapes"),
            Tracer::Proton => peer("proton"),
        }
    }

    /// Its kernels and its bytes.
    fn recorded(self, rig: &Rig, ran: &Ran, expected: u64) -> Result<(u64, u64)> {
        let count = |name| anyhow::Ok(ran.word(name)?.parse::<u64>()?);
        match self {
            Tracer::Untraced => Ok((expected, 0)),
            Tracer::Floor => Ok((count("floor_kernels")?, 0)),
            Tracer::Callbacks => Ok((count("floor_calls")?, 0)),
            Tracer::FloorAndCallbacks => Ok((count("floor_kernels")?.min(count("floor_calls")?), 0)),
            Tracer::Trace
            | Tracer::NoOperators
            | Tracer::Shapes
            | Tracer::HostOnly
            | Tracer::Stacks
            | Tracer::Capture
            | Tracer::BaselineTrace
            | Tracer::BaselineCapture => {
                let info = rig.read("info")?;
                has(&info, json!({"complete": true, "lost_events": 0}))?;
                Ok((
                    number(&info[if self == Tracer::HostOnly { "launch_calls" } else { "kernels" }])?,
                    rig.size()?,
                ))
            }
            Tracer::Nsys => {
                // A copy of nsys that cannot make a report leaves its raw stream, in which kernels cannot be counted.
                let size = |name: &&str| rig.folder.join(name).metadata().ok().map(|it| it.len());
                let bytes = ["nsys.nsys-rep", "nsys.qdstrm"].iter().find_map(size).unwrap_or(0);
                ensure!(bytes > 8 * expected, "it recorded {bytes} bytes, which cannot be every kernel");
                Ok((expected, bytes))
            }
            Tracer::Torch | Tracer::TorchOperators | Tracer::TorchShapes => chrome(&rig.folder.join("peer")),
            Tracer::Proton => chrome(&rig.folder.join("peer.chrome_trace")),
        }
    }
}

/// Proton writes a document for each stream.
fn chrome(path: &Path) -> Result<(u64, u64)> {
    #[derive(Deserialize)]
    struct Document {
        #[serde(rename = "traceEvents", default)]
        events: Vec<Event>,
    }
    #[derive(Deserialize)]
    struct Event {
        cat: Option<String>,
    }

    let (text, mut kernels) = (fs::read(path).with_context(|| format!("no {}", path.display()))?, 0);
    for document in serde_json::Deserializer::from_slice(&text).into_iter::<Document>() {
        kernels += document?.events.iter().filter(|event| event.cat.as_deref() == Some("kernel")).count();
    }
    Ok((kernels as u64, text.len() as u64))
}

fn baseline() -> Result<OsString> {
    Ok(std::env::var_os("GPUREEL_BASELINE").ok_or(Skip("GPUREEL_BASELINE names no other build".into()))?)
}

fn nsys() -> Result<PathBuf> {
    let on_path = Vec::from_iter(std::env::var_os("PATH").iter().flat_map(std::env::split_paths));
    let releases = Path::new("/opt/nvidia/nsight-compute").read_dir().into_iter().flatten().flatten();
    let folders = on_path.into_iter().chain(releases.map(|it| it.path().join("host/target-linux-x64")));
    let found = folders.map(|folder| folder.join("nsys")).find(|path| path.is_file());
    Ok(found.ok_or_else(|| Skip("nsys is not on PATH, nor in Nsight Compute's folder".into()))?)
}
