//! How much more a capture may write: up to the size that the user has chosen, and short of filling the disk.

use std::fs::File;

use gpureel_ring::Messages;

use super::output::Writer;

/// A tenth of the disk's free space is left to others, or this much if that is less.
const MOST_LEFT_FREE: u64 = 1 << 30;
/// For the facts and events that are written as a recording ends.
const ENDING_BYTES: u64 = 64 << 10;
/// Less room than this is not worth the flush that would find it.
const LEAST_ROOM: u64 = 16 << 10;

pub struct SizeLimit {
    chosen: u64,
    /// The file, if it lies on a disk that tells its free space.
    file: Option<File>,
    left_free: u64,
    /// The lesser of the two limits, as of the last flush.
    bytes: u64,
    /// The size of the messages since then. They take no more than that in the file.
    unflushed: u64,
}

fn free_bytes(file: &File) -> Option<u64> {
    let disk = rustix::fs::fstatvfs(file).ok()?;
    (disk.f_blocks > 0 && file.metadata().ok()?.is_file())
        .then(|| disk.f_bavail.saturating_mul(disk.f_frsize))
}

impl SizeLimit {
    pub fn new(chosen: Option<u64>, file: Option<File>) -> SizeLimit {
        let left_free = file.as_ref().and_then(free_bytes).map_or(0, |free| MOST_LEFT_FREE.min(free / 10));
        let mut limit =
            SizeLimit { chosen: chosen.unwrap_or(u64::MAX), file, left_free, bytes: 0, unflushed: 0 };
        limit.note_flush(0);
        limit
    }

    /// The size that the file is held to.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Whether it is the disk that holds the file to that.
    pub fn is_from_disk(&self) -> bool {
        self.bytes < self.chosen
    }

    /// Whether a flush could show that there is more room.
    pub fn has_unflushed(&self) -> bool {
        self.unflushed > 0
    }

    /// Looks at the disk again, since others write to it too. The file is now `written` long.
    pub fn note_flush(&mut self, written: u64) {
        let free = self.file.as_ref().and_then(free_bytes).unwrap_or(u64::MAX);
        self.bytes = self.chosen.min(written.saturating_add(free.saturating_sub(self.left_free))).max(1);
        self.unflushed = 0;
    }

    /// Gives the length of the first whole messages that are sure to fit, and counts them as taken.
    pub fn take_fitting(&mut self, messages: &[u8], writer: &Writer<'_>) -> usize {
        let used = writer.written() + writer.index_bytes() + self.unflushed + ENDING_BYTES;
        let fitting = match self.bytes.saturating_sub(used) {
            ..LEAST_ROOM => 0,
            room if room >= messages.len() as u64 => messages.len(),
            room => whole_messages_within(messages, room as usize),
        };
        self.unflushed += fitting as u64;
        fitting
    }
}

fn whole_messages_within(messages: &[u8], room: usize) -> usize {
    let mut rest = Messages(messages);
    let mut fitting = 0;
    while rest.next().is_some() && messages.len() - rest.0.len() <= room {
        fitting = messages.len() - rest.0.len();
    }
    fitting
}
