//! The machine that a recording was made on.
#![allow(missing_docs, reason = "the fields are those of the facts with the same names")]

use gpureel_format::{Reel, fact};
use serde::Serialize;

/// A [`fact::Host`], with its strings.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct HostInfo {
    pub name: String,
    pub system: String,
    pub processor: String,
    pub cores: u32,
    pub memory_bytes: u64,
}

impl HostInfo {
    pub(crate) fn new(reel: &Reel, host: &fact::Host) -> Self {
        HostInfo {
            name: reel.text(host.name).into(),
            system: reel.text(host.system).into(),
            processor: reel.text(host.processor).into(),
            cores: host.cores,
            memory_bytes: host.memory_bytes,
        }
    }
}

/// A [`fact::Device`], with its strings.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DeviceInfo {
    pub device: u32,
    pub vendor: &'static str,
    pub name: String,
    pub architecture: String,
    pub uuid: String,
    pub pci_address: String,
    pub simulated: bool,
    pub memory_bytes: u64,
    pub multiprocessors: u32,
    pub warp_size: u32,
    pub threads_per_multiprocessor: u32,
    pub registers_per_multiprocessor: u32,
    pub shared_bytes_per_multiprocessor: u32,
    pub l2_bytes: u64,
    pub clock_khz: u32,
    pub memory_clock_khz: u32,
    pub memory_bus_bits: u32,
}

impl DeviceInfo {
    pub(crate) fn new(reel: &Reel, device: &fact::Device) -> Self {
        DeviceInfo {
            device: device.id.0,
            vendor: device.vendor.label(),
            name: reel.text(device.name).into(),
            architecture: reel.text(device.architecture).into(),
            uuid: reel.text(device.uuid).into(),
            pci_address: reel.text(device.pci_address).into(),
            simulated: device.simulated,
            memory_bytes: device.memory_bytes,
            multiprocessors: device.multiprocessors,
            warp_size: device.warp_size,
            threads_per_multiprocessor: device.threads_per_multiprocessor,
            registers_per_multiprocessor: device.registers_per_multiprocessor,
            shared_bytes_per_multiprocessor: device.shared_bytes_per_multiprocessor,
            l2_bytes: device.l2_bytes,
            clock_khz: device.clock_khz,
            memory_clock_khz: device.memory_clock_khz,
            memory_bus_bits: device.memory_bus_bits,
        }
    }
}

/// A [`fact::Link`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct LinkInfo {
    pub from: u32,
    pub to: u32,
    pub peer_access: bool,
    pub atomics: bool,
    pub rank: u32,
}

impl From<&fact::Link> for LinkInfo {
    fn from(&fact::Link { from, to, peer_access, atomics, rank }: &fact::Link) -> Self {
        LinkInfo { from: from.0, to: to.0, peer_access, atomics, rank }
    }
}
