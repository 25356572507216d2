//! The fuzzer's targets still reach their parsers, and what it has found stays mended.

use gpureel_fuzz::{TARGETS, files_in};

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

#[test]
fn no_finding_panics() {
    let mut count = 0;
    for target in TARGETS {
        for input in files_in(&format!("crates/fuzz/findings/{}", target.name), |_| true) {
            println!("finding {count}, of {}", target.name);
            (target.run)(&input);
            count += 1;
        }
    }
    assert!(count > 0);
}
