//! The file in memory that all the processes of one run write to. It outlives a program that crashes.
//!
//! It has a header, the totals of each launch, the entries, and then notes from the host. All but the notes are mapped
//! for an AMD GPU, so a process keeps no descriptor and drains nothing.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rustix::fs::FlockOperation;
use serde::{Deserialize, Serialize};

/// Gives the log's path to a program, and so asks for instrumentation.
pub const VARIABLE: &str = "GPUREEL_MEMTRACE";

/// How many launches can be instrumented.
pub const SLOTS: u32 = 1 << 16;
/// The room for one launch's totals.
pub const SLOT_BYTES: u64 = 256;
/// Where the totals begin. The header's first word counts the bytes of entries that were asked for.
pub const TOTALS_AT: u64 = 4096;
/// Where the entries begin.
pub const ENTRIES_AT: u64 = TOTALS_AT + SLOTS as u64 * SLOT_BYTES;
/// The most room that they can have.
pub const MOST_BYTES: u64 = 2 << 30;
const SLOTS_TAKEN_AT: u64 = 64;
const OPTIONS_AT: u64 = 128;
const OPTIONS_BYTES: usize = (TOTALS_AT - OPTIONS_AT) as usize;

/// An entry's head. For an access, the address of each active lane follows it.
pub mod head {
    /// Its size.
    pub const BYTES: u32 = 40;
    /// This dword has the [`Kind`](super::Kind) in its low byte, and above that each lane's bytes or the step's
    /// instructions. It is never zero.
    pub const KIND: u32 = 0;
    /// The launch's slot.
    pub const SLOT: u32 = 1;
    /// The instruction's place in its code.
    pub const PC: u32 = 2;
    /// The position of the wave's first thread, with ten bits for each axis.
    pub const THREAD: u32 = 3;
    /// The active lanes, in two dwords.
    pub const LANES: u32 = 4;
    /// The block's position, in three.
    pub const BLOCK: u32 = 6;
}

/// What an entry is of. Its number less one is the place of an access's total.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are enough")]
pub enum Kind {
    Load = 1,
    Store = 2,
    Atomic = 3,
    ScalarLoad = 4,
    /// A wave has begun a run of instructions with no branch.
    Step = 5,
}

impl Kind {
    /// The place among the totals of the bytes of this kind of access.
    pub const fn bytes_total(self) -> usize {
        total::BYTES_BY_KIND + self as usize - Kind::Load as usize
    }
}

/// The classes in which the probes on AMD count instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstructionClass {
    /// Scalar arithmetic, comparisons and moves.
    ScalarArithmetic,
    /// Branches, calls and returns, taken or not.
    Branch,
    /// The other scalar instructions, such as waits and barriers.
    Control,
    /// Vector arithmetic, but for the matrix instructions.
    VectorArithmetic,
    /// MFMA and SMFMAC.
    Matrix,
    /// Those of the scalar memory unit.
    ScalarMemory,
    /// `ds_*`.
    Lds,
    /// Flat, global, scratch, buffer and image loads.
    VectorRead,
    /// Their stores and atomics.
    VectorWrite,
    /// Those that act on a cache, and those that the decoder does not know.
    OtherVectorMemory,
}

impl InstructionClass {
    /// Every class.
    pub const ALL: [Self; 10] = [
        Self::ScalarArithmetic,
        Self::Branch,
        Self::Control,
        Self::VectorArithmetic,
        Self::Matrix,
        Self::ScalarMemory,
        Self::Lds,
        Self::VectorRead,
        Self::VectorWrite,
        Self::OtherVectorMemory,
    ];

    /// Its place among the totals.
    pub const fn total(self) -> usize {
        total::INSTRUCTIONS + self as usize
    }

    /// Its place among a file's four counts: of scalar, vector, matrix and memory instructions.
    pub const fn unit(self) -> usize {
        match self {
            Self::ScalarArithmetic | Self::Branch | Self::Control => 0,
            Self::VectorArithmetic => 1,
            Self::Matrix => 2,
            Self::ScalarMemory
            | Self::Lds
            | Self::VectorRead
            | Self::VectorWrite
            | Self::OtherVectorMemory => 3,
        }
    }
}

