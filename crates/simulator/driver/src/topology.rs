//! The KFD's folder in sysfs: one CPU, with each GPU on PCIe, and the GPUs joined to each other by XGMI.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use gpureel_interpreter::{Architecture, LDS_BYTES};

use crate::machine::{self, Device, Machine};

/// The folder, and the link to it.
const ROOTS: [&str; 2] = ["/sys/devices/virtual/kfd/kfd/topology", "/sys/class/kfd/kfd/topology"];

/// Few, because the runtimes size their buffers and their own kernels' grids by this.
const COMPUTE_UNITS: u64 = 8;
const SIMDS_PER_UNIT: u64 = 4;
const FIRST_SIMD_ID: u64 = 0x8000_1000;

const AQL_DOORBELLS: u64 = 2 << 12;
const SRAM_ECC: u64 = 1 << 26;

const SYSTEM_HEAP: u64 = 0;
/// VRAM that the CPU can reach. ROCr expects it of any GPU to which the CPU has a link.
const PUBLIC_VRAM_HEAP: u64 = 1;

const GPU_DATA_CACHE: u64 = 0b1001;

const AMD_VENDOR_ID: u64 = 0x1002;
/// A display controller of no particular kind.
const PCI_CLASS: u64 = 0x03_8000;

const PCIE: u64 = 2;
const XGMI: u64 = 11;

/// The part of a path that lies inside the topology, if it does.
pub fn inside(path: &str) -> Option<&str> {
    let rest = ROOTS.iter().find_map(|root| path.strip_prefix(root))?;
    (rest.is_empty() || rest.starts_with('/')).then(|| rest.trim_matches('/'))
}

/// Where a GPU's files as a PCI device are, if `path` is the link by which RCCL looks for them. A real device can have the
/// same address, so they lie inside the topology, and hide none of its files.
pub fn follow_pci_link(path: &str) -> Option<String> {
    let link = path.strip_prefix("/sys/class/pci_bus/")?;
    let leads_to = |device: &Device| link == format!("0000:{0:02x}/../../0000:{0:02x}:00.0", device.node());
    Some(format!("{}/{}", ROOTS[0], pci_folder(machine::get().devices().find(leads_to)?)))
}

fn pci_folder(device: Device) -> String {
    format!("pci0000:00/0000:{:02x}:00.0", device.node())
}

pub fn pci_device_id(architecture: Architecture) -> u32 {
    match architecture {
        Architecture::Gfx908 => 0x738c,
        Architecture::Gfx90a => 0x740f,
        Architecture::Gfx942 => 0x74a1,
    }
}

/// Every file, by its path inside the topology.
pub struct Topology(BTreeMap<String, String>);

impl Topology {
    pub fn of(machine: &Machine) -> Topology {
        let mut topology = Topology(BTreeMap::from([("generation_id".into(), "1\n".into())]));
        topology
            .add("system_properties".into(), &[("platform_oem", 0), ("platform_id", 0), ("platform_rev", 0)]);
        topology.add_cpu(machine);
        for device in machine.devices() {
            topology.add_gpu(machine, device);
            topology.add_pci_device(machine, device);
        }
        topology
    }

    pub fn file(&self, path: &str) -> Option<&str> {
        self.0.get(path).map(String::as_str)
    }

    /// The names in a folder. There are no empty folders.
    pub fn folder(&self, path: &str) -> BTreeSet<&str> {
        let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
        self.0.keys().filter_map(|file| file.strip_prefix(&prefix)?.split('/').next()).collect()
    }

    fn add_cpu(&mut self, machine: &Machine) {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let system = rustix::system::sysinfo();
        let properties =
            [("cpu_cores_count", cores as u64), ("simd_count", 0), ("max_engine_clk_ccompute", 3000)];
        let links = Vec::from_iter(machine.devices().map(|device| (PCIE, device.node())));
        self.add_node(0, 0, &properties, (SYSTEM_HEAP, system.totalram * u64::from(system.mem_unit)), &links);
    }

