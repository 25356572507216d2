//! A model of a GPU, which lies behind both test doubles.
//!
//! It runs work as late as it may, and in a random order that keeps only to streams and events. So a wait that a capture
//! or a replay leaves out is likely to change the result.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::ops::Range;

pub const PAGE_BYTES: u64 = 256;
/// What new memory holds.
const JUNK: u8 = 0xa5;

#[derive(Clone, Copy)]
pub enum Location {
    Device(u64),
    /// Memory of this process.
    Host(u64),
}

/// The one kernel. It mixes `from` and a number into `to`, so that the order of any two launches shows in the result.
#[derive(Clone, Copy, Debug)]
pub struct Mix {
    pub to: u64,
    pub from: u64,
    pub bytes: u64,
    pub salt: u64,
}

impl Mix {
    pub fn encode(self) -> Vec<u8> {
        [self.to, self.from, self.bytes, self.salt].map(u64::to_le_bytes).concat()
    }

    pub fn decode(arguments: &[u8]) -> Mix {
        let word = |index: usize| u64::from_le_bytes(arguments.as_chunks().0[index]);
        Mix { to: word(0), from: word(1), bytes: word(2), salt: word(3) }
    }
}

/// Stands for all the work that was in a stream when an event was recorded there.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Mark(u64);

pub enum Work {
    Kernel(Mix),
    Copy { to: Location, from: Location, bytes: u64 },
    Fill { to: u64, pattern: Vec<u8>, count: u64 },
    Free(Range<u64>),
    Reach(Mark),
    WaitFor(Mark),
}

pub struct Gpu {
    pages: HashMap<u64, Vec<u8>>,
    /// The host's memory that kernels can reach.
    pub pinned: Vec<Range<u64>>,
    /// Device memory that has been freed, the latest last.
    pub freed: Vec<Range<u64>>,
    streams: BTreeMap<usize, VecDeque<Work>>,
    /// The last mark of each event.
    events: HashMap<usize, Mark>,
    reached: HashSet<Mark>,
    ids: u64,
    random: fastrand::Rng,
}

