//! The counters that the probes on AMD's kernels can give, under rocprof's names where it has them.

use std::collections::BTreeMap;

use crate::log::{InstructionClass, Kind, Totals, total};

use InstructionClass::*;

/// A number that follows from what the probes counted over a launch.
#[derive(Debug)]
pub struct Metric {
    /// Its name.
    pub name: &'static str,
    formula: Formula,
    is_usual: bool,
}

#[derive(Debug)]
enum Formula {
    Waves,
    Instructions(&'static [InstructionClass]),
    InstructionsPerWave(&'static [InstructionClass]),
    Bytes(Kind),
}

const fn usual(name: &'static str, formula: Formula) -> Metric {
    Metric { name, formula, is_usual: true }
}

const fn other(name: &'static str, formula: Formula) -> Metric {
    Metric { name, formula, is_usual: false }
}

/// As in the hardware, the matrix instructions are among those of the vector unit.
const VALU: &[InstructionClass] = &[VectorArithmetic, Matrix];

static METRICS: [Metric; 19] = [
    usual("SQ_WAVES", Formula::Waves),
    usual("SQ_INSTS", Formula::Instructions(&InstructionClass::ALL)),
    usual("SQ_INSTS_VALU", Formula::Instructions(VALU)),
    usual("SQ_INSTS_MFMA", Formula::Instructions(&[Matrix])),
    usual("SQ_INSTS_SALU", Formula::Instructions(&[ScalarArithmetic])),
    usual("SQ_INSTS_BRANCH", Formula::Instructions(&[Branch])),
    usual("SQ_INSTS_SMEM", Formula::Instructions(&[ScalarMemory])),
    usual("SQ_INSTS_LDS", Formula::Instructions(&[Lds])),
    usual("SQ_INSTS_VMEM", Formula::Instructions(&[VectorRead, VectorWrite, OtherVectorMemory])),
    other("SQ_INSTS_VMEM_RD", Formula::Instructions(&[VectorRead])),
    other("SQ_INSTS_VMEM_WR", Formula::Instructions(&[VectorWrite])),
    other("Wavefronts", Formula::Waves),
    other("VALUInsts", Formula::InstructionsPerWave(VALU)),
    other("SALUInsts", Formula::InstructionsPerWave(&[ScalarArithmetic])),
    other("SFetchInsts", Formula::InstructionsPerWave(&[ScalarMemory])),
    usual("LOAD_BYTES", Formula::Bytes(Kind::Load)),
    usual("STORE_BYTES", Formula::Bytes(Kind::Store)),
    usual("ATOMIC_BYTES", Formula::Bytes(Kind::Atomic)),
    other("SCALAR_LOAD_BYTES", Formula::Bytes(Kind::ScalarLoad)),
];

/// rocprof's names for the traffic to the GPU's memory, which is what the caches let through.
const MEMORY_TRAFFIC: [&str; 4] = ["FETCH_SIZE", "FetchSize", "WRITE_SIZE", "WriteSize"];

impl Metric {
    /// Those that are given unless others are asked for.
    pub fn usual() -> Vec<&'static Metric> {
        METRICS.iter().filter(|metric| metric.is_usual).collect()
    }

    /// The metrics with these names, each once. The error names every one that instrumentation cannot count.
    pub fn named(names: &[String]) -> Result<Vec<&'static Metric>, String> {
        let mut metrics = Vec::<&Metric>::new();
        let mut refused = Vec::new();
        for name in names {
            match METRICS.iter().find(|metric| metric.name == name) {
                Some(metric) if metrics.iter().any(|earlier| earlier.name == metric.name) => {}
                Some(metric) => metrics.push(metric),
                None => refused.push(name.as_str()),
            }
        }
        if refused.is_empty() {
            return Ok(metrics);
        }
        let mut why = format!(
            "cannot count {}: on AMD GPUs gpureel reads no hardware counter, and its instrumentation counts only {}",
            refused.join(", "),
            Vec::from_iter(METRICS.iter().map(|metric| metric.name)).join(", ")
        );
        if refused.iter().any(|name| MEMORY_TRAFFIC.contains(name)) {
            why.push_str("; LOAD_BYTES and STORE_BYTES are what a kernel asks for, before any cache");
        }
        Err(why)
    }

    /// Its value for a launch.
    pub fn value(&self, totals: &Totals) -> f64 {
        let waves = totals[total::WAVES] as f64;
        let instructions = |classes: &[InstructionClass]| {
            classes.iter().map(|class| totals[class.total()] as f64).sum::<f64>()
        };
        match self.formula {
            Formula::Waves => waves,
            Formula::Instructions(classes) => instructions(classes),
            Formula::InstructionsPerWave(classes) => instructions(classes) / waves.max(1.0),
            Formula::Bytes(kind) => totals[kind.bytes_total()] as f64,
        }
    }
}

/// The launches that have no counters, or whose counters fall short.
#[derive(Default)]
pub struct Shortfalls {
    /// How many were not counted, for each reason.
    uncounted: BTreeMap<String, u64>,
    partly_seen: u64,
}

impl Shortfalls {
    /// Notes a launch that was not counted.
    pub fn add_uncounted(&mut self, reason: &str) {
        *self.uncounted.entry(reason.into()).or_default() += 1;
    }

    /// Notes a launch that was, in case it did something that the probes do not see.
    pub fn add_counted(&mut self, totals: &Totals) {
        self.partly_seen += u64::from(totals[total::UNSEEN] > 0);
    }

    /// What the user has to be told.
    pub fn warnings(&self) -> Vec<String> {
        let launches = |count: u64| if count == 1 { "1 launch".into() } else { format!("{count} launches") };
        let mut warnings = Vec::from_iter(
            self.uncounted
                .iter()
                .map(|(reason, &count)| format!("no counters for {}: {reason}", launches(count))),
        );
        if self.partly_seen > 0 {
            warnings.push(format!(
                "the counters of {} are too low: instrumentation does not see the bytes of images or of loads into the LDS, or \
                 code outside a kernel's own code object",
                launches(self.partly_seen)
            ));
        }
        warnings
    }
}
