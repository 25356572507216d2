//! Code to run in a recorded kernel's place.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, bail};
use gpureel_analysis::Labels;
use gpureel_format::op::Op;
use gpureel_format::{Reel, Text};
use gpureel_replay::Plan;

use crate::api::error::cannot_read;

const NAMES_SHOWN: usize = 5;

/// A kernel to run from another file, in place of the recorded code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Swap {
    /// Its mangled name, or a part of its demangled name that no other kernel has.
    pub kernel: String,
    /// A cubin, PTX or code object in which it has the same mangled name.
    pub file: PathBuf,
}

/// Finds each kernel in the capture, and reads its new code.
pub fn read(reel: &Reel, plan: &Plan, swaps: &[Swap]) -> anyhow::Result<Vec<gpureel_replay::Swap>> {
    if swaps.is_empty() {
        return Ok(Vec::new());
    }
    let mut names = BTreeSet::new();
    let mut ops = reel.ops(plan.process);
    while let Some(op) = ops.read()? {
        if let Op::Function(function) = op {
            names.insert(function.name);
        }
    }
    let names = Vec::from_iter(names);
    let read_one = |swap: &Swap| {
        let name = choose_kernel(reel, &names, &swap.kernel)?;
        let code = std::fs::read(&swap.file).with_context(|| cannot_read(&swap.file))?;
        Ok(gpureel_replay::Swap { kernel: reel.bytes(name).into(), code })
    };
    swaps.iter().map(read_one).collect()
}

fn choose_kernel(reel: &Reel, names: &[Text], wanted: &str) -> anyhow::Result<Text> {
    if let Some(&exact) = names.iter().find(|&&name| reel.text(name) == wanted) {
        return Ok(exact);
    }
    let labels = Labels::new(reel);
    let list = |names: &[Text]| {
        Vec::from_iter(names.iter().take(NAMES_SHOWN).map(|&name| labels.demangled(name))).join("; ")
    };
    let alike = Vec::from_iter(names.iter().copied().filter(|&name| labels.demangled(name).contains(wanted)));
    match alike[..] {
        [name] => Ok(name),
        [] => bail!("it launches no kernel named {wanted}; among its kernels are {}", list(names)),
        _ => bail!("{} kernels have {wanted} in their names; among them are {}", alike.len(), list(&alike)),
    }
}
