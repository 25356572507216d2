//! The flags that give a program a simulated AMD GPU.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use gpureel_runner::{Architecture, SimulatedGpus};

/// What `--sim` alone gives.
pub const USUAL_GPUS: SimulatedGpus = SimulatedGpus { architecture: Architecture::Gfx90a, count: 1 };

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Use a simulated AMD GPU, in place of any real one [default: gfx90a]
    #[arg(long, value_name = "ARCHITECTURE", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = USUAL_GPUS.architecture.name(), value_parser = architecture())]
    sim: Option<Architecture>,
    /// How many GPUs to simulate, from 1 to 8 [default: 1]
    #[arg(long, value_name = "N", requires = "sim", value_parser = clap::value_parser!(u32).range(1..=8))]
    sim_devices: Option<u32>,
}

impl Args {
    pub fn gpus(&self) -> Option<SimulatedGpus> {
        Some(SimulatedGpus { architecture: self.sim?, count: self.sim_devices.unwrap_or(USUAL_GPUS.count) })
    }
}

fn architecture() -> impl TypedValueParser<Value = Architecture> {
    PossibleValuesParser::new(Architecture::ALL.map(Architecture::name))
        .try_map(|name| name.parse::<Architecture>())
}