/// All that was counted over a launch.
pub type Totals = [u64; total::COUNT];

/// The places of a launch's other totals, each of 64 bits.
pub mod total {
    /// Of all accesses.
    pub const BYTES: usize = 4;
    /// Instructions that may reach global memory unseen, and jumps into code that was not instrumented.
    pub const UNSEEN: usize = 5;
    /// On AMD, the waves.
    pub const WAVES: usize = 6;
    /// On AMD, the bytes of each kind of access, in four places.
    pub const BYTES_BY_KIND: usize = 7;
    /// On AMD, a place for each [`InstructionClass`](super::InstructionClass).
    pub const INSTRUCTIONS: usize = 11;
    /// How many there are.
    pub const COUNT: usize = INSTRUCTIONS + super::InstructionClass::ALL.len();
}

/// What the user has asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Options {
    /// The first launch and the last.
    pub launches: (u64, u64),
    /// If there are any, only these launches are wanted. They are in rising order.
    pub chosen: Vec<u64>,
    /// The room for entries.
    pub bytes: u64,
    /// Whether steps are logged.
    pub steps: bool,
}

impl Options {
    /// For counters, which need the totals of these launches and no entries.
    pub fn totals_only(launches: (u64, u64)) -> Options {
        Options { launches, chosen: Vec::new(), bytes: 0, steps: false }
    }
}

/// Memory that a kernel may touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names are enough")]
pub struct Region {
    pub address: u64,
    pub bytes: u64,
    /// Set for a module's own memory.
    pub name: Option<String>,
}

/// What a module's memory is called where it is no variable's.
pub const MODULE: &str = "(module)";

/// A launch that was asked for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Launch {
    /// The process.
    pub pid: u32,
    /// The id of its call, and how many kernels that had issued before it.
    pub call: (u64, u32),
    /// Its number, unless another thread's launch came between.
    pub number: u64,
    /// The kernel's mangled name.
    pub kernel: String,
    /// The size of its grid, in threads, as far as that is below 2³².
    pub threads: [u32; 3],
    /// The size of a block.
    pub block: [u32; 3],
    /// Where its code was noted.
    pub image: u64,
    /// Its slot, unless it was skipped.
    pub slot: u32,
    /// Why it was not instrumented.
    pub skipped: Option<String>,
}

/// What the host tells.
#[derive(Serialize, Deserialize)]
pub enum Note<'a> {
    /// A code object or a cubin.
    Image(&'a [u8]),
    /// All of a process's memory from now on.
    Regions(u32, Vec<Region>),
    /// A launch.
    Launch(Launch),
}

/// A program's way to the log.
pub struct Log {
    path: PathBuf,
    /// What is wanted.
    pub options: Options,
}

fn word(file: &File, at: u64) -> io::Result<u64> {
    let mut bytes = [0; 8];
    file.read_exact_at(&mut bytes, at).map(|()| u64::from_le_bytes(bytes))
}

impl Log {
    /// Makes a log. It lasts as long as the file.
    #[cfg(target_os = "linux")]
    pub fn create(options: Options) -> io::Result<(Log, File)> {
        use std::os::fd::AsRawFd;

        let file = File::from(rustix::fs::memfd_create("gpureel-memtrace", rustix::fs::MemfdFlags::CLOEXEC)?);
        let header = postcard::to_stdvec(&options).map_err(io::Error::other)?;
        if header.len() > OPTIONS_BYTES {
            return Err(io::Error::other("too many launches were chosen"));
        }
        let log =
            Log { path: format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into(), options };
        file.set_len(log.mapped_bytes())?;
        file.write_all_at(&header, OPTIONS_AT)?;
        Ok((log, file))
    }

