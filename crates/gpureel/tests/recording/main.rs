//! `trace` and `capture` from end to end: the real command, recorder and rings, with this binary as the
//! program. It calls the probe as a vendor's hooks would, so no GPU is needed.

mod bad_input;
mod children;
mod contents;
mod drift;
/// The injected library's own interposers. Defined here, they reach this binary's copy of the probe.
#[path = "../../../recording/inject/src/ending.rs"]
mod ending;
mod faults;
mod growing;
mod guest;
mod harness;
mod last;
mod launch_path;
mod manners;
mod naming;
mod outputs;
mod payloads;
mod random_programs;
mod rival;
