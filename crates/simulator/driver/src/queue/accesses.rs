//! `GPUREEL_SIM_ACCESSES`: what a dispatch really did, for tests to hold `memtrace` and `counters` against.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::sync::{LazyLock, Mutex};

use gpureel_interpreter::{Action, Dispatch, Instruction, Watcher};

use crate::thread::lock;

/// What a dispatch has executed and accessed.
#[derive(Default)]
pub struct Accesses {
    /// By their addresses.
    blocks: Mutex<HashMap<u64, ExecutedBlock>>,
    /// A line for each access.
    lines: Mutex<String>,
}

struct ExecutedBlock {
    mnemonics: Vec<String>,
    runs: u64,
}

impl Accesses {
    pub fn if_wanted() -> Option<Accesses> {
        static IS_WANTED: LazyLock<bool> =
            LazyLock::new(|| std::env::var_os("GPUREEL_SIM_ACCESSES").is_some());
        IS_WANTED.then(Accesses::default)
    }

    /// What follows the dispatch's own words in the log.
    pub fn words(&self, dispatch: &Dispatch) -> String {
        let blocks = lock(&self.blocks);
        let mut counts = BTreeMap::<&str, u64>::new();
        for block in blocks.values() {
            for mnemonic in &block.mnemonics {
                *counts.entry(mnemonic).or_default() += block.runs;
            }
        }
        let instructions: u64 = counts.values().sum();
        let Dispatch { packet, kernarg, .. } = dispatch;
        let mut words = format!(" instructions={instructions} packet={packet} kernarg={kernarg}");
        for (mnemonic, count) in counts {
            let _ = write!(words, "\nkind=executed mnemonic={mnemonic} count={count}");
        }
        words + &lock(&self.lines)
    }
}

impl Watcher for Accesses {
    fn block(&self, pc: u64, instructions: &[(Instruction, u8)]) {
        let mnemonic = |(instruction, _): &(Instruction, u8)| {
            instruction.to_string().split(' ').next().unwrap_or_default().to_owned()
        };
        let first_run = || ExecutedBlock { mnemonics: instructions.iter().map(mnemonic).collect(), runs: 0 };
        lock(&self.blocks).entry(pc).or_insert_with(first_run).runs += 1;
    }

    fn access(&self, [x, y, z]: [u32; 3], thread: usize, action: Action, address: u64) {
        let (kind, bytes) = match action {
            Action::Load { bytes, .. } => ("load", bytes.into()),
            Action::Store { bytes, .. } => ("store", bytes.into()),
            Action::Atomic(_, ty) => ("atomic", 4 * ty.dwords()),
            _ => return,
        };
        let _ = write!(
            lock(&self.lines),
            "\nkind={kind} workgroup={x},{y},{z} thread={thread} address={address} bytes={bytes}"
        );
    }
}