impl Gpu {
    pub fn new(seed: u64) -> Gpu {
        Gpu {
            pages: HashMap::new(),
            pinned: Vec::new(),
            freed: Vec::new(),
            streams: BTreeMap::new(),
            events: HashMap::new(),
            reached: HashSet::new(),
            // Streams 0 to 2 are special to a capture.
            ids: 16,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// A handle for a stream or an event.
    pub fn new_handle(&mut self) -> usize {
        self.ids += 1;
        self.ids as usize
    }

    pub fn map(&mut self, range: Range<u64>) {
        for page in range.step_by(PAGE_BYTES as usize) {
            assert!(
                self.pages.insert(page, vec![JUNK; PAGE_BYTES as usize]).is_none(),
                "{page:#x} is mapped twice"
            );
        }
    }

    pub fn unmap(&mut self, range: Range<u64>) {
        for page in range.step_by(PAGE_BYTES as usize) {
            self.pages.remove(&page).expect("only mapped memory is unmapped");
        }
    }

    pub fn is_pinned(&self, address: u64) -> bool {
        self.pinned.iter().any(|range| range.contains(&address))
    }

    pub fn is_mapped(&self, address: u64) -> bool {
        self.pages.contains_key(&(address - address % PAGE_BYTES))
    }

    /// Where a kernel finds an address.
    pub fn locate(&self, address: u64) -> Location {
        if self.is_pinned(address) { Location::Host(address) } else { Location::Device(address) }
    }

    fn device_byte(&mut self, address: u64) -> &mut u8 {
        let page = self.pages.get_mut(&(address - address % PAGE_BYTES));
        &mut page.unwrap_or_else(|| panic!("work touches {address:#x}, which is not mapped"))
            [(address % PAGE_BYTES) as usize]
    }

    pub fn read(&mut self, from: Location, bytes: u64) -> Vec<u8> {
        match from {
            Location::Device(start) => {
                (start..start + bytes).map(|address| *self.device_byte(address)).collect()
            }
            Location::Host(start) => {
                // SAFETY: whoever gives the model host memory keeps it until the work has ended.
                unsafe { std::slice::from_raw_parts(start as *const u8, bytes as usize) }.to_vec()
            }
        }
    }

    pub fn write(&mut self, to: Location, data: &[u8]) {
        match to {
            Location::Device(start) => {
                (start..).zip(data).for_each(|(address, &byte)| *self.device_byte(address) = byte)
            }
            // SAFETY: whoever gives the model host memory keeps it until the work has ended.
            Location::Host(start) => unsafe {
                std::ptr::copy_nonoverlapping(data.as_ptr(), start as *mut u8, data.len())
            },
        }
    }

    pub fn enqueue(&mut self, stream: usize, work: Work) {
        self.streams.entry(stream).or_default().push_back(work);
        if self.random.u8(..8) == 0 {
            self.run_one();
        }
    }

    pub fn record_event(&mut self, stream: usize, event: usize) {
        let mark = Mark(self.new_handle() as u64);
        self.events.insert(event, mark);
        self.enqueue(stream, Work::Reach(mark));
    }

    pub fn stream_wait(&mut self, stream: usize, event: usize) {
        if let Some(&mark) = self.events.get(&event) {
            self.enqueue(stream, Work::WaitFor(mark));
        }
    }

    /// Whether an event's work has ended. Asking lets a little work run.
    pub fn poll_event(&mut self, event: usize) -> bool {
        self.run_one();
        self.has_reached(event)
    }

    fn has_reached(&self, event: usize) -> bool {
        self.events.get(&event).is_none_or(|mark| self.reached.contains(mark))
    }

    pub fn wait_for_event(&mut self, event: usize) {
        self.run_until(|gpu| gpu.has_reached(event));
    }

    pub fn wait_for_stream(&mut self, stream: usize) {
        self.run_until(|gpu| !gpu.streams.contains_key(&stream));
    }

    pub fn wait_for_all(&mut self) {
        self.run_until(|gpu| gpu.streams.is_empty());
    }

    fn run_until(&mut self, is_done: impl Fn(&Gpu) -> bool) {
        while !is_done(self) {
            assert!(self.run_one(), "every stream is waiting for another");
        }
    }

    /// Runs the first work of some stream that is not waiting, and gives whether there was one.
    fn run_one(&mut self) -> bool {
        let can_run = |queue: &VecDeque<Work>| !matches!(queue[0], Work::WaitFor(mark) if !self.reached.contains(&mark));
        let ready = Vec::from_iter(
            self.streams.iter().filter(|(_, queue)| can_run(queue)).map(|(&stream, _)| stream),
        );
        let Some(stream) = self.random.choice(ready) else { return false };
        let work = self.streams.get_mut(&stream).and_then(VecDeque::pop_front).unwrap();
        self.streams.retain(|_, queue| !queue.is_empty());
        match work {
            Work::Kernel(Mix { to, from, bytes, salt }) => {
                let (to, from) = (self.locate(to), self.locate(from));
                let mixed =
                    std::iter::zip(self.read(to, bytes), self.read(from, bytes)).map(|(old, input)| {
                        (old.wrapping_mul(31) ^ input.rotate_left(3)).wrapping_add(salt as u8)
                    });
                self.write(to, &Vec::from_iter(mixed));
            }
            Work::Copy { to, from, bytes } => {
                let data = self.read(from, bytes);
                self.write(to, &data);
            }
            Work::Fill { to, pattern, count } => self.write(self.locate(to), &pattern.repeat(count as usize)),
            Work::Free(range) => {
                self.unmap(range.clone());
                self.freed.push(range);
            }
            Work::Reach(mark) => _ = self.reached.insert(mark),
            Work::WaitFor(_) => {}
        }
        true
    }
}