    fn add_gpu(&mut self, machine: &Machine, device: Device) {
        let node = device.node();
        let [major, minor, stepping] = machine.architecture.version();
        let in_hive = u64::from(machine.count > 1);
        let caches = [(1, 16), (2, 8192)];
        let properties = [
            ("cpu_cores_count", 0),
            ("simd_count", COMPUTE_UNITS * SIMDS_PER_UNIT),
            ("caches_count", caches.len() as u64),
            ("simd_id_base", FIRST_SIMD_ID),
            ("max_waves_per_simd", 8),
            ("lds_size_in_kb", u64::from(LDS_BYTES >> 10)),
            ("num_gws", 64),
            ("wave_front_size", 64),
            ("array_count", 2),
            ("simd_arrays_per_engine", 1),
            ("cu_per_simd_array", COMPUTE_UNITS / 2),
            ("simd_per_cu", SIMDS_PER_UNIT),
            ("max_slots_scratch_cu", 32),
            ("gfx_target_version", u64::from(major * 10_000 + minor * 100 + stepping)),
            ("vendor_id", AMD_VENDOR_ID),
            ("device_id", pci_device_id(machine.architecture).into()),
            ("domain", 0),
            ("location_id", node << 8),
            ("drm_render_minor", device.render_minor().into()),
            ("hive_id", in_hive),
            ("num_sdma_engines", 2),
            ("num_sdma_xgmi_engines", 2 * in_hive),
            ("num_sdma_queues_per_engine", 8),
            ("num_cp_queues", 24),
            ("max_engine_clk_fcompute", 1700),
            ("fw_version", 200),
            ("capability", AQL_DOORBELLS | SRAM_ECC),
            ("sdma_fw_version", 8),
            ("unique_id", device.gpu_id().into()),
            ("num_xcc", 1),
        ];
        let peers = machine.devices().filter(|&peer| peer != device).map(|peer| (XGMI, peer.node()));
        let links = Vec::from_iter([(PCIE, 0)].into_iter().chain(peers));
        self.add_node(
            node,
            device.gpu_id(),
            &properties,
            (PUBLIC_VRAM_HEAP, machine::get().vram_bytes),
            &links,
        );

        for (index, (level, kibibytes)) in caches.into_iter().enumerate() {
            let cache = [
                ("processor_id_low", FIRST_SIMD_ID),
                ("level", level),
                ("size", kibibytes),
                ("cache_line_size", 64),
                ("type", GPU_DATA_CACHE),
                ("sibling_map", 1),
            ];
            self.add(format!("nodes/{node}/caches/{index}/properties"), &cache);
        }
    }

    fn add_pci_device(&mut self, machine: &Machine, device: Device) {
        let files = [
            ("class", format!("{PCI_CLASS:#08x}")),
            ("vendor", format!("{AMD_VENDOR_ID:#06x}")),
            ("device", format!("{:#06x}", pci_device_id(machine.architecture))),
            ("numa_node", "0".into()),
        ];
        for (name, value) in files {
            self.0.insert(format!("{}/{name}", pci_folder(device)), value + "\n");
        }
    }

    fn add_node(
        &mut self,
        node: u64,
        gpu_id: u32,
        properties: &[(&str, u64)],
        (heap, bytes): (u64, u64),
        links: &[(u64, u64)],
    ) {
        self.0.insert(format!("nodes/{node}/gpu_id"), format!("{gpu_id}\n"));
        let counts = [("mem_banks_count", 1), ("io_links_count", links.len() as u64)];
        self.add(format!("nodes/{node}/properties"), &[properties, &counts].concat());
        let bank = [("heap_type", heap), ("size_in_bytes", bytes), ("width", 4096), ("mem_clk_max", 1600)];
        self.add(format!("nodes/{node}/mem_banks/0/properties"), &bank);
        for (index, &(kind, to)) in links.iter().enumerate() {
            // ROCr takes the weight for a distance: these are the kernel's figures for one hop. The one
            // flag says that the others, all clear, are to be believed, so every link has atomics.
            let weight = if kind == XGMI { 15 } else { 20 };
            let megabytes_per_second = if kind == XGMI { 50_000 } else { 32_000 };
            let link = [
                ("type", kind),
                ("node_from", node),
                ("node_to", to),
                ("weight", weight),
                ("min_bandwidth", megabytes_per_second),
                ("max_bandwidth", megabytes_per_second),
                ("flags", 1),
            ];
            self.add(format!("nodes/{node}/io_links/{index}/properties"), &link);
        }
    }

    fn add(&mut self, path: String, properties: &[(&str, u64)]) {
        let text = self.0.entry(path).or_default();
        for (name, value) in properties {
            let _ = writeln!(text, "{name} {value}");
        }
    }
}
