//! What the PyTorch profiler, and so the tools that read its traces, call copies and memory.

use gpureel_analysis::Direction;
use gpureel_format::event::{Memcpy, Memory};

/// The name of a copy, such as `Memcpy HtoD`.
pub fn copy_name(copy: &Memcpy) -> &'static str {
    match Direction::of(copy) {
        Direction::HostToDevice => "Memcpy HtoD",
        Direction::DeviceToHost => "Memcpy DtoH",
        Direction::DeviceToDevice => "Memcpy DtoD",
        Direction::PeerToPeer => "Memcpy PtoP",
        Direction::HostToHost => "Memcpy HtoH",
        Direction::Unknown => "Memcpy",
    }
}

/// The name of a kind of memory, such as `Pinned`.
pub fn memory_name(memory: Memory) -> String {
    let (first, rest) = memory.label().split_at(1);
    first.to_uppercase() + rest
}
