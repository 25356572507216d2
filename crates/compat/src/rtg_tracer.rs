//! `rtg_tracer.so`, which variables alone set up.

use std::cell::RefCell;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use gpureel_format::Reel;
use gpureel_formats::export::rtg::{self, Options};
use gpureel_formats::export::{Source, WHOLE};
use gpureel_formats::rtg::Caller;
use gpureel_output::{OutputFile, private};
use rustix::time::{ClockId, clock_gettime};

use crate::{Host, Program, Setup, switch, variable};

/// Which of one layer's calls to keep, by parts of their names.
struct Filter {
    keep: String,
    drop: String,
}

impl Filter {
    fn new(name: &str, default: &str) -> Filter {
        let drop = variable(&format!("{name}_OUT")).unwrap_or_default();
        let keep = std::env::var(name).ok().filter(|keep| !keep.is_empty() || drop.is_empty());
        Filter { keep: keep.unwrap_or_else(|| if drop.is_empty() { default } else { "all" }.into()), drop }
    }

    fn passes(&self, call: &str) -> bool {
        let is_extension = call.starts_with("hsa_amd_") || call.starts_with("hsa_ext_");
        let matches = |part: &str| match part.trim() {
            "all" => true,
            "core" if call.starts_with("hsa_") => !is_extension,
            "ext" if call.starts_with("hsa_") => is_extension,
            part => !part.is_empty() && call.contains(part),
        };
        self.keep.split(',').any(matches) && !self.drop.split(',').any(matches)
    }
}

/// The names of the files. Releases differ, and each variable says which release a script was written for.
enum Naming {
    /// `NAME.PID`
    Name(String),
    /// `PREFIX.txt`
    Prefix(String),
    /// `PREFIX/PREFIX.TID.txt`
    Threads(String),
}

impl Naming {
    fn new(is_one_file: bool) -> Naming {
        let prefix = variable("RTG_FILE_PREFIX");
        let legacy = switch("RTG_LEGACY_PRINTF");
        match variable("RTG_FILENAME") {
            Some(name) if prefix.is_none() => Naming::Name(name),
            None if prefix.is_none() && legacy.is_none() => Naming::Name("rtg_trace.txt".into()),
            _ if is_one_file || legacy == Some(true) => {
                Naming::Prefix(prefix.unwrap_or("rtg_trace_%p".into()))
            }
            _ => Naming::Threads(prefix.unwrap_or("rtg_trace_%p".into())),
        }
    }

    fn path(&self, Caller { pid, tid }: Caller) -> PathBuf {
        let spell = |prefix: &str| prefix.replace("%p", &pid.to_string());
        match self {
            Naming::Name(name) => format!("{name}.{pid}").into(),
            Naming::Prefix(prefix) => format!("{}.txt", spell(prefix)).into(),
            Naming::Threads(prefix) => {
                let folder = PathBuf::from(spell(prefix));
                folder.join(format!("{}.{tid}.txt", folder.file_name().unwrap_or_default().display()))
            }
        }
    }
}

