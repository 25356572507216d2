//! Which kernels can give other results from the same input.

use std::sync::Mutex;

use foldhash::HashMap;
use gpureel_format::op::Leeway;
use gpureel_format::{Handle, SpecialKernel, Variation};
use gpureel_ring::handover::EXACT_KERNELS_VARIABLE;
use wildmatch::WildMatch;

use crate::lock;

/// A module's kernels that can vary, by their mangled names.
type Variations = HashMap<Box<[u8]>, Variation>;

/// A kernel, as far as storing its results goes.
#[derive(Clone, Copy)]
pub struct Kernel {
    pub module: Handle,
    /// `None` if it cannot vary.
    pub leeway: Option<Leeway>,
}

pub struct VaryingKernels {
    /// The kernels that the user has named.
    named: Vec<WildMatch>,
    /// `None` for a module whose code cannot be read, so that any of its kernels may vary.
    modules: Mutex<HashMap<Handle, Option<Variations>>>,
    kernels: Mutex<HashMap<Handle, Kernel>>,
}

fn leeway_of(variation: Variation, kernel: &[u8]) -> Option<Leeway> {
    match variation {
        Variation::FloatAtomics | Variation::BulkReduction => Some(Leeway::Rounding),
        // Most of cuBLAS's matrix products on Hopper are among these, and storing them would store the whole model.
        _ if SpecialKernel::OnlySchedules.matches(kernel) => None,
        Variation::OrderedAtomics => Some(Leeway::Order),
        Variation::Clock => Some(Leeway::Any),
    }
}

impl VaryingKernels {
    pub fn new() -> Self {
        let patterns = std::env::var(EXACT_KERNELS_VARIABLE).unwrap_or_default();
        let named = patterns.lines().map(|pattern| WildMatch::new(&format!("*{pattern}*"))).collect();
        VaryingKernels { named, modules: Mutex::default(), kernels: Mutex::default() }
    }

    pub fn add_module(&self, module: Handle, varying: Option<Vec<(&[u8], Variation)>>) {
        let variations = varying
            .map(|kernels| kernels.into_iter().map(|(name, variation)| (name.into(), variation)).collect());
        lock(&self.modules).insert(module, variations);
    }

    pub fn remove_module(&self, module: Handle) {
        lock(&self.modules).remove(&module);
        lock(&self.kernels).retain(|_, kernel| kernel.module != module);
    }

    pub fn add_kernel(&self, function: Handle, module: Handle, name: &[u8]) {
        let is_named = self.named.iter().any(|pattern| pattern.matches(&String::from_utf8_lossy(name)));
        let leeway = match lock(&self.modules).get(&module) {
            Some(Some(variations)) if !is_named => {
                variations.get(name).and_then(|&variation| leeway_of(variation, name))
            }
            _ => Some(Leeway::Any),
        };
        lock(&self.kernels).insert(function, Kernel { module, leeway });
    }

    pub fn kernel(&self, function: Handle) -> Option<Kernel> {
        lock(&self.kernels).get(&function).copied()
    }
}
