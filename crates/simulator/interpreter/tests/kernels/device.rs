//! As little of a driver and a runtime as it takes to launch a kernel.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use gpureel_interpreter::{Architecture, Dispatch, Memory, Processor, Span, Stop};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSegment, ObjectSymbol, ObjectSymbolTable, RelocationTarget};

/// Each allocation starts at a multiple of this, and nothing is mapped between them.
const SPACING: u64 = 1 << 32;

/// A GPU's memory, with one code object in it. No GPU address is the same as the host's.
pub struct Device {
    pub architecture: Architecture,
    pub cancel: AtomicBool,
    pub interrupts: Mutex<Vec<u32>>,
    allocations: Mutex<Vec<Allocation>>,
    symbols: HashMap<String, u64>,
    /// From version 5 of the code object, a kernel finds its sizes after its arguments.
    has_hidden_sizes: bool,
}

struct Allocation {
    /// The allocator aligns them to 16 bytes.
    words: Box<[AtomicU32]>,
    writable: bool,
}

// SAFETY: an allocation is made of atomics, and is neither moved nor freed while the device lives.
unsafe impl Memory for Device {
    fn resolve(&self, address: u64) -> Option<Span> {
        let allocations = self.allocations.lock().unwrap();
        let Allocation { words, writable } = allocations.get((address / SPACING).checked_sub(1)? as usize)?;
        let start = address - address % SPACING;
        let gpu = start..start + 4 * words.len() as u64;
        gpu.contains(&address).then(|| Span {
            gpu,
            host: words.as_ptr().cast_mut().cast(),
            writable: *writable,
        })
    }

    fn interrupt(&self, payload: u32) {
        self.interrupts.lock().unwrap().push(payload);
    }
}

impl Device {
    pub fn new(architecture: Architecture) -> Self {
        let cancel = Default::default();
        let interrupts = Default::default();
        let allocations = Default::default();
        let symbols = Default::default();
        Self { architecture, cancel, interrupts, allocations, symbols, has_hidden_sizes: false }
    }

    pub fn with_code(architecture: Architecture, code_object: &Path) -> Self {
        let bytes = std::fs::read(code_object).unwrap();
        let file = ElfFile64::<LittleEndian>::parse(&*bytes).unwrap();
        let end = file.segments().map(|segment| segment.address() + segment.size()).max().unwrap();
        let mut image = vec![0; end.next_multiple_of(4096) as usize];
        for segment in file.segments() {
            let data = segment.data().unwrap();
            image[segment.address() as usize..][..data.len()].copy_from_slice(data);
        }
        // It is the first allocation. All that a linked code object has left to relocate are whole addresses.
        let base = SPACING;
        for (offset, relocation) in file.dynamic_relocations().into_iter().flatten() {
            let symbol = match relocation.target() {
                RelocationTarget::Symbol(index) => {
                    file.dynamic_symbol_table().unwrap().symbol_by_index(index).unwrap().address()
                }
                _ => 0,
            };
            let address = (base + symbol).wrapping_add_signed(relocation.addend());
            image[offset as usize..][..8].copy_from_slice(&address.to_le_bytes());
        }
        let mut device = Self::new(architecture);
        device.upload(image.as_chunks().0.iter().copied().map(u32::from_le_bytes));
        device.symbols =
            file.symbols().map(|symbol| (symbol.name().unwrap().into(), base + symbol.address())).collect();
        device.has_hidden_sizes = file.elf_header().e_ident.abi_version >= 3;
        device
    }

    pub fn allocate(&self, words: impl IntoIterator<Item = u32>, writable: bool) -> u64 {
        let mut allocations = self.allocations.lock().unwrap();
        allocations.push(Allocation { words: words.into_iter().map(AtomicU32::new).collect(), writable });
        allocations.len() as u64 * SPACING
    }

    pub fn upload(&self, words: impl IntoIterator<Item = u32>) -> u64 {
        self.allocate(words, true)
    }

    pub fn zeros(&self, words: usize) -> u64 {
        self.upload(vec![0; words])
    }

    /// Looks at the whole of an allocation.
    pub fn words<R>(&self, address: u64, look: impl FnOnce(&[AtomicU32]) -> R) -> R {
        look(&self.allocations.lock().unwrap()[(address / SPACING - 1) as usize].words)
    }

    pub fn download(&self, address: u64) -> Vec<u32> {
        self.words(address, |words| words.iter().map(|word| word.load(Relaxed)).collect())
    }

    /// Sets up a launch of a kernel whose arguments all have 64 bits. The grid is in work-items.
    pub fn dispatch(&self, kernel: &str, grid: [u32; 3], workgroup: [u16; 3], arguments: &[u64]) -> Dispatch {
        let kernel_object =
            *self.symbols.get(&format!("{kernel}.kd")).unwrap_or_else(|| panic!("no {kernel}"));
        let fixed = |index: usize| {
            self.words(kernel_object, |words| {
                words[(kernel_object % SPACING / 4) as usize + index].load(Relaxed)
            })
        };
        let [x, y, z] = workgroup.map(u32::from);

        let mut kernarg: Vec<u32> =
            arguments.iter().flat_map(|&argument| [argument as u32, (argument >> 32) as u32]).collect();
        if self.has_hidden_sizes {
            kernarg.extend([grid[0] / x, grid[1] / y, grid[2] / z, y << 16 | x]);
            kernarg.extend([(grid[0] % x) << 16 | z, (grid[2] % z) << 16 | (grid[1] % y)]);
        }
        kernarg.resize(kernarg.len() + 64, 0);
        let packet = [0, y << 16 | x, z].into_iter().chain(grid).chain([0; 10]);
        Dispatch {
            kernel_object,
            kernarg: self.allocate(kernarg, false),
            packet: self.allocate(packet, false),
            queue: self.zeros(64),
            id: 0,
            grid,
            workgroup,
            group_segment_bytes: fixed(0),
            private_segment_bytes: fixed(1),
        }
    }

    pub fn run(&self, dispatch: &Dispatch) -> Result<u64, Stop> {
        Processor::new(self.architecture).run(dispatch, self, &self.cancel)
    }

    /// Runs so many workgroups of so many work-items.
    pub fn try_launch(&self, kernel: &str, [groups, size]: [u32; 2], arguments: &[u64]) -> Result<u64, Stop> {
        self.run(&self.dispatch(kernel, [groups * size, 1, 1], [size as u16, 1, 1], arguments))
    }

    pub fn launch(&self, kernel: &str, shape: [u32; 2], arguments: &[u64]) -> u64 {
        self.try_launch(kernel, shape, arguments).unwrap_or_else(|stop| panic!("{kernel}: {stop}"))
    }

    /// What a kernel leaves in so many words, which start as zeros and are its first argument.
    pub fn results(&self, kernel: &str, shape: [u32; 2], words: usize, more: &[u64]) -> Vec<u32> {
        let out = self.zeros(words);
        self.launch(kernel, shape, &[&[out], more].concat());
        self.download(out)
    }
}
