//! CSV that may have any other text among its rows.
//!
//! It is parsed a line at a time, so that a stray quote in the program's output cannot swallow the rows
//! after it.

use csv_core::{ReadRecordResult, ReaderBuilder};

use super::locale::{self, Context};
use super::row::{Cell, Columns, Row};
use crate::Result;

pub const SEPARATORS: [u8; 4] = *b",;\t|";
const MAX_COLUMNS: usize = 4096;
/// How far a quoted field may run over lines.
const MAX_OPEN_LINES: usize = 64;

/// Splits lines at one separator.
pub struct Splitter {
    separator: u8,
    parser: csv_core::Reader,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Splitter {
    pub fn new(separator: u8) -> Splitter {
        Splitter {
            separator,
            parser: ReaderBuilder::new().delimiter(separator).build(),
            bytes: Vec::new(),
            ends: vec![0; MAX_COLUMNS],
        }
    }

    /// A line's fields, or none if it ends within quotes.
    pub fn split(&mut self, line: &[u8]) -> Vec<&[u8]> {
        self.parser.reset();
        self.bytes.resize(self.bytes.len().max(line.len() + 1), 0);
        let (_, _, written, ended) = self.parser.read_record(line, &mut self.bytes, &mut self.ends);
        let (result, _, _, more) =
            self.parser.read_record(b"\n", &mut self.bytes[written..], &mut self.ends[ended..]);
        let ends = &self.ends[..if result == ReadRecordResult::Record { ended + more } else { 0 }];
        ends.iter()
            .scan(0, |start, &end| Some(unquoted(&self.bytes[std::mem::replace(start, end)..end])))
            .collect()
    }
}

/// A quote that follows a space is not one to CSV.
fn unquoted(field: &[u8]) -> &[u8] {
    match field.trim_ascii() {
        [b'"', inside @ .., b'"'] => inside,
        field => field,
    }
}

/// What a line has turned out to be.
#[derive(PartialEq, Eq)]
pub enum LineKind {
    Row,
    /// It has most of a row's fields, and cannot be read.
    UnreadableRow,
    /// It could be the start of a row.
    PartialRow,
    Nothing,
}

/// The rows under one header.
pub struct Table {
    splitter: Splitter,
    columns: Columns,
    /// For each column, how to read its numbers, or `None` if it holds names.
    number_contexts: Vec<Option<Context>>,
    /// The lines since one that ended within quotes.
    open: Vec<Vec<u8>>,
}

impl Table {
    /// `whole_units` are the places of the columns that hold nanoseconds or bytes.
    pub fn new(splitter: Splitter, columns: Columns, whole_units: &[usize]) -> Table {
        let context = |(place, key): (usize, &String)| {
            let is_whole = whole_units.contains(&place) || columns.whole_numbers.contains(&place);
            let holds_names = key.ends_with("name") || key == "function";
            (!holds_names).then_some(Context { is_whole, separator: splitter.separator })
        };
        let number_contexts = columns.keys.iter().enumerate().map(context).collect();
        Table { splitter, columns, number_contexts, open: Vec::new() }
    }

    pub fn columns(&self) -> &Columns {
        &self.columns
    }

    pub fn fields(&mut self, line: &[u8]) -> Vec<&[u8]> {
        self.splitter.split(line)
    }

    /// Gives a line to `take` if it has a row's fields. `take` gives whether they made sense.
    pub fn line(&mut self, line: &[u8], take: &mut impl FnMut(&Row<'_>) -> Result<bool>) -> Result<LineKind> {
        if !self.open.is_empty() {
            self.open.push(line.into());
            if self.row(&self.open.join(&b'\n'), take)? == LineKind::Row {
                self.open.clear();
                return Ok(LineKind::Row);
            }
        }
        let found = self.row(line, take)?;
        if found == LineKind::Row || self.open.len() == MAX_OPEN_LINES {
            self.open.clear();
        }
        let opens_a_field = |pair: &[u8]| SEPARATORS.contains(&pair[0]) && pair[1] == b'"';
        if found == LineKind::PartialRow
            && self.open.is_empty()
            && line.windows(2).any(opens_a_field)
            && self.splitter.split(line).is_empty()
        {
            self.open.push(line.into());
        }
        Ok(found)
    }

    fn row(&mut self, text: &[u8], take: &mut impl FnMut(&Row<'_>) -> Result<bool>) -> Result<LineKind> {
        let fields = self.splitter.split(text);
        // Rules, units and a spreadsheet's sums are no events.
        let is_total = fields.first().is_some_and(|field| field.eq_ignore_ascii_case(b"total"));
        if is_total || fields.len() >= self.columns.keys.len() && !text.iter().any(u8::is_ascii_digit) {
            return Ok(LineKind::Nothing);
        }
        if fields.len() < self.columns.keys.len() {
            // A row begins with a kind or an index, which unlike a sentence has no space.
            let first = text.split(|byte| SEPARATORS.contains(byte)).next().unwrap_or_default();
            let is_part = first.starts_with(b"\"") || first.len() < text.len() && !first.contains(&b' ');
            if is_part && fields.len() * 2 > self.columns.keys.len() {
                return Ok(LineKind::UnreadableRow);
            }
            return Ok(if is_part { LineKind::PartialRow } else { LineKind::Nothing });
        }
        let cell = |(place, field)| match self.number_contexts.get(place) {
            Some(&Some(context)) => Cell::Text(locale::plain_number(field, context)),
            _ => Cell::Text(field.into()),
        };
        let row = Row { columns: &self.columns, cells: fields.into_iter().enumerate().map(cell).collect() };
        // A name with separators and no quotes pushes the cells after it aside.
        let after_name = self.columns.find("kernelname|function").and_then(|place| row.cells.get(place + 1));
        let is_shifted = row.cells.len() > self.columns.keys.len()
            && after_name.is_some_and(|cell| cell.integer().is_none());
        Ok(if !is_shifted && take(&row)? { LineKind::Row } else { LineKind::UnreadableRow })
    }
}
