//! Writes on a thread of its own, so that one batch of payloads is compressed while the last goes to the disk.

use std::io::{self, IoSlice, Write};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

const BUFFER_BYTES: usize = 256 << 10;
/// Enough for a batch of payloads, each piece of which goes by itself.
const MOST_IN_FLIGHT: usize = 16;

/// A buffer that has been through the thread, how much of it was written, and why no more was.
type Returned = (Vec<u8>, usize, io::Result<()>);

/// An error comes from a later write, or from a flush. Nothing is written after it.
pub struct BackgroundWriter {
    filling: Vec<u8>,
    /// A buffer, and what is written after it.
    full: Sender<[Vec<u8>; 2]>,
    returned: Receiver<Returned>,
    in_flight: usize,
    written: u64,
}

impl BackgroundWriter {
    pub fn new(mut out: impl Write + Send + 'static) -> BackgroundWriter {
        let (full, taken) = mpsc::channel::<[Vec<u8>; 2]>();
        let (give_back, returned) = mpsc::channel();
        thread::spawn(move || {
            for [buffer, tail] in taken {
                let (bytes, outcome) =
                    write_counting(&mut out, &mut [&buffer, &tail].map(|bytes| IoSlice::new(bytes)));
                let has_failed = outcome.is_err();
                if give_back.send((buffer, bytes, outcome)).is_err() || has_failed {
                    return;
                }
            }
        });
        BackgroundWriter { filling: Vec::new(), full, returned, in_flight: 0, written: 0 }
    }

    /// How many bytes are known to have been written.
    pub fn written(&self) -> u64 {
        self.written
    }

    /// Writes `bytes`, with no copy if they are many.
    pub fn take(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        if bytes.len() < BUFFER_BYTES { self.write_all(&bytes) } else { self.turn_over(bytes) }
    }

    fn send(&mut self, tail: Vec<u8>) {
        // If the thread has gone, its error is waiting.
        let _ = self.full.send([std::mem::take(&mut self.filling), tail]);
        self.in_flight += 1;
    }

    fn turn_over(&mut self, tail: Vec<u8>) -> io::Result<()> {
        self.send(tail);
        match self.returned.try_recv() {
            Ok(oldest) => self.reclaim(oldest),
            Err(_) if self.in_flight > MOST_IN_FLIGHT => self.wait_for_oldest(),
            Err(_) => Ok(()),
        }
    }

    fn wait_for_oldest(&mut self) -> io::Result<()> {
        let oldest = self.returned.recv().map_err(|_| io::Error::other("an earlier write failed"))?;
        self.reclaim(oldest)
    }

    /// Has a buffer filled next.
    fn reclaim(&mut self, (mut buffer, bytes, outcome): Returned) -> io::Result<()> {
        buffer.clear();
        self.filling = buffer;
        self.in_flight -= 1;
        self.written += bytes as u64;
        outcome
    }
}

fn write_counting(out: &mut impl Write, mut rest: &mut [IoSlice<'_>]) -> (usize, io::Result<()>) {
    let mut done = 0;
    while rest.iter().any(|slice| !slice.is_empty()) {
        match out.write_vectored(rest) {
            Ok(0) => return (done, Err(io::ErrorKind::WriteZero.into())),
            Ok(bytes) => {
                done += bytes;
                IoSlice::advance_slices(&mut rest, bytes);
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return (done, Err(error)),
        }
    }
    (done, Ok(()))
}

impl Write for BackgroundWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.filling.extend_from_slice(bytes);
        if self.filling.len() >= BUFFER_BYTES {
            self.turn_over(Vec::new())?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.send(Vec::new());
        (0..self.in_flight).try_for_each(|_| self.wait_for_oldest())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn all_arrives_in_order_by_the_time_of_a_flush() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let mut spool = BackgroundWriter::new(file.reopen().unwrap());
        let mut found = Vec::new();
        let pieces = Vec::from_iter(
            (0..90).map(|number| vec![number; [700_001, 56, 200_000][usize::from(number % 3)]]),
        );
        for pair in pieces.chunks(2) {
            spool.write_all(&pair[0]).and_then(|()| spool.take(pair[1].clone())).unwrap();
        }
        spool.flush().unwrap();
        file.read_to_end(&mut found).unwrap();
        assert!(found == pieces.concat() && spool.written() == found.len() as u64);
    }

    #[test]
    fn an_error_comes_later_with_the_count_of_what_fitted() {
        let mut spool = BackgroundWriter::new(io::Cursor::new([0; 10]));
        spool.write_all(&[1; 20]).unwrap();
        assert_eq!(spool.flush().unwrap_err().kind(), io::ErrorKind::WriteZero);
        assert!(spool.written() == 10 && spool.flush().is_err());
    }

    #[test]
    fn a_large_body_reaches_the_output_where_it_lies_and_through_short_writes() {
        struct Places(Sender<(usize, usize)>);
        impl Write for Places {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                let taken = bytes.len().min(BUFFER_BYTES);
                self.0.send((bytes.as_ptr() as usize, taken)).unwrap();
                Ok(taken)
            }

            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
        let (note, noted) = mpsc::channel();
        let body = vec![1; BUFFER_BYTES + 9];
        let mut spool = BackgroundWriter::new(Places(note));
        let place = body.as_ptr() as usize;
        spool.write_all(b"head").and_then(|()| spool.take(body)).and_then(|()| spool.flush()).unwrap();
        assert_eq!(noted.recv().unwrap().1, 4);
        assert_eq!(Vec::from_iter(noted.try_iter()), [(place, BUFFER_BYTES), (place + BUFFER_BYTES, 9)]);
    }
}
