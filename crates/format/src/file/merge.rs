//! Reads the rows of many chunks in the order of their keys.
//!
//! A chunk is opened only when the merge is about to pass its least key, and each table is dropped after its
//! last row. Chunks are written in nearly the order of their keys, so only a few are open at a time,
//! however long the file is.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use super::allowance;
use super::chunk::{Bounds, Chunk};
use super::column::SpareColumns;
use super::error::{Error, Malformed, Result};
use super::reader::Reel;
use super::table::{RawTable, Table};
use crate::ProcessId;

/// The most memory that the open tables may take.
const MAX_OPEN_BYTES: usize = 2 << 30;

/// The next row of an open table.
struct Cursor {
    key: u64,
    /// Breaks ties, so that the order does not depend on the heap.
    serial: u64,
    row: usize,
    process: ProcessId,
    table: Box<Table>,
}

impl Ord for Cursor {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.key, other.serial).cmp(&(self.key, self.serial))
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor {}

/// Says whether to read a table, or fails if it may be neither read nor skipped.
pub type TableFilter = fn(&RawTable<'_>) -> Result<bool>;

pub struct Merge<'r> {
    reel: &'r Reel,
    wants_table: TableFilter,
    /// The chunks still to open, the next one last.
    unopened: Vec<(&'r Chunk, &'r Bounds)>,
    open: BinaryHeap<Cursor>,
    open_bytes: usize,
    opened: u64,
    spare: SpareColumns,
    /// Whether the row at the top of the heap has been given out.
    top_was_read: bool,
}

impl<'r> Merge<'r> {
    pub fn new(reel: &'r Reel, mut chunks: Vec<(&'r Chunk, &'r Bounds)>, wants_table: TableFilter) -> Self {
        chunks.sort_by_key(|(chunk, bounds)| std::cmp::Reverse((bounds.keys.0, chunk.offset)));
        Merge {
            reel,
            wants_table,
            unopened: chunks,
            open: BinaryHeap::new(),
            open_bytes: 0,
            opened: 0,
            spare: SpareColumns::default(),
            top_was_read: false,
        }
    }

    /// The next row, with its table and process.
    #[inline]
    pub fn read(&mut self) -> Result<Option<(ProcessId, &Table, usize)>> {
        if std::mem::take(&mut self.top_was_read)
            && let Some(mut top) = self.open.peek_mut()
        {
            top.row += 1;
            if top.row < top.table.rows {
                top.key = top.table.key(top.row);
            } else {
                let table = PeekMut::pop(top).table;
                self.open_bytes -= table.heap_bytes();
                table.recycle(&mut self.spare);
            }
        }
        while let Some((chunk, bounds)) =
            self.unopened.pop_if(|(_, bounds)| self.open.peek().is_none_or(|top| bounds.keys.0 < top.key))
        {
            self.open_chunk(chunk, bounds)?;
        }
        self.top_was_read = true;
        Ok(self.open.peek().map(|top| (top.process, &*top.table, top.row)))
    }

    /// The next rows, up to `most`, that lie together in one table.
    pub fn read_run(&mut self, most: usize) -> Result<Option<(ProcessId, &Table, Range<usize>)>> {
        if self.read()?.is_none() {
            return Ok(None);
        }
        // The runner-up of a heap is one of the top's two children.
        let next_smallest = self.open.as_slice().iter().skip(1).take(2).map(|cursor| cursor.key);
        let limit = next_smallest
            .chain(self.unopened.last().map(|(_, bounds)| bounds.keys.0))
            .min()
            .unwrap_or(u64::MAX);
        let mut rows = 0..0;
        if let Some(mut top) = self.open.peek_mut() {
            let end = top.table.rows.min(top.row + most.max(1));
            rows = top.row..(top.row + 1..end).find(|&row| top.table.key(row) >= limit).unwrap_or(end);
            top.row = rows.end - 1;
        }
        Ok(self.open.peek().map(|top| (top.process, &*top.table, rows)))
    }

    fn open_chunk(&mut self, chunk: &Chunk, bounds: &Bounds) -> Result<()> {
        let damaged = |what: Malformed| what.at(chunk.offset);
        let body = self.reel.body(chunk)?;
        for raw in RawTable::split(&body).map_err(damaged)? {
            if !(self.wants_table)(&raw)? {
                continue;
            }
            let table = Box::new(raw.decode(&mut self.spare).map_err(damaged)?);
            if table.rows == 0 {
                continue;
            }
            if table.key(0) < bounds.keys.0 || !table.is_sorted() {
                return Err(damaged(Malformed("a chunk's records are out of order")));
            }
            self.open_bytes += table.heap_bytes();
            if self.open_bytes > allowance::for_file(self.reel.size(), MAX_OPEN_BYTES) {
                return Err(Error::Limit(
                    "chunks that overlap in time take more than 2 GiB, or expand more than 128 times",
                ));
            }
            self.opened += 1;
            self.open.push(Cursor {
                key: table.key(0),
                serial: self.opened,
                row: 0,
                process: bounds.process,
                table,
            });
        }
        Ok(())
    }
}
