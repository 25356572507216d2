//! Runs the target that `GPUREEL_FUZZ_TARGET` names, having put its seeds in the folder `GPUREEL_FUZZ_CORPUS`.
#![no_main]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, process};

use gpureel_fuzz::{TARGETS, Target};

/// With no name, the program lists the targets.
static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("GPUREEL_FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| {
        for target in TARGETS.iter() {
            println!("{}", target.name);
        }
        process::exit(if name.is_empty() { 0 } else { 2 })
    })
});

fn sow() {
    let seeds = TARGET.seeds;
    for folder in env::var_os("GPUREEL_FUZZ_CORPUS").iter().map(Path::new) {
        for (number, seed) in seeds().iter().enumerate() {
            fs::write(folder.join(format!("seed-{number}")), seed).expect("the corpus can be written");
        }
    }
}

libfuzzer_sys::fuzz_target!(init: sow(), |input: &[u8]| {
    (TARGET.run)(input);
});
