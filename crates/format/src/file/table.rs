//! A table: the records of one kind in one chunk, as columns.
//!
//! A record's numbers and its byte strings form two separate lists of columns, so either can grow.

use super::column::{self, Numbers, SpareColumns};
use super::error::{Malformed, Parsed};
use super::varint::{self, Input};
use crate::{Family, Sink, Source};

/// A few bytes of constant columns can claim any number of rows, each of which then takes time to read.
const MAX_ROWS: u64 = 1 << 16;
const MAX_COLUMNS: u64 = 256;
/// No record has more columns of either sort than this. Those of a newer writer are checked and dropped.
const KEPT_COLUMNS: u64 = 48;
/// A replay may not skip this table.
const NEEDED: u64 = 1;

/// A table being written.
#[derive(Default)]
pub struct TableBuilder {
    rows: usize,
    /// The first row's numbers.
    firsts: Vec<u64>,
    /// Most columns never differ from the first row, and stay empty.
    columns: Vec<Vec<u64>>,
    /// The byte strings of each row in turn.
    strings: Vec<std::ops::Range<usize>>,
    heap: Vec<u8>,
}

/// The row that is being added.
struct NewRow<'t> {
    table: &'t mut TableBuilder,
    column: usize,
}

impl Sink for NewRow<'_> {
    #[inline(always)]
    fn number(&mut self, value: u64) {
        let table = &mut *self.table;
        let place = self.column;
        self.column += 1;
        match (table.columns.get_mut(place), table.firsts.get(place)) {
            (Some(column), _) if !column.is_empty() => column.push(value),
            (_, Some(&first)) if first == value => {}
            _ => table.begin_column(place, value),
        }
    }

    fn bytes(&mut self, value: &[u8]) {
        let TableBuilder { strings, heap, .. } = &mut *self.table;
        strings.push(heap.len()..heap.len() + value.len());
        heap.extend_from_slice(value);
    }
}

impl TableBuilder {
    /// Takes a column's first value, or the first that differs from that.
    #[cold]
    fn begin_column(&mut self, place: usize, value: u64) {
        if self.rows > 0 {
            self.columns[place].resize(self.rows, self.firsts[place]);
            return self.columns[place].push(value);
        }
        self.firsts.push(value);
        self.columns.resize_with(self.columns.len().max(place + 1), Vec::new);
    }

    /// Adds a row, and gives its first number and the length of its byte strings.
    #[inline]
    pub fn push<'a>(&mut self, record: &impl Family<'a>) -> (u64, usize) {
        let heap = self.heap.len();
        record.put(&mut NewRow { table: self, column: 0 });
        self.rows += 1;
        (*self.columns[0].last().unwrap_or(&self.firsts[0]), self.heap.len() - heap)
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// Empties it, and keeps its memory for the next chunk.
    pub fn clear(&mut self) {
        self.rows = 0;
        self.firsts.clear();
        self.columns.iter_mut().for_each(Vec::clear);
        self.strings.clear();
        self.heap.clear();
    }

    /// Appends the table to a chunk's body, sorted by its first column if `sorted`.
    pub fn encode(&self, kind: u16, needed: bool, sorted: bool, out: &mut Vec<u8>) {
        let keys = &self.columns[0];
        let strings = self.strings.len() / self.rows;
        let mut rows = Vec::from_iter(0..self.rows);
        let is_shuffled = sorted && !keys.is_sorted();
        if is_shuffled {
            rows.sort_by_key(|&row| keys[row]);
        }

        let mut body = Vec::new();
        let mut values = Vec::new();
        for count in [self.rows, self.firsts.len(), strings] {
            varint::put(&mut body, count as u64);
        }
        for (first, column) in self.firsts.iter().zip(&self.columns) {
            let column = match &column[..] {
                [] => std::slice::from_ref(first),
                column if is_shuffled => {
                    values.clear();
                    values.extend(rows.iter().map(|&row| column[row]));
                    &values
                }
                column => column,
            };
            column::encode(column, &mut body);
        }
        for field in 0..strings {
            let ranges = rows.iter().map(|row| self.strings[row * strings + field].clone());
            values.clear();
            values.extend(ranges.clone().map(|range| range.len() as u64));
            column::encode(&values, &mut body);
            for range in ranges {
                body.extend_from_slice(&self.heap[range]);
            }
        }

        for number in [kind.into(), if needed { NEEDED } else { 0 }, body.len() as u64] {
            varint::put(out, number);
        }
        out.extend_from_slice(&body);
    }
}

/// A table in a chunk's body, not yet decoded.
pub struct RawTable<'a> {
    pub kind: u64,
    pub needed: bool,
    body: &'a [u8],
}

