//! The operations that copy, set and check memory.

use std::ops::Range;

use gpureel_format::op::{Download, Fill, Move, SharedChange, StoredResult, Upload, Write};
use gpureel_format::{BLOCK_BYTES, DeviceId, Extent, Handle, Payload};

use super::{Engine, Position};
use crate::comparison::{ExpectedPiece, PieceCheck};
use crate::shared_change::{self, Author};
use crate::{Backend, Difference, End, Error, Result, rows};

/// The stream that an upload goes in.
enum UploadStream {
    Recorded(Handle),
    /// The replay's own stream on this GPU, for a write that is in no recorded stream's order.
    Own(DeviceId),
}

impl<B: Backend> Engine<'_, B> {
    pub(super) fn upload(&mut self, upload: Upload<'_>) -> Result<()> {
        self.upload_payload(UploadStream::Recorded(upload.stream), Extent::of_upload(&upload), upload.data)
    }

    pub(super) fn write(&mut self, write: Write<'_>) -> Result<()> {
        if write.is_left_over && self.is_poisoning {
            return Ok(());
        }
        let bytes = write.data.size().max(write.omitted);
        self.begin_write(Extent::linear(write.address, bytes), write.data)
    }

    /// Starts a write in the replay's own stream. Writes often come in runs, so they are not waited for one by one:
    /// the next operation of another kind waits for them all.
    fn begin_write(&mut self, to: Extent, data: Payload<'_>) -> Result<()> {
        let device = self.or_inconsistent(self.live.device_at(to.address))?;
        if self.pending_writes != Some(device) {
            self.wait_for_writes()?;
        }
        self.pending_writes = Some(device);
        self.upload_payload(UploadStream::Own(device), to, data)
    }

    /// Waits for the writes that [`Engine::begin_write`] has started.
    pub(super) fn wait_for_writes(&mut self) -> Result<()> {
        if let Some(device) = self.pending_writes.take() {
            self.backend.wait_for_stream(&self.memory.own_stream(device).stream)?;
        }
        Ok(())
    }

    /// Uploads a payload in pieces. If its data was left out of the file, this uploads zeros.
    fn upload_payload(&mut self, stream: UploadStream, to: Extent, data: Payload<'_>) -> Result<()> {
        let stream = match stream {
            UploadStream::Recorded(handle) => &self.streams[&handle],
            UploadStream::Own(device) => self.memory.own_stream(device),
        };
        let mut offset = 0;
        let mut upload_next = |bytes: &[u8]| -> Result<()> {
            for piece in bytes.chunks(BLOCK_BYTES) {
                self.progress.step();
                self.staging.upload(&mut self.backend, &self.moved, stream, to, offset, piece)?;
                offset += piece.len() as u64;
            }
            Ok(())
        };
        match data {
            Payload::Blocks(list) => {
                for block in list.iter() {
                    upload_next(&self.reel.block(block)?)?;
                }
            }
            Payload::Inline(bytes) => upload_next(bytes)?,
            Payload::Absent => {
                let zeros = vec![0; BLOCK_BYTES.min(to.bytes as usize)];
                for piece in pieces(0..to.bytes) {
                    upload_next(&zeros[..(piece.end - piece.start) as usize])?;
                }
            }
        }
        Ok(())
    }

    /// Starts the copies of a check, each of which is compared when it arrives. A download that is not to be compared
    /// is left out, since nothing would read it.
    pub(super) fn download(&mut self, download: Download<'_>) -> Result<()> {
        let Some(mut place) = self.place_of_check(download.address, download.bytes) else { return Ok(()) };
        let stream = &self.streams[&download.stream];
        let from = Extent::of_download(&download);
        for expected in ExpectedPiece::split(download.expected, download.kept) {
            let bytes = u64::from(expected.block.len);
            self.progress.step();
            self.staging.download(
                &mut self.backend,
                &self.moved,
                stream,
                from,
                PieceCheck { expected, place, order: download.order, is_linear: download.row_bytes == 0 },
            )?;
            place.offset += bytes;
        }
        Ok(())
    }

    /// Handles a change to shared memory, whose kernel has ended. If the kernel made the change, this compares the memory
    /// with the recording. If another thread of the host made it, this writes it.
    pub(super) fn compare_or_write(&mut self, change: SharedChange<'_>) -> Result<()> {
        let address = change.address;
        let bytes = change.bytes();
        let contents = self.reel.payload(change.contents)?;
        let (before, after) = contents.split_at(contents.len() / 2);
        let mut now = Vec::new();
        self.read(address..address + bytes, |piece| now.extend_from_slice(piece))?;

        let place = self.place_of_check(address, bytes);
        let host_may_have_written = match (&self.known_host_writes, place) {
            (Some(known), Some(place)) => known.binary_search(&place.check).is_ok(),
            _ => true,
        };
        if host_may_have_written && shared_change::author_of(before, after, &now) == Author::Host {
            if let Some(place) = place {
                self.host_writes.push(place.check);
            }
            return self.begin_write(Extent::linear(address, bytes), Payload::Inline(after));
        }
        if let Some(place) = place {
            let check = PieceCheck {
                expected: ExpectedPiece::of_bytes(after),
                place,
                order: change.order,
                is_linear: true,
            };
            self.staging.results.compare(self.reel, check, &now)?;
        }
        Ok(())
    }

    /// Compares memory with the stored result of a launch that has ended, and puts that result in its place.
    pub(super) fn restore(&mut self, result: StoredResult<'_>) -> Result<()> {
        let stored = self.reel.payload(result.data)?;
        let place = Extent::linear(result.address, stored.len() as u64);
        let mut now = Vec::new();
        self.read(place.hull(), |piece| now.extend_from_slice(piece))?;
        let is_same = now == stored;
        if self.position.compares_results {
            if self.is_poisoning {
                forgive_unwritten_words(&stored, &mut now);
            }
            self.judge.compare(&result, &stored, &now)?;
        }
        if is_same { Ok(()) } else { self.begin_write(place, Payload::Inline(&stored)) }
    }

    /// What to report if the current operation differs, or `None` if it is not a check that is to be compared.
    fn place_of_check(&self, address: u64, bytes: u64) -> Option<Difference> {
        let Position { launch, check, .. } = self.position;
        check.map(|check| Difference {
            check: check.number,
            address,
            bytes,
            offset: 0,
            since_launch: check.since_launch,
            after_launch: launch,
        })
    }

    pub(super) fn copy_on_device(&mut self, copy: Move) -> Result<()> {
        let [destination, source] = Extent::of_move(&copy);
        let side = |extent: Extent| (End::Device(self.moved.forward.address(extent.address)), extent.pitch);
        let stream = &self.streams[&copy.stream].stream;
        for block in destination.blocks(0..copy.bytes) {
            rows::copy(&mut self.backend, stream, side(destination), side(source), block)?;
        }
        Ok(())
    }

    pub(super) fn memset(&mut self, recorded: Fill) -> Result<()> {
        let memset = Fill { address: self.moved.forward.address(recorded.address), ..recorded };
        Ok(rows::memset(&mut self.backend, &self.streams[&memset.stream].stream, &memset)?)
    }

    /// Reads the memory at recorded addresses, and gives it to `take` a piece at a time. It waits for no recorded stream.
    pub fn read(&mut self, range: Range<u64>, mut take: impl FnMut(&[u8])) -> Result<()> {
        let outside = |_| {
            Error::NotInFile(format!(
                "{:#x}..{:#x} is not all in memory that exists now",
                range.start, range.end
            ))
        };
        let extent = Extent::linear(range.start, range.end.saturating_sub(range.start));
        self.live.covers(extent).map_err(outside)?;
        for piece in pieces(range.clone()) {
            let device = self.live.device_at(piece.start).map_err(outside)?;
            let stream = &self.memory.own_stream(device).stream;
            take(self.staging.read(&mut self.backend, &self.moved, stream, piece)?);
        }
        Ok(())
    }
}

/// Takes a word that still holds poison for what the recording had there. Nothing has written it, and that alone is no fault.
fn forgive_unwritten_words(stored: &[u8], now: &mut [u8]) {
    for (stored, now) in stored.chunks(2).zip(now.chunks_mut(2)) {
        if now.iter().all(|&byte| byte == u8::MAX) {
            now.copy_from_slice(stored);
        }
    }
}

/// Cuts a range into pieces of at most [`BLOCK_BYTES`].
fn pieces(Range { start, end }: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    (start..end).step_by(BLOCK_BYTES).map(move |start| start..end.min(start + BLOCK_BYTES as u64))
}
