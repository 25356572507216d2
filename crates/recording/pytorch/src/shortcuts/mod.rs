//! Most of what a callback costs is PyTorch's own work in getting ready for it. These spare it that work where we can do without.
//!
//! Each acts only if ours is the one callback, so any other observer still sees every operator. Where PyTorch lacks a symbol that
//! one needs, the operators are called back as usual.

pub mod engine_steps;
pub mod passing_over;

use crate::library::OPERATORS_LIBRARY;

fn is_operators_library(file_name: &[u8]) -> bool {
    file_name == OPERATORS_LIBRARY.to_bytes()
}
