//! A row of a table, from CSV, SQLite or JSON, whose cells are found by their columns' names.

use std::borrow::Cow;

use super::number::{self, Reading};

/// Whether a column holds whole numbers that an importer reads, other than times.
#[rustfmt::skip]
fn holds_whole_numbers(key: &str) -> bool {
    let is_extent = key.strip_suffix(['x', 'y', 'z']).is_some_and(|stem| {
        matches!(stem, "blk" | "block" | "grd" | "grid" | "gridsize" | "workgroup" | "workgroupsize")
    });
    is_extent || matches!(
        key,
        "agentid" | "destinationagentid" | "devid" | "deviceid" | "gpuid" | "sourceagentid"
            | "queueid" | "streamid" | "strm"
            | "correlationid" | "corrid" | "dispatchid" | "result" | "returnvalue"
            | "globalpid" | "globaltid" | "pid" | "processid" | "threadid" | "tid"
            | "grd" | "gridsize" | "wgr" | "workgroupsize" | "archvgpr" | "registersperthread" | "regtrd" | "vgprcount"
            | "bytes" | "size" | "dynamicsharedmemory" | "staticsharedmemory" | "groupsegmentsize" | "lds"
            | "ldsblocksize" | "privatesegmentsize" | "scratchsize"
    )
}

#[derive(Clone, Default)]
pub enum Cell<'a> {
    #[default]
    Null,
    Integer(i64),
    Real(f64),
    Text(Cow<'a, [u8]>),
}

impl Cell<'_> {
    pub fn integer(&self) -> Option<i64> {
        match self {
            Cell::Null => None,
            Cell::Integer(number) => Some(*number),
            Cell::Real(number) => Some(*number as i64),
            Cell::Text(text) => number::integer(text),
        }
    }

    /// A time in nanoseconds. A spreadsheet turns one into `3.42E+14`, which is no longer a time.
    pub fn time(&self) -> Option<i64> {
        const LEAST_EXACT_BYTES: usize = "3.423314875583E+14".len();
        let is_rounded = self.text().len() < LEAST_EXACT_BYTES
            && self.text().iter().any(|byte| byte.eq_ignore_ascii_case(&b'e'));
        self.integer().filter(|_| !is_rounded)
    }

    /// Zero for what is missing or negative.
    pub fn count(&self) -> u64 {
        self.integer().map_or(0, |integer| integer.max(0) as u64)
    }

    pub fn small(&self) -> u32 {
        self.count().try_into().unwrap_or(u32::MAX)
    }

    pub fn reading(&self) -> Reading {
        match self {
            Cell::Null => Reading::Absent,
            Cell::Integer(number) => Reading::Value(*number as f64),
            Cell::Real(number) if number.is_finite() => Reading::Value(*number),
            Cell::Real(_) => Reading::Absent,
            Cell::Text(text) => Reading::of(text),
        }
    }

    /// Whether it holds text where a number is expected. Newer releases of rocprofv3 write an agent as `Agent 1`,
    /// and Nsight Systems writes `None` in some empty cells.
    fn is_garbled(&self) -> bool {
        let text = self.text().trim_ascii();
        let number = text.strip_prefix(b"Agent ").unwrap_or(text);
        !matches!(text, b"" | b"None") && number::integer(number).is_none()
    }

    pub fn text(&self) -> &[u8] {
        if let Cell::Text(text) = self { text } else { b"" }
    }
}

pub struct Columns {
    /// As they are written.
    pub names: Vec<Vec<u8>>,
    /// In lower case, with letters and digits alone.
    pub keys: Vec<String>,
    /// The places of those that should hold whole numbers, apart from times.
    pub whole_numbers: Vec<usize>,
}

impl Columns {
    pub fn new<'n>(names: impl IntoIterator<Item = &'n [u8]>) -> Columns {
        let names = Vec::from_iter(names.into_iter().map(|name| name.trim_ascii().to_vec()));
        let key = |name: &Vec<u8>| {
            name.iter()
                .filter(|byte| byte.is_ascii_alphanumeric())
                .map(|byte| char::from(byte.to_ascii_lowercase()))
                .collect()
        };
        let keys: Vec<String> = names.iter().map(key).collect();
        let whole_numbers = (0..keys.len()).filter(|&place| holds_whole_numbers(&keys[place])).collect();
        Columns { names, keys, whole_numbers }
    }

    /// The place of the first of some keys, with `|` between them, that there is.
    pub fn find(&self, keys: &str) -> Option<usize> {
        keys.split('|').find_map(|wanted| self.keys.iter().position(|key| key == wanted))
    }

    pub fn has(&self, keys: &str) -> bool {
        self.find(keys).is_some()
    }
}

pub struct Row<'a> {
    pub columns: &'a Columns,
    pub cells: Vec<Cell<'a>>,
}

impl<'a> Row<'a> {
    /// A cell, by the keys that [`Columns::find`] takes.
    pub fn get(&self, keys: &str) -> &Cell<'a> {
        self.columns.find(keys).and_then(|place| self.cells.get(place)).unwrap_or(&Cell::Null)
    }

    /// How many cells should hold whole numbers and hold something else. Such a cell reads as zero.
    pub fn garbled_cells(&self) -> u64 {
        let cells = self.columns.whole_numbers.iter().filter_map(|&place| self.cells.get(place));
        cells.filter(|cell| cell.is_garbled()).count() as u64
    }

    /// The cells whose keys are this and `x`, `y` or `z`.
    pub fn extents(&self, stem: &str) -> [u32; 3] {
        let mut extents = [0; 3];
        for (key, cell) in self.columns.keys.iter().zip(&self.cells) {
            if let Some(&[axis @ b'x'..=b'z']) = key.strip_prefix(stem).map(str::as_bytes) {
                extents[usize::from(axis - b'x')] = cell.small();
            }
        }
        extents
    }
}
