//! A trace that is a directory of CSV or text files.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::error::invalid;

/// The files of a trace that is a directory. Calls come first, since only their rows name processes, and
/// counters last, since they repeat kernels.
pub fn parts(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut parts = Vec::new();
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let name = name.strip_suffix(".gz").unwrap_or(&name);
        // rtg_tracer adds its pid.
        let numbered =
            name.rsplit_once('.').filter(|(stem, pid)| stem.ends_with(".txt") && pid.parse::<u32>().is_ok());
        let name = numbered.map_or(name, |(stem, _)| stem);
        let order = ["api_trace.csv", "_trace.csv", "agent_info.csv", "counter_collection.csv", ".txt"]
            .iter()
            .position(|end| name.ends_with(end));
        if let Some(order) = order
            && path.is_file()
        {
            parts.push((order, path));
        }
    }
    parts.sort();
    Ok(parts.into_iter().map(|(_, path)| path).collect())
}

/// Each report of Nsight Systems has a clock of its own, so the CSV files of two are not parts of one trace.
pub fn ensure_one_nsys_report(parts: &[PathBuf]) -> Result<()> {
    let mut reports = parts.iter().filter(|part| {
        part.file_name().is_some_and(|name| name.to_string_lossy().contains("cuda_gpu_trace.csv"))
    });
    match (reports.next(), reports.next()) {
        (Some(first), Some(_)) => invalid(format!(
            "it holds the GPU traces of several Nsight Systems reports; name the files themselves, such as {}",
            first.display()
        )),
        _ => Ok(()),
    }
}
