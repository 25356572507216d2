//! The fuzzer's targets still reach their parsers, and what it has found stays mended.

use gpureel_fuzz::{TARGETS, files_in};
use gpureel_test_needs::needs;

#[needs(rocm)]
#[test]
fn each_target_makes_sense_of_its_seeds_and_not_of_nothing() {
    for target in TARGETS {
        let seeds = (target.seeds)();
        assert!(!seeds.is_empty() && !(target.run)(&[]), "{}", target.name);
        for (number, seed) in seeds.iter().enumerate() {
            assert!((target.run)(seed), "seed {number} of {}", target.name);
        }
    }
}

#[needs(rocm)]
#[test]
fn no_finding_panics_and_nor_does_half_a_seed() {
    for target in TARGETS {
        let findings = files_in(&format!("tests/fuzz/findings/{}", target.name), |_| true);
        let halves = (target.seeds)().into_iter().map(|seed| seed[..seed.len() / 2].to_vec());
        for (number, input) in findings.into_iter().chain(halves).enumerate() {
            assert!(
                std::panic::catch_unwind(|| (target.run)(&input)).is_ok(),
                "input {number} of {}",
                target.name
            );
        }
    }
}
