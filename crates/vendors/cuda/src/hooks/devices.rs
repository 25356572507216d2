//! The GPUs, and the links between them.

use gpureel_format::DeviceId;
use gpureel_format::fact::{Device, Link, Vendor};
use gpureel_session::Session;

use super::Tracer;
use crate::Driver;
use crate::driver::cu;
use crate::sys::driver::*;

impl Tracer {
    /// Writes down every GPU, once. The driver cannot be asked until `cuInit` has returned.
    #[inline]
    pub(super) fn describe_devices(&self) {
        self.devices_described.call_once(|| describe(self.session, self.driver));
    }
}

pub fn describe(session: &Session, driver: &Driver) {
    // With no GPU, every call fails, and that is what gets recorded.
    let cards = driver.cards().unwrap_or_default();
    for (ordinal, card) in (0..).zip(&cards) {
        let attribute = |attribute| driver.attribute(ordinal, attribute);
        let text = |text: &str| session.intern(text.as_bytes());
        session.fact(Device {
            id: DeviceId(ordinal as u32),
            vendor: Vendor::Nvidia,
            name: text(&card.name),
            architecture: text(&card.architecture),
            uuid: text(&card.uuid),
            pci_address: text(&card.pci_address),
            simulated: false,
            memory_bytes: card.memory_bytes,
            multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
            warp_size: attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE),
            threads_per_multiprocessor: attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
            registers_per_multiprocessor: attribute(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR),
            shared_bytes_per_multiprocessor: attribute(
                CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR,
            ),
            l2_bytes: attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE).into(),
            clock_khz: attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
            memory_clock_khz: attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE),
            memory_bus_bits: attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH),
        });
    }
    let ordinals = || 0..cards.len() as CUdevice;
    for (from, to) in ordinals().flat_map(|from| ordinals().map(move |to| (from, to))) {
        if from != to {
            describe_link(session, driver, from, to);
        }
    }
}

fn describe_link(session: &Session, driver: &Driver, from: CUdevice, to: CUdevice) {
    // SAFETY: the only pointer is the output.
    let attribute = |which| unsafe { cu!(driver, cuDeviceGetP2PAttribute(_, which, from, to)) }.unwrap_or(0);
    session.fact(Link {
        from: DeviceId(from as u32),
        to: DeviceId(to as u32),
        peer_access: driver.can_access(from, to),
        atomics: attribute(CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED) != 0,
        rank: attribute(CU_DEVICE_P2P_ATTRIBUTE_PERFORMANCE_RANK) as u32,
    });
}
