//! Copies and fills, grouped by the memory that they touch.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpureel_format::event::{Memcpy, Memory, Memset};
use serde::{Serialize, Serializer};

use crate::Timing;

/// Which way a copy goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs, reason = "a variant has a comment where its name is not enough")]
pub enum Direction {
    HostToDevice,
    DeviceToHost,
    /// Within one GPU.
    DeviceToDevice,
    /// From one GPU to another.
    PeerToPeer,
    HostToHost,
    /// One side is of an unknown kind, or is managed and so may have been anywhere.
    Unknown,
}

impl Direction {
    /// The direction of a copy.
    pub fn of(copy: &Memcpy) -> Direction {
        use Memory::{Array, Device, Host, Pageable, Pinned};
        match (copy.from, copy.to) {
            _ if copy.from_device != copy.to_device => Direction::PeerToPeer,
            (Pageable | Pinned | Host, Device | Array) => Direction::HostToDevice,
            (Device | Array, Pageable | Pinned | Host) => Direction::DeviceToHost,
            (Device | Array, Device | Array) => Direction::DeviceToDevice,
            (Pageable | Pinned | Host, Pageable | Pinned | Host) => Direction::HostToHost,
            _ => Direction::Unknown,
        }
    }

    /// The name that reports use.
    pub fn label(self) -> &'static str {
        match self {
            Direction::HostToDevice => "host_to_device",
            Direction::DeviceToHost => "device_to_host",
            Direction::DeviceToDevice => "device_to_device",
            Direction::PeerToPeer => "peer_to_peer",
            Direction::HostToHost => "host_to_host",
            Direction::Unknown => "unknown",
        }
    }

    /// A copy in this direction between two kinds of memory, in words: `host to device (pinned)`.
    pub fn describe(self, from: &str, to: &str) -> String {
        let direction = self.label().replace('_', " ");
        match (from, to) {
            _ if self == Direction::Unknown => format!("{from} to {to}"),
            ("device" | "host", "device" | "host") => direction,
            ("device", other) | (other, "device") => format!("{direction} ({other})"),
            _ => format!("{direction} ({from} to {to})"),
        }
    }
}

impl Serialize for Direction {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.label())
    }
}

/// The bytes that some copies or fills moved, and the time that they took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Traffic {
    /// Their durations.
    #[serde(flatten)]
    pub timing: Timing,
    /// The sum of their sizes.
    pub bytes: u64,
    /// Total bytes over total time, or `None` if they took no time.
    pub bytes_per_second: Option<u64>,
}

impl Traffic {
    fn add(&mut self, bytes: u64, duration: u64) {
        self.timing.add(duration);
        self.bytes = self.bytes.saturating_add(bytes);
    }

    fn with_bandwidth(self) -> Traffic {
        Traffic { bytes_per_second: bandwidth(self.bytes, self.timing.total_ns), ..self }
    }
}

/// Bytes a second.
pub(crate) fn bandwidth(bytes: u64, nanoseconds: u64) -> Option<u64> {
    let rate = (u128::from(bytes) * 1_000_000_000).checked_div(nanoseconds.into())?;
    Some(rate.try_into().unwrap_or(u64::MAX))
}

/// The copies in one direction between two kinds of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct CopyRow {
    /// Which way they went.
    pub direction: Direction,
    /// The kind of memory that they read.
    pub from: &'static str,
    /// The kind that they wrote.
    pub to: &'static str,
    /// What they moved.
    #[serde(flatten)]
    pub traffic: Traffic,
}

/// The fills of one kind of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct FillRow {
    /// The kind of memory that was set.
    pub memory: &'static str,
    /// What they wrote.
    #[serde(flatten)]
    pub traffic: Traffic,
}

#[derive(Default)]
pub(crate) struct Transfers {
    copies: BTreeMap<(Direction, Memory, Memory), Traffic>,
    fills: BTreeMap<Memory, Traffic>,
}

impl Transfers {
    pub fn add_copy(&mut self, copy: &Memcpy, duration: u64) {
        let group = (Direction::of(copy), copy.from, copy.to);
        self.copies.entry(group).or_default().add(copy.bytes, duration);
    }

    pub fn add_fill(&mut self, fill: &Memset, duration: u64) {
        self.fills.entry(fill.memory).or_default().add(fill.bytes, duration);
    }

    /// The longest first.
    pub fn copies(&self) -> Vec<CopyRow> {
        let mut rows = Vec::from_iter(self.copies.iter().map(|(&(direction, from, to), traffic)| CopyRow {
            direction,
            from: from.label(),
            to: to.label(),
            traffic: traffic.with_bandwidth(),
        }));
        rows.sort_by_key(|row| Reverse(row.traffic.timing.total_ns));
        rows
    }

    /// The longest first.
    pub fn fills(&self) -> Vec<FillRow> {
        let mut rows =
            Vec::from_iter(self.fills.iter().map(|(memory, traffic)| FillRow {
                memory: memory.label(),
                traffic: traffic.with_bandwidth(),
            }));
        rows.sort_by_key(|row| Reverse(row.traffic.timing.total_ns));
        rows
    }
}
