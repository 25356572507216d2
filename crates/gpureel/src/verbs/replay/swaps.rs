//! `--swap KERNEL=FILE`

use std::collections::BTreeSet;

use anyhow::{Context, bail};
use gpureel_analysis::Labels;
use gpureel_format::Reel;
use gpureel_format::op::Op;
use gpureel_replay::{Plan, Swap};

const NAMES_SHOWN: usize = 5;

/// A kernel is named exactly, or by a part of its demangled name that no other has.
pub fn read(reel: &Reel, plan: &Plan, swaps: &[String]) -> anyhow::Result<Vec<Swap>> {
    let (labels, mut names, mut ops) = (Labels::new(reel), BTreeSet::new(), reel.ops(plan.process));
    while let Some(op) = ops.read()?.filter(|_| !swaps.is_empty()) {
        names.extend(if let Op::Function(it) = op { Some(it.name) } else { None });
    }
    let read = |swap: &String| {
        let (kernel, file) =
            swap.split_once('=').context("give --swap a kernel and a file, as KERNEL=FILE")?;
        let exact = names.iter().find(|&&it| reel.text(it) == kernel);
        let alike = Vec::from_iter(names.iter().filter(|&&it| labels.demangled(it).contains(kernel)));
        let list = |names: &mut dyn Iterator<Item = &_>| {
            Vec::from_iter(names.take(NAMES_SHOWN).map(|&it| labels.demangled(it))).join("; ")
        };
        let name = match (exact, &alike[..]) {
            (Some(&name), _) | (None, &[&name]) => name,
            (None, []) => bail!(
                "it launches no kernel named {kernel}; among its kernels are {}",
                list(&mut names.iter())
            ),
            _ => bail!(
                "{} kernels have {kernel} in their names; among them are {}",
                alike.len(),
                list(&mut alike.iter().copied())
            ),
        };
        let code = std::fs::read(file).with_context(|| format!("cannot read {file}"))?;
        Ok(Swap { kernel: reel.bytes(name).into(), code })
    };
    swaps.iter().map(read).collect()
}
