//! Finds the kernel that a user means.

use std::collections::{BTreeMap, HashMap};

use anyhow::bail;
use gpureel_analysis::Labels;
use gpureel_format::op::Op;
use gpureel_format::{Reel, Text};
use gpureel_replay::Plan;

const NAMES_SHOWN: usize = 5;

/// The kernel with this mangled name, or the only one whose demangled name has this in it, and its first launch.
pub fn find(reel: &Reel, plan: &Plan, wanted: &str) -> anyhow::Result<(Text, u64)> {
    let mut names = HashMap::new();
    let mut first_launches = BTreeMap::new();
    let mut ops = reel.ops(plan.process);
    while let Some(op) = ops.read()? {
        if let Op::Function(function) = op {
            names.insert(function.function, function.name);
        } else if let Op::Launch(launch) = op {
            first_launches.entry(names[&launch.function]).or_insert(launch.launch);
        }
    }
    let name = choose_kernel(reel, &Vec::from_iter(first_launches.keys().copied()), wanted)?;
    Ok((name, first_launches[&name]))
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
