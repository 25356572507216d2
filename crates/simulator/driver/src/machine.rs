//! Which GPUs there are.

use std::sync::LazyLock;
use std::{env, fmt};

use gpureel_interpreter::Architecture;

use crate::report;

pub const MOST_DEVICES: usize = 8;

pub const MOST_VRAM_MIB: u64 = 16 << 10;

/// The GPUs, which are all alike.
pub struct Machine {
    pub architecture: Architecture,
    pub count: usize,
    /// Each device's memory. The host gives a page only when it is first touched.
    pub vram_bytes: u64,
}

/// The machine that the environment describes.
pub fn get() -> &'static Machine {
    static MACHINE: LazyLock<Machine> = LazyLock::new(|| {
        let setting = |name, default: &str| env::var(name).unwrap_or_else(|_| default.into());
        let architecture = setting("GPUREEL_SIM", "gfx90a").parse();
        let count = setting("GPUREEL_SIM_DEVICES", "1")
            .parse()
            .ok()
            .filter(|count| (1..=MOST_DEVICES).contains(count));
        let vram_mib = setting("GPUREEL_SIM_MEMORY", &MOST_VRAM_MIB.to_string()).parse().ok();
        let Some(vram_mib) = vram_mib.filter(|mib| (1..=MOST_VRAM_MIB).contains(mib)) else {
            report::fatal(format_args!("GPUREEL_SIM_MEMORY must be from 1 to {MOST_VRAM_MIB} MiB"))
        };
        match (architecture, count) {
            (Ok(architecture), Some(count)) => Machine { architecture, count, vram_bytes: vram_mib << 20 },
            (Err(error), _) => report::fatal(format_args!("GPUREEL_SIM: {error}")),
            (_, None) => report::fatal(format_args!("GPUREEL_SIM_DEVICES must be from 1 to {MOST_DEVICES}")),
        }
    });
    &MACHINE
}

impl Machine {
    pub fn devices(&self) -> impl Iterator<Item = Device> + use<> {
        (0..self.count).map(Device)
    }
}

/// One of the GPUs. The kernel's interfaces have three numbers for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Device(usize);

impl Device {
    /// Its place among the GPUs, which is also HIP's number for it.
    pub fn index(self) -> usize {
        self.0
    }

    /// Its place in the topology, where the CPU comes first.
    pub fn node(self) -> u64 {
        self.0 as u64 + 1
    }

    /// Its name in ioctls. Any number but zero would do.
    pub fn gpu_id(self) -> u32 {
        0x5100 + self.0 as u32
    }

    /// The number of its file in `/dev/dri`: one of the last, so that it hides no real GPU's.
    pub fn render_minor(self) -> u32 {
        (256 - MOST_DEVICES + self.0) as u32
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
