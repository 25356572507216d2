//! A second reader, which knows `docs/format.md` and nothing of the crate. It takes the records and the
//! codes from the page's own tables, and panics at anything that the page does not allow.

use std::collections::{BTreeMap, BTreeSet};

use crate::script::Records;

const PAGE: &str = include_str!("../../../../docs/format.md");

/// A record as the page describes it.
#[derive(Debug, PartialEq, Eq)]
pub struct Described {
    pub kind: u16,
    pub name: &'static str,
    /// Each name with its type.
    pub fields: Vec<(&'static str, &'static str)>,
}

/// The first two cells of each row that begins with code, up to the next heading.
fn rows(section: &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = section.lines().skip(1).take_while(|line| !line.starts_with('#'));
    lines.filter(|line| line.starts_with("| `")).map(|line| {
        let mut cells = line.split('|').skip(1).map(|cell| cell.trim().trim_matches('`'));
        (cells.next().unwrap(), cells.next().unwrap())
    })
}

pub fn described_records() -> Vec<Described> {
    let sections = PAGE.split("\n### ").skip(1);
    Vec::from_iter(sections.map(|section| {
        let (kind, name) = section.lines().next().unwrap().split_once(' ').unwrap();
        Described { kind: kind.parse().unwrap(), name, fields: rows(section).collect() }
    }))
}

/// Each code's name, with its values as the page lists them.
pub fn described_codes() -> BTreeMap<&'static str, &'static str> {
    rows(PAGE.split_once("\n## Codes").unwrap().1).collect()
}

fn take<'a>(bytes: &mut &'a [u8], len: usize) -> &'a [u8] {
    bytes.split_off(..len).unwrap()
}

fn little_endian(bytes: &[u8]) -> usize {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte))
}

fn varint(bytes: &mut &[u8]) -> u64 {
    let len = bytes.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1;
    take(bytes, len).iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f))
}

fn unzigzag(number: u64) -> i64 {
    if number.is_multiple_of(2) { (number / 2) as i64 } else { -((number / 2) as i64) - 1 }
}

pub struct Chunk {
    pub class: u8,
    pub descriptor: Vec<u8>,
    pub body: Vec<u8>,
    pub stored_bytes: usize,
    header: Vec<u8>,
}

/// Takes a chunk from the front, unless the file ends within it.
fn chunk(bytes: &mut &[u8]) -> Option<Chunk> {
    let fixed = bytes.get(..20)?;
    let header = bytes.get(..24 + little_endian(&fixed[6..8]))?;
    let stored = bytes[header.len()..].get(..little_endian(&fixed[8..12]))?;
    *bytes = &bytes[header.len() + stored.len()..];

    let (checked, checksum) = header.split_at(header.len() - 4);
    assert_eq!(&fixed[..4], b"CHNK");
    assert_eq!(crc32fast::hash(checked).to_le_bytes(), checksum);
    assert_eq!(crc32fast::hash(stored).to_le_bytes(), fixed[16..]);
    let body = match fixed[5] {
        0 => stored.to_vec(),
        1 => zstd::decode_all(stored).unwrap(),
        2 => {
            let planes = zstd::decode_all(stored).unwrap();
            let words = planes.len() / 4;
            (0..planes.len())
                .map(|at| planes[if at < 4 * words { at % 4 * words + at / 4 } else { at }])
                .collect()
        }
        other => panic!("compression {other}"),
    };
    assert_eq!(body.len(), little_endian(&fixed[12..16]));
    let descriptor = checked[20..].to_vec();
    let header = header.to_vec();
    Some(Chunk { class: fixed[4], descriptor, body, stored_bytes: stored.len(), header })
}

#[derive(Default)]
pub struct File {
    /// Without those of the index.
    pub chunks: Vec<Chunk>,
    pub records: Records,
    pub closed: bool,
    /// The column encodings that occur.
    pub encodings: BTreeSet<u64>,
}

pub fn read(bytes: &[u8]) -> File {
    let mut rest = bytes;
    assert_eq!(take(&mut rest, 8), [0x89, 0x52, 0x45, 0x45, 0x4c, 0x0d, 0x0a, 0x1a]);
    assert_eq!(little_endian(take(&mut rest, 4)), 1);

    let mut file = File::default();
    let mut index = Vec::new();
    let mut index_offset = 12;
    let described = described_records();
    while let Some(chunk) = chunk(&mut rest) {
        match chunk.class {
            1..=4 | 7..=9 => file.tables(&chunk, &described),
            5 => assert_eq!(blake3::hash(&chunk.body).as_bytes()[..], chunk.descriptor),
            6 => {
                index.extend(chunk.body);
                continue;
            }
            other => panic!("class {other}"),
        }
        file.chunks.push(chunk);
        index_offset = bytes.len() - rest.len();
    }
    file.closed = rest == [&(index_offset as u64).to_le_bytes()[..], b"REELEND\n"].concat()
        && file.chunks.iter().flat_map(|chunk| &chunk.header).eq(&index);
    file
}

