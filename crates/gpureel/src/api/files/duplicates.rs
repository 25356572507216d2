//! Finds the files of a folder whose work is already in its other files, as an export's is.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Context;
use gpureel_format::event::Event;
use gpureel_format::{Class, Reel, Select};

use super::job_files::ranks;
use super::unzipped;
use crate::api::error::cannot_read;

/// Gives the place of each such file, and what it is a duplicate of, in words.
pub fn find(files: &[(PathBuf, Reel)]) -> anyhow::Result<BTreeMap<usize, String>> {
    let mut duplicates = BTreeMap::new();
    if !may_have_any(files) {
        return Ok(duplicates);
    }
    let mut prints = Vec::new();
    for (path, reel) in files {
        prints.push(Fingerprint::of(path, reel).with_context(|| cannot_read(path))?);
    }
    // Of two alike, the one that says more is kept.
    let precedence = |place: usize| {
        let (path, reel) = &files[place];
        let is_reel = path.extension().is_some_and(|ending| ending == "reel");
        (prints[place].ranks.is_empty(), !is_reel, reel.facts().import.is_some(), place)
    };
    for (place, print) in prints.iter().enumerate() {
        let alike = (0..files.len()).filter(|&other| prints[other].is_same_recording(print));
        let original = alike.min_by_key(|&other| precedence(other));
        if let Some(original) = original.filter(|&original| precedence(original) < precedence(place)) {
            duplicates.insert(place, format!("{} in another format", files[original].0.display()));
        }
    }
    let rest = Vec::from_iter(prints.iter().enumerate().filter(|(place, _)| !duplicates.contains_key(place)));
    if let Some(place) = sum_of_the_others(&rest) {
        duplicates.insert(place, "the folder's other traces as one".into());
    }
    Ok(duplicates)
}

/// Spares the usual folder, of one format and with a process to a file, a pass over its events.
fn may_have_any(files: &[(PathBuf, Reel)]) -> bool {
    let formats = BTreeSet::from_iter(files.iter().map(|(path, reel)| format_of(path, reel)));
    let most_processes = files.iter().map(|(_, reel)| reel.facts().processes.len()).max().unwrap_or(0);
    formats.len() > 1 || files.len() > 2 && most_processes >= files.len() - 1
}

/// The file that has, to the nanosecond, the kernels of two or more others together.
fn sum_of_the_others(prints: &[(usize, &Fingerprint)]) -> Option<usize> {
    let working = Vec::from_iter(prints.iter().filter(|(_, print)| print.kernels > 0));
    let kernels: u128 = working.iter().map(|(_, print)| u128::from(print.kernels)).sum();
    let time_ns: u128 = working.iter().map(|(_, print)| u128::from(print.kernel_time_ns)).sum();
    let is_half = |print: &Fingerprint| {
        2 * u128::from(print.kernels) == kernels && 2 * u128::from(print.kernel_time_ns) == time_ns
    };
    let (place, whole) = working.iter().find(|(_, print)| is_half(print)).filter(|_| working.len() > 2)?;
    let has_their_ranks = working.iter().all(|(_, print)| print.ranks.is_subset(&whole.ranks));
    (whole.ranks.is_empty() || has_their_ranks).then_some(*place)
}

/// The ending of a file's name before any `.gz`, and the format that it was imported from.
fn format_of(path: &Path, reel: &Reel) -> (Option<PathBuf>, Option<String>) {
    let ending = unzipped(path).extension().map(PathBuf::from);
    (ending, reel.facts().import.map(|import| reel.text(import.format).into()))
}

/// What stays of a recording in every format.
struct Fingerprint {
    format: (Option<PathBuf>, Option<String>),
    stem: PathBuf,
    ranks: BTreeSet<u32>,
    kernels: u64,
    kernel_time_ns: u64,
}

impl Fingerprint {
    fn of(path: &Path, reel: &Reel) -> gpureel_format::Result<Fingerprint> {
        let mut kernels = 0;
        let mut kernel_time_ns = 0u64;
        for event in reel.events(Select { class: Some(Class::Device), ..Select::default() }) {
            if let (_, Event::Kernel(kernel)) = event? {
                kernels += 1;
                kernel_time_ns = kernel_time_ns.saturating_add(kernel.duration);
            }
        }
        let stem = unzipped(path).with_extension("");
        Ok(Fingerprint { format: format_of(path, reel), stem, ranks: ranks(reel), kernels, kernel_time_ns })
    }

    /// Some formats have no rank, and some round their times, in which case the names have to agree.
    fn is_same_recording(&self, other: &Fingerprint) -> bool {
        self.format != other.format
            && self.kernels > 0
            && self.kernels == other.kernels
            && (self.ranks == other.ranks || self.ranks.is_empty() || other.ranks.is_empty())
            && (self.kernel_time_ns == other.kernel_time_ns || self.stem == other.stem)
    }
}
