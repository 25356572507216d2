//! A row of a table, from CSV, SQLite or JSON, whose cells are found by their columns' names.

use std::borrow::Cow;

use super::number;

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
        self.integer().map_or(0, |it| it.max(0) as u64)
    }

    pub fn small(&self) -> u32 {
        self.count().try_into().unwrap_or(u32::MAX)
    }

    pub fn real(&self) -> Option<f64> {
        match self {
            Cell::Null => None,
            Cell::Integer(number) => Some(*number as f64),
            Cell::Real(number) => Some(*number),
            Cell::Text(text) => number::real(text),
        }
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
}

impl Columns {
    pub fn new<'n>(names: impl IntoIterator<Item = &'n [u8]>) -> Columns {
        let names = Vec::from_iter(names.into_iter().map(|name| name.trim_ascii().to_vec()));
        let key = |name: &Vec<u8>| {
            name.iter()
                .filter(|it| it.is_ascii_alphanumeric())
                .map(|it| char::from(it.to_ascii_lowercase()))
                .collect()
        };
        Columns { keys: names.iter().map(key).collect(), names }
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
