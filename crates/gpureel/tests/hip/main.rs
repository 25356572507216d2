//! HIP programs on the simulated GPU: traced, captured and replayed through the command line.

#[path = "../../../../tests/gpu/src/alter.rs"]
mod alter;
#[allow(dead_code, reason = "the simulator's own tests use the rest")]
#[path = "../simulator/harness.rs"]
mod harness;
#[path = "../reading/own_process.rs"]
mod own_process;

mod analyses;
mod calls;
mod counters;
mod current_rocm;
mod cuts;
mod debugging;
mod differences;
mod endings;
mod exact;
mod graphs;
mod guest;
mod host_memory;
mod host_only;
mod images;
mod library;
mod matrices;
mod memtrace;
mod options;
mod origins;
mod other_tools;
mod outputs;
mod overwriting;
mod packets;
mod parts;
mod pools;
mod programs;
mod races;
mod ranges;
mod recording;
mod refusals;
mod replays;
mod reproducers;
mod rocm_libraries;
mod scheduling;
mod soak;
mod stacks;
mod stand_ins;
mod standalone;
mod surroundings;
mod unseen;
mod windows;