    /// The log that [`VARIABLE`] names, if it is set and can be read.
    pub fn from_environment(fail: impl FnOnce(&str)) -> Option<Log> {
        let path = PathBuf::from(std::env::var_os(VARIABLE)?);
        let mut bytes = [0; OPTIONS_BYTES];
        let read = File::open(&path).and_then(|file| file.read_exact_at(&mut bytes, OPTIONS_AT));
        let options = read.and_then(|()| postcard::from_bytes(&bytes).map_err(io::Error::other));
        let explain = |error| fail(&format!("memtrace's log, {}, cannot be read: {error}", path.display()));
        Some(Log { options: options.map_err(explain).ok()?, path })
    }

    /// The launches that have been noted.
    pub fn launches(&self) -> io::Result<Vec<Launch>> {
        let bytes = std::fs::read(self.path())?;
        let mut launches = Vec::new();
        let mut notes = bytes.get(self.mapped_bytes() as usize..).unwrap_or_default();
        while let Ok((note, rest)) = postcard::take_from_bytes(notes) {
            if let Note::Launch(launch) = note {
                launches.push(launch);
            }
            notes = rest;
        }
        Ok(launches)
    }

    /// What the waves that have ended counted in a slot.
    pub fn totals(&self, slot: u32) -> io::Result<Totals> {
        let mut words = [[0; 8]; total::COUNT];
        self.open()?.read_exact_at(words.as_flattened_mut(), TOTALS_AT + u64::from(slot) * SLOT_BYTES)?;
        Ok(words.map(u64::from_le_bytes))
    }

    /// The value of [`VARIABLE`].
    pub fn path(&self) -> &std::path::Path {
        &self.path
    }

    /// The size of all that comes before the notes.
    pub fn mapped_bytes(&self) -> u64 {
        (ENTRIES_AT + self.options.bytes).next_multiple_of(4096)
    }

    /// Whether a launch is to be instrumented.
    pub fn wants(&self, launch: u64) -> bool {
        let Options { launches: (first, last), chosen, .. } = &self.options;
        (*first..=*last).contains(&launch) && (chosen.is_empty() || chosen.binary_search(&launch).is_ok())
    }

    /// Opens it, and keeps other processes out until the file is closed.
    pub fn lock(&self) -> io::Result<File> {
        let file = self.open()?;
        rustix::io::retry_on_intr(|| rustix::fs::flock(&file, FlockOperation::LockExclusive))?;
        Ok(file)
    }

    /// Opens it, to be mapped.
    pub fn open(&self) -> io::Result<File> {
        File::options().read(true).write(true).open(&self.path)
    }

    /// Adds a note, and gives its place.
    pub fn note(&self, note: &Note<'_>) -> io::Result<u64> {
        let bytes = postcard::to_stdvec(note).map_err(io::Error::other)?;
        let mut file = self.lock()?;
        let place = file.seek(SeekFrom::End(0))?;
        file.write_all(&bytes).map(|()| place)
    }

    /// Takes a slot. The error is a reason to skip the launch.
    pub fn take_slot(&self) -> Result<u32, String> {
        let taken = self.lock().and_then(|file| {
            let taken = word(&file, SLOTS_TAKEN_AT)?;
            file.write_all_at(&(taken + 1).to_le_bytes(), SLOTS_TAKEN_AT).map(|()| taken)
        });
        match taken.map_err(|error| format!("the log cannot be written: {error}"))? {
            slot if slot < SLOTS.into() => Ok(slot as u32),
            _ => Err(format!("only {SLOTS} launches can be instrumented in one run")),
        }
    }

    /// The room that is left for entries.
    pub fn room(&self) -> io::Result<u64> {
        Ok(self.options.bytes.saturating_sub(word(&self.lock()?, 0)?))
    }

    /// Adds what a GPU has written elsewhere: a launch's totals, and the first of the `asked` bytes of entries.
    pub fn add(&self, slot: u32, totals: &[u8], entries: &[u8], asked: u64) -> io::Result<()> {
        let file = self.lock()?;
        let used = word(&file, 0)?;
        file.write_all_at(totals, TOTALS_AT + u64::from(slot) * SLOT_BYTES)?;
        let kept = entries.len().min(self.options.bytes.saturating_sub(used) as usize);
        file.write_all_at(&entries[..kept], ENTRIES_AT + used)?;
        file.write_all_at(&used.saturating_add(asked).to_le_bytes(), 0)
    }
}