impl<'a> RawTable<'a> {
    /// Splits a chunk's body into its tables, of which each kind has at most one, in rising order.
    pub fn split(body: &'a [u8]) -> Parsed<Vec<Self>> {
        let mut input = Input(body);
        let mut tables = Vec::<Self>::new();
        while !input.0.is_empty() {
            let kind = input.number()?;
            let flags = input.number()?;
            if kind > u16::MAX.into() || tables.last().is_some_and(|last| last.kind >= kind) {
                return Err(Malformed("a chunk's tables are out of order"));
            }
            tables.push(RawTable { kind, needed: flags & NEEDED != 0, body: input.sized()? });
        }
        Ok(tables)
    }

    pub fn is_in<'r, F: Family<'r>>(&self) -> bool {
        F::SCHEMAS.iter().any(|schema| u64::from(schema.kind) == self.kind)
    }

    pub fn decode(&self, spare: &mut SpareColumns) -> Parsed<Table> {
        let mut input = Input(self.body);
        let rows = input.number()?;
        let numbers = input.number()?;
        let strings = input.number()?;
        if rows > MAX_ROWS || numbers > MAX_COLUMNS || strings > MAX_COLUMNS {
            return Err(Malformed("a table is larger than the format allows"));
        }
        let rows = rows as usize;
        let numbers = columns(numbers, || column::decode(&mut input, rows, spare))?;
        let strings = columns(strings, || Strings::decode(&mut input, rows))?;
        Ok(Table { kind: self.kind as u16, rows, numbers, strings })
    }
}

fn columns<T>(count: u64, mut decode: impl FnMut() -> Parsed<T>) -> Parsed<Vec<T>> {
    let kept = (0..count.min(KEPT_COLUMNS)).map(|_| decode()).collect::<Parsed<_>>()?;
    (KEPT_COLUMNS..count).try_for_each(|_| decode().map(drop)).map(|()| kept)
}

/// A column of byte strings.
struct Strings {
    /// The length of every string, or where each one ends.
    ends: Numbers,
    heap: Vec<u8>,
}

impl Strings {
    fn decode(input: &mut Input<'_>, rows: usize) -> Parsed<Self> {
        let mut ends = column::decode(input, rows, &mut SpareColumns::default())?;
        let total = match &mut ends {
            Numbers::Constant(len) => len.saturating_mul(rows as u64),
            Numbers::Each(lengths) => lengths.iter_mut().fold(0, |start: u64, len| {
                *len = start.saturating_add(*len);
                *len
            }),
        };
        Ok(Strings { ends, heap: input.bytes(total)?.to_vec() })
    }

    fn get(&self, row: usize) -> &[u8] {
        let (start, end) = match &self.ends {
            Numbers::Constant(len) => (len * row as u64, len * (row as u64 + 1)),
            Numbers::Each(ends) => (row.checked_sub(1).map_or(0, |before| ends[before]), ends[row]),
        };
        &self.heap[start as usize..end as usize]
    }
}

/// A decoded table.
pub struct Table {
    kind: u16,
    pub rows: usize,
    numbers: Vec<Numbers>,
    strings: Vec<Strings>,
}

impl Table {
    /// A row's first number, by which events and operations are sorted.
    #[inline]
    pub fn key(&self, row: usize) -> u64 {
        self.numbers.first().map_or(0, |column| column.get(row))
    }

    pub fn recycle(self, spare: &mut SpareColumns) {
        for column in self.numbers {
            spare.keep(column);
        }
    }

    pub fn is_sorted(&self) -> bool {
        !matches!(self.numbers.first(), Some(Numbers::Each(keys)) if !keys.is_sorted())
    }

    /// A row's record, if the table is of this family.
    #[inline(always)]
    pub fn record<'a, F: Family<'a>>(&'a self, row: usize) -> Option<F> {
        F::take(self.kind, &mut Row { numbers: self.numbers.iter(), strings: self.strings.iter(), row })
    }

    pub fn heap_bytes(&self) -> usize {
        let strings = self
            .strings
            .iter()
            .map(|column| size_of::<Strings>() + column.ends.heap_bytes() + column.heap.len());
        self.numbers.iter().map(|column| size_of::<Numbers>() + column.heap_bytes()).chain(strings).sum()
    }
}

struct Row<'a> {
    numbers: std::slice::Iter<'a, Numbers>,
    strings: std::slice::Iter<'a, Strings>,
    row: usize,
}

impl<'a> Source<'a> for Row<'a> {
    #[inline(always)]
    fn number(&mut self) -> u64 {
        self.numbers.next().map_or(0, |column| column.get(self.row))
    }

    #[inline]
    fn bytes(&mut self) -> &'a [u8] {
        self.strings.next().map_or(&[], |column| column.get(self.row))
    }
}