impl File {
    /// The contents of a payload in the form of blocks.
    pub fn payload(&self, list: &[u8]) -> Vec<u8> {
        let mut contents = Vec::new();
        for (len, hash) in list.chunks(36).map(|piece| piece.split_at(4)) {
            let block =
                self.chunks.iter().find(|chunk| chunk.class == 5 && chunk.descriptor == hash).unwrap();
            assert_eq!(block.body.len(), little_endian(len));
            contents.extend_from_slice(&block.body);
        }
        contents
    }

    fn tables(&mut self, chunk: &Chunk, described: &[Described]) {
        let mut descriptor = &chunk.descriptor[..];
        let mut body = &chunk.body[..];
        let bounds = (chunk.class != 1).then(|| [(); 6].map(|()| varint(&mut descriptor)));
        let mut kinds = Vec::new();
        let mut keys = Vec::new();
        while !body.is_empty() {
            let [kind, flags, len] = [(); 3].map(|()| varint(&mut body));
            assert_eq!(flags, u64::from(chunk.class == 4));
            let mut table = take(&mut body, len as usize);
            let [rows, numbers, strings] = [(); 3].map(|()| varint(&mut table) as usize);
            let numbers = Vec::from_iter((0..numbers).map(|_| self.column(&mut table, rows)));
            let strings = Vec::from_iter((0..strings).map(|_| {
                let lengths = self.column(&mut table, rows);
                Vec::from_iter(lengths.iter().map(|&len| take(&mut table, len as usize)))
            }));
            assert!(table.is_empty());

            let record = described.iter().find(|description| u64::from(description.kind) == kind).unwrap();
            for row in 0..rows {
                let text = show(
                    record,
                    numbers.iter().map(|column| column[row]),
                    strings.iter().map(|column| column[row]),
                );
                self.records.push(record.kind, bounds.map_or(0, |bounds| bounds[0] as u32), text);
                let duration = if matches!(chunk.class, 2 | 3 | 7..=9) { numbers[1][row] } else { 0 };
                keys.extend([numbers[0][row], numbers[0][row].saturating_add(duration)]);
            }
            assert!(bounds.is_none() || numbers[0].is_sorted());
            kinds.push(kind);
        }
        assert!(descriptor.is_empty() && kinds.is_sorted_by(|a, b| a < b));
        if let Some([_, records, least, greatest, ..]) = bounds {
            keys.sort();
            assert_eq!([records, least, greatest], [keys.len() as u64 / 2, keys[0], keys[keys.len() - 1]]);
        }
    }

    fn column(&mut self, bytes: &mut &[u8], rows: usize) -> Vec<u64> {
        let encoding = varint(bytes);
        let mut last = 0u64;
        self.encodings.insert(encoding);
        if encoding == 0 {
            return vec![varint(bytes); rows];
        }
        Vec::from_iter((0..rows).map(|_| match (encoding, varint(bytes)) {
            (1, number) | (3, number @ 0) => number,
            (2 | 3, number) => {
                last = last.wrapping_add_signed(unzigzag(number - u64::from(encoding == 3)));
                last
            }
            _ => panic!("encoding {encoding}"),
        }))
    }
}

/// Prints a row as `Debug` prints the record that was written.
fn show<'a>(
    record: &Described,
    mut numbers: impl Iterator<Item = u64>,
    mut strings: impl Iterator<Item = &'a [u8]>,
) -> String {
    let mut number = || numbers.next().unwrap();
    let mut string = || strings.next().unwrap();
    let fields = Vec::from_iter(record.fields.iter().map(|&(name, kind)| {
        let value = match kind {
            "u32" | "u64" => number().to_string(),
            "i64" => unzigzag(number()).to_string(),
            "bool" => (number() != 0).to_string(),
            "time" => format!("Time({})", number()),
            "text" => format!("Text({})", number()),
            "process" => format!("ProcessId({})", number()),
            "device" => format!("DeviceId({})", number()),
            "device?" => number().checked_sub(1).map_or("None".into(), |id| format!("Some(DeviceId({id}))")),
            "element?" => variant("Element", number()).map_or("None".into(), |name| format!("Some({name})")),
            "frame" => format!("FrameId({})", number()),
            "stack" => format!("StackId({})", number()),
            "handle" => format!("Handle({})", number()),
            "words" => format!("{:?}", [(); 16].map(|()| number())),
            "totals" => format!("{:?}", [(); 4].map(|()| number())),
            "dim3" => format!("{:?}", [number(), number(), number()]),
            "bytes" => format!("{:?}", string()),
            "payload" => match (number(), string()) {
                (1, contents) => format!("Inline({contents:?})"),
                (2, list) => format!("Blocks(BlockList({list:?}))"),
                _ => "Absent".into(),
            },
            code => variant(code, number()).unwrap(),
        };
        format!("{name}: {value}")
    }));
    assert!(numbers.next().is_none() && strings.next().is_none());
    format!("{0}({0} {{ {1} }})", record.name, fields.join(", "))
}

fn variant(code: &str, number: u64) -> Option<String> {
    let mut values = described_codes()[code].split(", ");
    let label = values.find_map(|value| value.strip_prefix(&format!("{number} ")))?;
    Some(label.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect())
}
