//! From a log to events. Instrumented code shares its memory with a program that may be at fault, so nothing in the
//! log is trusted.

use std::collections::HashMap;
use std::io::{self, Write};

use gpureel_format::event::{Access, AccessKind, Inspection, Step};
use gpureel_format::{Dim3, ProcessId, Text, Time, Writer};

use crate::log::{
    ENTRIES_AT, InstructionClass, Kind, Launch, Log, Note, Region, SLOT_BYTES, TOTALS_AT, Totals, head, total,
};
use crate::sites::Sites;

/// Where a launch of the log belongs in a file.
pub struct Place {
    /// Its process.
    pub process: ProcessId,
    /// Its number.
    pub launch: u64,
    /// When it began.
    pub start: Time,
    /// The memory that existed.
    pub regions: Vec<Region>,
    /// The instructions that the hardware counted over it, or 0.
    pub counted_instructions: u64,
}

/// What a probe logged for one wave: a request, with an address for each active lane, or a step.
#[derive(Clone, Copy)]
struct Entry<'a> {
    head: &'a [[u8; 4]; head::BYTES as usize / 4],
    addresses: &'a [[u8; 8]],
}

impl<'a> Entry<'a> {
    /// Takes the next entry from the front. A wave that was killed leaves zeros.
    fn take(bytes: &mut &'a [u8]) -> Option<Entry<'a>> {
        while *bytes.first_chunk()? == [0; 8] {
            *bytes = &bytes[8..];
        }
        let (head, rest) = bytes.split_at_checked(head::BYTES as usize)?;
        let entry = Entry { head: head.as_chunks().0.first_chunk()?, addresses: &[] };
        let count = if entry.kind().is_some() { entry.lanes().count_ones() } else { 0 };
        let (addresses, rest) = rest.split_at_checked(8 * count as usize)?;
        *bytes = rest;
        Some(Entry { addresses: addresses.as_chunks().0, ..entry })
    }

    fn word(self, place: u32) -> u32 {
        u32::from_le_bytes(self.head[place as usize])
    }

    /// `None` for a step.
    fn kind(self) -> Option<AccessKind> {
        AccessKind::ALL
            .get(usize::from(self.head[head::KIND as usize][0].wrapping_sub(Kind::Load as u8)))
            .copied()
    }

    /// The mask of the active lanes.
    fn lanes(self) -> u64 {
        u64::from(self.word(head::LANES + 1)) << 32 | u64::from(self.word(head::LANES))
    }

    fn block(self) -> Dim3 {
        [0, 1, 2].map(|axis| self.word(head::BLOCK + axis))
    }

    /// The width and height of its block, which is smaller where an AMD grid ends, and the index of its first thread.
    fn first_thread(self, launch: &Launch) -> (u32, u32, u32) {
        let [width, height] = [0, 1].map(|axis| {
            let rest =
                launch.threads[axis].saturating_sub(self.block()[axis].saturating_mul(launch.block[axis]));
            if rest == 0 { launch.block[axis] } else { rest.min(launch.block[axis]) }.clamp(1, 1024)
        });
        let [x, y, z] = [0, 10, 20].map(|shift| self.word(head::THREAD) >> shift & 0x3ff);
        (width, height, x + width * (y + height * z))
    }
}

/// What lies at one program counter.
#[derive(Clone, Copy)]
struct SiteText {
    instruction: Text,
    file: Text,
    line: u32,
}

struct Converter<'a, 'w, W> {
    writer: &'w mut Writer<W>,
    /// By image and kernel name: the kernel's sites, and the text of those that have been looked up.
    sites: HashMap<(u64, String), (Sites<'a>, HashMap<u32, SiteText>)>,
    /// By their offsets in the log.
    images: HashMap<u64, &'a [u8]>,
    is_cut: bool,
}

/// Writes all that a log holds. `place` is given each launch and its process's memory, and may leave the launch out.
pub fn convert<E: From<io::Error>>(
    log: &Log,
    writer: &mut Writer<impl Write>,
    mut place: impl FnMut(&Launch, &[Region]) -> Result<Option<Place>, E>,
) -> Result<(), E> {
    let bytes = std::fs::read(log.path())?;
    let (mapped, mut notes) = bytes
        .split_at_checked(log.mapped_bytes() as usize)
        .ok_or(io::Error::other("the log was truncated"))?;
    let word = |at: u64| u64::from_le_bytes(mapped[at as usize..].as_chunks().0[0]);
    let mut rest = &mapped[ENTRIES_AT as usize..][..word(0).min(log.options.bytes) as usize];
    let mut entries = HashMap::<u32, Vec<_>>::new();
    while let Some(entry) = Entry::take(&mut rest) {
        entries.entry(entry.word(head::SLOT)).or_default().push(entry);
    }

    let sites = HashMap::new();
    let images = HashMap::new();
    let mut regions = HashMap::new();
    let mut converter = Converter { writer, sites, images, is_cut: word(0) > log.options.bytes };
    while let Ok((note, rest)) = postcard::take_from_bytes(notes) {
        match note {
            Note::Image(image) => {
                let offset = bytes.len() - notes.len();
                converter.images.insert(offset as u64, image);
            }
            Note::Regions(pid, all) => {
                regions.insert(pid, all);
            }
            Note::Launch(launch) => {
                let slot =
                    Some(launch.slot).filter(|&slot| launch.skipped.is_none() && slot < crate::log::SLOTS);
                let totals = slot.map(|slot| {
                    std::array::from_fn(|at| word(TOTALS_AT + u64::from(slot) * SLOT_BYTES + 8 * at as u64))
                });
                let launch_entries = slot.and_then(|slot| entries.remove(&slot)).unwrap_or_default();
                if let Some(place) = place(&launch, regions.get(&launch.pid).map_or(&[], Vec::as_slice))? {
                    converter.write_launch(&launch, place, totals.unwrap_or_default(), &launch_entries)?;
                }
            }
        }
        notes = rest;
    }
    Ok(())
}

impl<W: Write> Converter<'_, '_, W> {
    /// Writes a launch's totals, and then an event for each of its accesses and steps.
    fn write_launch(
        &mut self,
        note: &Launch,
        place: Place,
        totals: Totals,
        entries: &[Entry<'_>],
    ) -> io::Result<()> {
        let Place { process, launch, start, mut regions, counted_instructions } = place;
        let writer = &mut *self.writer;
        regions.sort_by_key(|region| (region.address, std::cmp::Reverse(region.bytes)));
        let mut kept = [0; 4];
        let mut kept_bytes = 0;
        for (entry, kind) in entries.iter().filter_map(|entry| Some((entry, entry.kind()?))) {
            kept[kind as usize] += entry.addresses.len() as u64;
            kept_bytes += entry.addresses.len() as u64 * u64::from(entry.word(head::KIND) >> 8);
        }
        let image = self.images.get(&note.image).copied().unwrap_or_default();
        let (sites, known) = (self.sites.entry((note.image, note.kernel.clone())))
            .or_insert_with(|| (Sites::new(image, &note.kernel), HashMap::new()));
        // A wave that faults never adds to the totals.
        let accesses: [u64; 4] = std::array::from_fn(|kind| totals[kind].max(kept[kind]));
        let mut instructions = [0u64; 4];
        for class in InstructionClass::ALL {
            instructions[class.unit()] = instructions[class.unit()].saturating_add(totals[class.total()]);
        }
        let inspection = Inspection {
            start,
            duration: 0,
            launch,
            kernel: writer.intern(note.kernel.as_bytes()),
            skipped: writer.intern(note.skipped.as_deref().unwrap_or_default().as_bytes()),
            accesses,
            bytes: totals[total::BYTES].max(kept_bytes),
            dropped: (0..4).fold(0, |sum, kind| (accesses[kind] - kept[kind]).saturating_add(sum)),
            is_cut: self.is_cut,
            unseen: totals[total::UNSEEN].max(sites.tensor_copies),
            instructions,
            counted_instructions,
        };
        writer.event(process, &inspection.into())?;

        let mut request = 0;
        let mut step_numbers = 1..;
        for &entry in entries {
            let pc = entry.word(head::PC);
            let size = entry.word(head::KIND) >> 8;
            let block = entry.block();
            let SiteText { instruction, file, line } = *known.entry(pc).or_insert_with(|| {
                let text = sites.instruction(pc.into());
                let (file, line) = sites.source(pc.into()).unwrap_or_default();
                let instruction = writer.intern(text.unwrap_or_default().as_bytes());
                SiteText { instruction, file: writer.intern(file.as_bytes()), line }
            });
            let pc = pc.into();
            let lanes = entry.lanes();
            let (width, height, first) = entry.first_thread(note);
            let Some(kind) = entry.kind() else {
                let step = step_numbers.next().unwrap_or_default();
                let wave = first / 64;
                let event = Step {
                    start,
                    duration: 0,
                    launch,
                    step,
                    block,
                    wave,
                    lanes,
                    pc,
                    instructions: size,
                    file,
                    line,
                };
                writer.event(process, &event.into())?;
                continue;
            };
            request += 1;
            let shared = Access {
                start,
                launch,
                request,
                kind,
                bytes: size,
                block,
                pc,
                instruction,
                file,
                line,
                ..Access::default()
            };
            for (lane, address) in (0..64).filter(|lane| lanes >> lane & 1 != 0).zip(entry.addresses) {
                let index = first + lane;
                let address = u64::from_le_bytes(*address);
                let mut access = Access {
                    address,
                    thread: [index % width, index / width % height, index / width / height],
                    ..shared
                };
                if let Some(region) = region_holding(&regions, address, size) {
                    access.allocation = region.address;
                    access.allocation_bytes = region.bytes;
                    access.variable =
                        region.name.as_ref().map_or(Text::NONE, |name| writer.intern(name.as_bytes()));
                }
                writer.event(process, &access.into())?;
            }
        }
        Ok(())
    }
}

/// The region in which an access begins, if its end is in one too. A module holds its variables, and a tensor can
/// run on from one mapping into the next.
fn region_holding(regions: &[Region], address: u64, bytes: u32) -> Option<&Region> {
    let at = |address: u64| {
        let before = regions[..regions.partition_point(|region| region.address <= address)].iter().rev();
        let mut candidates = before.clone().take(1).chain(before.take_while(|region| region.name.is_some()));
        candidates.find(|region| address - region.address < region.bytes)
    };
    at(address).filter(|_| at(address.saturating_add(u64::from(bytes).saturating_sub(1))).is_some())
}