pub fn run(program: Program, host: &dyn Host) -> Result<ExitCode> {
    let hsa = Filter::new("RTG_HSA_API_FILTER", "");
    let hip = Filter::new("RTG_HIP_API_FILTER", "all");
    let number = |name| variable(name).and_then(|value| value.trim().parse::<u32>().ok()).unwrap_or(0);
    let is_hcc = number("HCC_PROFILE") != 0;
    let verbosity = number("RTG_VERBOSE");
    let switches = [
        ("RTG_HIP_API_ARGS", false),
        ("RTG_HSA_HOST_DISPATCH", false),
        ("RTG_PROFILE", true),
        ("RTG_PROFILE_COPY", true),
        ("RTG_DEMANGLE", true),
    ]
    .map(|(name, default)| (name, switch(name).unwrap_or(default)));
    if verbosity > 0 {
        for (name, value) in switches.iter() {
            host.say(&format!("{name}={value}"));
        }
        for (layer, filter) in [("HSA", &hsa), ("HIP", &hip)] {
            host.say(&format!(
                "RTG_{layer}_API_FILTER={} RTG_{layer}_API_FILTER_OUT={}",
                filter.keep, filter.drop
            ));
        }
        host.say(&format!("HCC_PROFILE={}", number("HCC_PROFILE")));
    }

    let [arguments, enqueues, packets, copies, demangle] = switches.map(|(_, value)| value);
    let mut setup = Setup::default();
    setup.options.hsa = !is_hcc && !hsa.keep.is_empty();
    setup.options.arguments = setup.options.hsa || arguments;
    let is_preloaded = variable("LD_PRELOAD").is_some_and(|libraries| libraries.contains("rtg_tracer"));
    if program.adopt.is_some() && !is_preloaded && !is_hcc {
        host.say(
            "as a tool of HSA, this misses the first call to HIP and the calls of libraries that load later; \
             `gpureel compat rtg_tracer PROGRAM` misses none",
        );
    }
    host.record(setup, program.clone(), &|reel| {
        let kept = RefCell::new(BTreeSet::new());
        let keeps_call = &|name: &str| {
            if name.starts_with("hsa_") {
                return hsa.passes(name);
            }
            let is_kept = hip.passes(name);
            if is_kept && verbosity > 1 {
                kept.borrow_mut().insert(name.to_owned());
            }
            is_kept
        };
        let options = Options {
            zero_ns: monotonic_zero(reel),
            keeps_call,
            arguments,
            enqueues,
            packets,
            copies,
            demangle,
        };
        let files = write(&Source::new(reel, WHOLE), &options, is_hcc, &program)?;
        for name in kept.take().iter() {
            host.say(&format!("kept {name}"));
        }
        for file in files.iter() {
            host.say(&format!("wrote {}", file.display()));
        }
        Ok(())
    })
}

/// Time zero on `CLOCK_MONOTONIC`, on which the files of several processes line up.
fn monotonic_zero(reel: &Reel) -> u64 {
    let now = |clock| {
        Some(clock_gettime(clock)).map_or(0, |time| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    };
    let started = reel.facts().recording.map_or(0, |recording| recording.started_unix_ns);
    now(ClockId::Monotonic).saturating_sub(now(ClockId::Realtime).saturating_sub(started))
}

type Log = BufWriter<OutputFile>;

fn create(path: &Path, program: &Program) -> io::Result<Log> {
    let reserve = || {
        path.parent().map_or(Ok(()), private::create_directories)?;
        OutputFile::reserve(&program.output_request(path))
    };
    let output =
        reserve().map_err(|error| io::Error::other(format!("cannot write {}: {error}", path.display())))?;
    Ok(BufWriter::new(output))
}

fn commit(log: Log) -> gpureel_output::Result<()> {
    log.into_inner().map_err(|failure| failure.into_error())?.commit()
}

/// Gives the files that it wrote.
fn write(
    source: &Source<'_>,
    options: &Options<'_>,
    is_hcc: bool,
    program: &Program,
) -> Result<Vec<PathBuf>> {
    let naming = Naming::new(is_hcc);
    let pid = source.reel.facts().processes.first().context("no process was recorded")?.pid;
    // There is a file even if the variables leave nothing to put in it.
    let first_path = naming.path(Caller { pid, tid: pid.into() });
    let mut first = create(&first_path, program)?;
    rtg::write_coverage(source, &mut first)?;
    if is_hcc {
        rtg::profile(source, options, &mut first)?;
    }
    let mut logs = BTreeMap::from([(first_path, first)]);
    if !is_hcc {
        rtg::lines(source, options, |caller, line| {
            let log = match logs.entry(naming.path(caller)) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    let log = create(entry.key(), program)?;
                    entry.insert(log)
                }
            };
            log.write_all(line)
        })?;
    }
    let paths = logs.keys().cloned().collect();
    for (path, log) in logs {
        commit(log).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(paths)
}
