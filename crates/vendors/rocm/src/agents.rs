//! The GPUs, as HSA describes them. HIP's description changes its layout between releases, and HSA's does not.

use std::env;
use std::ffi::CStr;

use crate::api::{Hip, Hsa, Raw, collect};

/// Attributes of an agent.
pub const NAME: u32 = 0;
const DEVICE: u32 = 17;
const BDF: u32 = 0xa006;
pub const PRODUCT_NAME: u32 = 0xa009;
const DOMAIN: u32 = 0xa00f;
const UUID: u32 = 0xa011;
#[cfg(feature = "hooks")]
const DEVICE_IS_CPU: u32 = 0;
const DEVICE_IS_GPU: u32 = 1;

/// A GPU, or a processor.
#[derive(Clone, Copy)]
pub struct Agent<'h> {
    hsa: &'h Hsa,
    pub raw: Raw,
}

impl<'h> Agent<'h> {
    /// Every GPU that HSA can see, whether or not HIP can.
    pub fn all(hsa: &'h Hsa) -> Vec<Agent<'h>> {
        Agent::of_type(hsa, DEVICE_IS_GPU)
    }

    /// The host's processors, one for each node of its memory.
    #[cfg(feature = "hooks")]
    pub fn processors(hsa: &'h Hsa) -> Vec<Agent<'h>> {
        Agent::of_type(hsa, DEVICE_IS_CPU)
    }

    fn of_type(hsa: &'h Hsa, device: u32) -> Vec<Agent<'h>> {
        // SAFETY: the callback and its data go together.
        let all = collect(|visit, data| unsafe { hsa.hsa_iterate_agents(visit, data) });
        all.into_iter()
            .map(|raw| Agent { hsa, raw })
            .filter(|agent| agent.numbers(DEVICE)[0] == device)
            .collect()
    }

    /// An attribute, which is zeros if this release lacks it.
    pub fn numbers(self, attribute: u32) -> [u32; 32] {
        let mut value = [0; 32];
        // SAFETY: no attribute that is asked for is this large.
        unsafe { self.hsa.hsa_agent_get_info(self.raw, attribute, value.as_mut_ptr().cast()) };
        value
    }

    pub fn text(self, attribute: u32) -> String {
        let bytes = self.numbers(attribute).map(u32::to_ne_bytes);
        CStr::from_bytes_until_nul(bytes.as_flattened()).unwrap_or_default().to_string_lossy().into()
    }

    pub fn pci_address(self) -> String {
        let (domain, bdf) = (self.numbers(DOMAIN)[0], self.numbers(BDF)[0]);
        format!("{domain:04x}:{:02x}:{:02x}.{:x}", bdf >> 8 & 0xff, bdf >> 3 & 0x1f, bdf & 7)
    }

    /// Cards that have no UUID all report one placeholder, and go by their place on the bus instead.
    pub fn uuid(self) -> String {
        Some(self.text(UUID))
            .filter(|uuid| !uuid.is_empty() && !uuid.ends_with("XX"))
            .unwrap_or_else(|| self.pci_address())
    }
}

/// The place among `agents` of each of HIP's devices, which a variable can hide or reorder.
pub fn of_hip_devices(hip: &Hip, agents: &[Agent<'_>]) -> Vec<usize> {
    let mut count = 0;
    // SAFETY: the only argument is the output.
    unsafe { hip.hipGetDeviceCount(&raw mut count) };
    // HIP tells only a device's card. Which of the card's partitions it is follows from the variable, or else from HSA's order.
    let mut values =
        ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"].into_iter().filter_map(|name| env::var(name).ok());
    let visible = values.find(|value| !value.is_empty()).unwrap_or_default();
    let uuids = Vec::from_iter(agents.iter().map(|agent| agent.text(UUID)));
    let mut candidates = named_places(&visible, &uuids);
    candidates.extend(0..agents.len());

    let mut places = Vec::new();
    for device in 0..count {
        let mut address = [0; 32];
        // SAFETY: the buffer is passed with its length.
        unsafe { hip.hipDeviceGetPCIBusId(address.as_mut_ptr(), address.len() as i32, device) };
        let address = CStr::from_bytes_until_nul(&address).unwrap_or_default().to_string_lossy();
        let is_on_card =
            |place: usize| card(&agents[place].pci_address()).eq_ignore_ascii_case(card(&address));
        let mut unused = candidates.iter().copied().filter(|place| !places.contains(place));
        let place = unused.clone().find(|&place| is_on_card(place)).or_else(|| unused.next());
        places.push(place.unwrap_or(device as usize));
    }
    places
}

/// A PCI address without its function, which tells a card's partitions apart and which HIP prints as 0.
fn card(pci_address: &str) -> &str {
    pci_address.split('.').next().unwrap_or_default()
}

/// Reads a list of visible devices as HIP does. Each entry is a place or the start of a UUID, and a bad one ends the list.
fn named_places(list: &str, uuids: &[String]) -> Vec<usize> {
    let place = |entry: &str| match entry.contains("GPU-") {
        true => uuids.iter().position(|uuid| uuid.contains(entry)),
        false => (0..uuids.len()).find(|place| place.to_string() == entry),
    };
    list.split(',').map_while(place).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_visible_devices_has_places_and_uuids_and_ends_at_a_bad_entry() {
        let uuids = ["GPU-aa01", "GPU-bb02", "GPU-cc03"].map(String::from);
        assert_eq!(named_places("2,GPU-bb,0", &uuids), [2, 1, 0]);
        assert_eq!(named_places("1,3,0", &uuids), [1]);
        assert!(named_places("", &uuids).is_empty());
    }
}
