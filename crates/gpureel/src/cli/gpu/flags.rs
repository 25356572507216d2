//! Flags and values that several of these subcommands have.

use std::path::PathBuf;

use gpureel_memtrace::log::{self, MOST_BYTES};
use gpureel_reports::units;

use crate::api::gpu::amendment::Destination;

#[derive(clap::Args)]
#[group(skip)]
pub struct AmendmentFlags {
    /// Write the capture and the results to this file [default: add them to the capture, in place of earlier ones]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Overwrite that file if it exists
    #[arg(long, requires = "output")]
    force: bool,
}

impl AmendmentFlags {
    pub fn destination(self) -> Destination {
        Destination { path: self.output, overwrite: self.force }
    }
}

#[derive(Clone, Copy, Default, clap::Args)]
#[group(skip)]
pub struct InstrumentationFlags {
    /// The room for accesses, at a little over 8 bytes each. Any more are counted and not kept [default: 64M]
    #[arg(long, value_name = "SIZE", value_parser = log_bytes)]
    max_size: Option<u64>,
    /// On AMD, also keep each wave's path through the code
    #[arg(long)]
    instructions: bool,
}

impl InstrumentationFlags {
    pub fn is_given(self) -> bool {
        self.max_size.is_some() || self.instructions
    }

    pub fn options(self, launches: Option<(u64, u64)>) -> log::Options {
        log::Options {
            launches: launches.unwrap_or((1, u64::MAX)),
            chosen: Vec::new(),
            bytes: self.max_size.unwrap_or(64 << 20),
            steps: self.instructions,
        }
    }
}

fn log_bytes(size: &str) -> Result<u64, &'static str> {
    units::parse_bytes(size)
        .filter(|&bytes| bytes <= MOST_BYTES)
        .ok_or("give a size up to 2G, such as 64K or 16MiB")
}

/// A grid or a block.
pub fn dimensions(text: &str) -> Result<[u32; 3], &'static str> {
    const ADVICE: &str = "give up to three numbers from 1, such as 32,8";
    let mut sizes = [1; 3];
    for (axis, size) in text.split(',').enumerate() {
        *sizes.get_mut(axis).ok_or(ADVICE)? = size.parse().ok().filter(|&size| size > 0).ok_or(ADVICE)?;
    }
    Ok(sizes)
}

pub fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|fraction| (0.0..1.0).contains(fraction))
        .ok_or("give a fraction from 0 up to 1, such as 1e-5")
}
