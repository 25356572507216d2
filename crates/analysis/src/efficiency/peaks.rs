//! The most that a GPU can do, from its vendor's data sheet: dense, and at its boost clock.

use gpureel_format::fact::Device;
use gpureel_format::{Element, Reel};

/// Words that its name has; TFLOP/s of matrix products in f32, TF32, f16 and fp8, or 0 for none; and GB/s. The first that fits counts.
const MODELS: [(&str, [f64; 4], f64); 15] = [
    ("B200", [75.0, 1100.0, 2250.0, 4500.0], 7700.0),
    ("H200 NVL", [60.0, 417.0, 835.0, 1671.0], 4800.0),
    ("H200", [67.0, 494.0, 989.0, 1979.0], 4800.0),
    ("H100 NVL", [60.0, 417.0, 835.0, 1671.0], 3900.0),
    ("H100 PCIe", [51.0, 378.0, 756.0, 1513.0], 2000.0),
    ("H100", [67.0, 494.0, 989.0, 1979.0], 3350.0),
    ("A100 80GB PCIe", [19.5, 156.0, 312.0, 0.0], 1935.0),
    ("A100 80GB", [19.5, 156.0, 312.0, 0.0], 2039.0),
    ("A100 40GB", [19.5, 156.0, 312.0, 0.0], 1555.0),
    ("A100", [19.5, 156.0, 312.0, 0.0], 0.0),
    ("V100 PCIe", [14.0, 0.0, 112.0, 0.0], 900.0),
    ("V100", [15.7, 0.0, 125.0, 0.0], 900.0),
    ("MI325X", [163.4, 653.7, 1307.4, 2614.9], 6000.0),
    ("MI300X", [163.4, 653.7, 1307.4, 2614.9], 5300.0),
    ("MI210", [45.3, 0.0, 181.0, 0.0], 1638.0),
];
/// Parts of the names of kernels that multiply f32 as TF32.
const TF32_KERNELS: [&str; 3] = ["tf32", "s1688", "nvjet"];

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Peaks {
    teraflops: [f64; 4],
    gigabytes: f64,
}

impl Peaks {
    pub fn of(reel: &Reel, device: &Device) -> Peaks {
        let name = reel.text(device.name);
        let has = |wanted: &str| name.split([' ', '-']).any(|word| word.eq_ignore_ascii_case(wanted));
        // The data sheet is of a whole, real GPU.
        if device.simulated || has("MIG") {
            return Peaks::default();
        }
        // Memory moves data on both edges of its clock.
        let by_clock = 2.0 * f64::from(device.memory_clock_khz) * f64::from(device.memory_bus_bits) / 8e6;
        let model = MODELS.iter().find(|(words, ..)| words.split(' ').all(has));
        let (teraflops, gigabytes) =
            model.map_or_else(Default::default, |&(_, teraflops, gigabytes)| (teraflops, gigabytes));
        let is_nvidia = device.vendor == gpureel_format::fact::Vendor::Nvidia;
        Peaks { teraflops, gigabytes: if gigabytes == 0.0 && is_nvidia { by_clock } else { gigabytes } }
    }

    /// For factors of a type, in the kernel of this name.
    pub fn flops_per_second(&self, element: Element, kernel: &str) -> Option<f64> {
        let column = match element {
            Element::F32 => usize::from(TF32_KERNELS.iter().any(|part| kernel.contains(part))),
            Element::F16 | Element::Bf16 => 2,
            Element::F8e4m3 | Element::F8e5m2 | Element::F8e4m3fnuz | Element::F8e5m2fnuz => 3,
            _ => return None,
        };
        Some(self.teraflops[column] * 1e12).filter(|&peak| peak > 0.0)
    }

    pub fn bytes_per_second(&self) -> Option<f64> {
        Some(self.gigabytes * 1e9).filter(|&peak| peak > 0.0)
    }
}
