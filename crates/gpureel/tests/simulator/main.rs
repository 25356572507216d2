//! The real ROCm libraries on the simulated GPU, through `gpureel run --sim`.

mod command_line;
mod driver;
mod faults;
mod harness;
mod instructions;
mod programs;
mod soak;
