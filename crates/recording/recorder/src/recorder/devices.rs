//! Gives each GPU one id, whatever ordinal each process knows it by.

use std::collections::{HashMap, HashSet};

use gpureel_format::fact::{Device, Link};
use gpureel_format::{DeviceId, Text};

use super::output::Writer;

/// A process cannot have an ordinal as high as this.
const MAX_ORDINALS: u32 = 4096;

/// The file's devices.
#[derive(Default)]
pub struct Devices {
    count: u32,
    /// By UUID and PCI address. The partitions of one card may share a UUID.
    by_identity: HashMap<(Text, Text), DeviceId>,
    described: HashSet<DeviceId>,
    linked: HashSet<(DeviceId, DeviceId)>,
}

impl Devices {
    fn add(&mut self) -> DeviceId {
        self.count += 1;
        DeviceId(self.count - 1)
    }
}

/// One process's ordinals.
#[derive(Default)]
pub struct Ordinals {
    ids: Vec<Option<DeviceId>>,
    /// Links with an end that has not been described yet.
    early_links: HashMap<(DeviceId, DeviceId), Link>,
}

impl Ordinals {
    fn place(&mut self, ordinal: DeviceId) -> Option<&mut Option<DeviceId>> {
        if ordinal.0 < MAX_ORDINALS && ordinal.0 as usize >= self.ids.len() {
            self.ids.resize(ordinal.0 as usize + 1, None);
        }
        self.ids.get_mut(ordinal.0 as usize)
    }

    /// The file's id for an ordinal. One that has not been described is taken for a device of its own.
    #[inline]
    pub fn id(&mut self, ordinal: DeviceId, devices: &mut Devices) -> Option<DeviceId> {
        Some(*self.place(ordinal)?.get_or_insert_with(|| devices.add()))
    }

    /// Takes in a device whose `id` is an ordinal.
    pub fn describe(&mut self, device: Device, devices: &mut Devices, writer: &mut Writer<'_>) -> Option<()> {
        let identity = (device.uuid, device.pci_address);
        let known = devices.by_identity.get(&identity).copied();
        let id = *self.place(device.id)?.get_or_insert_with(|| known.unwrap_or_else(|| devices.add()));
        if device.uuid != Text::NONE {
            devices.by_identity.entry(identity).or_insert(id);
        }
        if devices.described.insert(id) {
            writer.fact(&Device { id, ..device }.into());
        }
        std::mem::take(&mut self.early_links)
            .into_values()
            .try_for_each(|link| self.link(link, devices, writer))
    }

    /// Takes in a link between two ordinals.
    pub fn link(&mut self, link: Link, devices: &mut Devices, writer: &mut Writer<'_>) -> Option<()> {
        match (*self.place(link.from)?, *self.place(link.to)?) {
            (Some(from), Some(to)) if devices.linked.insert((from, to)) => {
                writer.fact(&Link { from, to, ..link }.into());
            }
            (Some(_), Some(_)) => {}
            _ => {
                self.early_links.insert((link.from, link.to), link);
            }
        }
        Some(())
    }
}
