//! Writes a trace in the Common Trace Format 1.8, laid out as barectf does it.
//!
//! A stream's file must be in time order. An event that comes too late for every file of its stream starts
//! another, and a reader merges them.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use gpureel_output::{Entry, OutputFile, Request, private};

/// The file that describes a trace.
pub const METADATA: &str = "metadata";
const SIGNATURE: &str = "/* CTF 1.8 */";
const MAGIC: u32 = 0xc1fc_1fc1;
const PACKET_HEADER_BYTES: usize = 52;
const PACKET_BYTES: usize = 16 << 10;

/// Whether an entry of a directory is a trace's metadata, and not another file with that name.
pub fn is_metadata(entry: &Entry<'_>) -> bool {
    let mut head = [0; SIGNATURE.len()];
    entry.relative == Path::new(METADATA)
        && File::open(entry.path).and_then(|mut file| file.read_exact(&mut head)).is_ok()
        && head == SIGNATURE.as_bytes()
}

/// The type of a field. Integers are aligned to their size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "a variant has a comment where its name is not enough")]
pub enum Type {
    U32,
    U64,
    I64,
    F64,
    /// Of 64 bits, not aligned, and shown in hexadecimal.
    Hex,
    String,
    /// A sequence, after a field of 32 bits that has its length and is not aligned.
    U64s,
    /// The same, of strings.
    Strings,
}

impl Type {
    fn alignment(self) -> usize {
        match self {
            Type::U32 => 4,
            Type::U64 | Type::I64 | Type::F64 | Type::U64s => 8,
            Type::Hex | Type::String | Type::Strings => 1,
        }
    }

    fn is_sequence(self) -> bool {
        matches!(self, Type::U64s | Type::Strings)
    }

    /// For a sequence, that of an element.
    fn declaration(self) -> &'static str {
        match self {
            Type::U32 => "integer { size = 32; align = 32; }",
            Type::U64 | Type::U64s => "integer { size = 64; align = 64; }",
            Type::I64 => "integer { size = 64; align = 64; signed = true; }",
            Type::F64 => "floating_point { mant_dig = 53; exp_dig = 11; align = 64; }",
            Type::Hex => "integer { size = 64; align = 8; base = 16; }",
            Type::String | Type::Strings => "string { encoding = UTF8; }",
        }
    }
}

/// A kind of event.
pub struct Class {
    /// Its number in the files.
    pub id: u64,
    /// Its name.
    pub name: String,
    /// Each field's name and type.
    pub fields: Vec<(&'static str, Type)>,
}

/// A field's value.
#[derive(Clone, Debug)]
pub enum Value<'a> {
    /// An integer, or the bits of a double.
    Number(u64),
    /// A zero byte in it is written as U+FFFD.
    String(Cow<'a, str>),
    /// The elements of a sequence.
    Sequence(Vec<Value<'static>>),
}

fn align(packet: &mut Vec<u8>, bytes: usize) {
    packet.resize(packet.len().next_multiple_of(bytes), 0);
}

impl Value<'_> {
    fn write(&self, kind: Type, packet: &mut Vec<u8>) {
        if let Value::Sequence(elements) = self {
            packet.extend((elements.len() as u32).to_le_bytes());
        }
        align(packet, kind.alignment());
        match self {
            Value::Number(number) => {
                packet.extend(&number.to_le_bytes()[..if kind == Type::U32 { 4 } else { 8 }])
            }
            Value::String(text) => {
                let text = if text.contains('\0') {
                    text.replace('\0', "\u{fffd}").into()
                } else {
                    Cow::from(&**text)
                };
                packet.extend(text.as_bytes());
                packet.push(0);
            }
            Value::Sequence(elements) => elements.iter().for_each(|element| element.write(kind, packet)),
        }
    }
}

/// One file of a stream.
struct Part {
    file: File,
    /// The events of the open packet, after room for its header.
    packet: Vec<u8>,
    first: u64,
    last: u64,
}

impl Part {
    fn flush(&mut self) -> io::Result<()> {
        if self.packet.len() > PACKET_HEADER_BYTES {
            let bits = self.packet.len() as u64 * 8;
            let context = [0, bits, bits, self.first, self.last, 0].map(u64::to_le_bytes);
            self.packet[..PACKET_HEADER_BYTES]
                .copy_from_slice(&[&MAGIC.to_le_bytes(), context.as_flattened()].concat());
            self.file.write_all(&self.packet)?;
            self.packet.truncate(PACKET_HEADER_BYTES);
        }
        Ok(())
    }
}

/// An event that waits for its time.
struct DeferredEvent {
    stream: String,
    class: usize,
    values: Vec<Value<'static>>,
}

/// A directory being written.
pub struct Trace {
    directory: PathBuf,
    classes: Vec<Class>,
    streams: BTreeMap<String, Vec<Part>>,
    /// Of two ends at one time, the one that began later comes first.
    later: BTreeMap<(u64, Reverse<u64>), DeferredEvent>,
    deferred: u64,
}

impl Trace {
    /// Begins a trace in a directory that exists. Events name their class by its place in `classes`.
    pub fn new(directory: &Path, classes: Vec<Class>) -> Trace {
        Trace {
            directory: directory.into(),
            classes,
            streams: BTreeMap::new(),
            later: BTreeMap::new(),
            deferred: 0,
        }
    }

    /// Writes `metadata`, in place of any earlier one. `zero_unix_ns` is the wall-clock time of time zero.
    pub fn describe(&self, zero_unix_ns: u64, environment: &[(&str, &str)]) -> io::Result<()> {
        let mut text = format!("{SIGNATURE}\n\n");
        let word = "integer { size = 64; align = 8; }";
        let time = "integer { size = 64; align = 8; map = clock.default.value; }";
        let _ = writeln!(
            text,
            "trace {{\n\tmajor = 1;\n\tminor = 8;\n\tbyte_order = le;\n\tpacket.header := struct {{\n\
             \t\tinteger {{ size = 32; align = 8; }} magic;\n\t\t{word} stream_id;\n\t}};\n}};\n\nenv {{"
        );
        for (key, value) in environment {
            let plain = value
                .replace(|character: char| character.is_control() || matches!(character, '"' | '\\'), "_");
            let _ = writeln!(text, "\t{key} = \"{plain}\";");
        }
        let seconds = zero_unix_ns / 1_000_000_000;
        let nanoseconds = zero_unix_ns % 1_000_000_000;
        let _ = writeln!(
            text,
            "}};\n\nclock {{\n\tname = default;\n\tfreq = 1000000000;\n\toffset_s = {seconds};\n\toffset = {nanoseconds};\n\
             \tabsolute = true;\n}};\n\nstream {{\n\tid = 0;\n\tpacket.context := struct {{\n\
             \t\t{word} packet_size;\n\t\t{word} content_size;\n\t\t{time} timestamp_begin;\n\t\t{time} timestamp_end;\n\
             \t\t{word} events_discarded;\n\t}};\n\tevent.header := struct {{\n\t\t{word} id;\n\t\t{time} timestamp;\n\t}};\n}};"
        );
        for Class { id, name, fields } in &self.classes {
            let _ = writeln!(
                text,
                "\nevent {{\n\tstream_id = 0;\n\tid = {id};\n\tname = \"{name}\";\n\tfields := struct {{"
            );
            for (field, kind) in fields {
                // Readers take off an underscore, which lets a field have a keyword's name.
                let escape = if ["stream", "event"].contains(field) { "_" } else { "" };
                let mut length = String::new();
                if kind.is_sequence() {
                    let _ = writeln!(text, "\t\tinteger {{ size = 32; align = 8; }} __{field}_len;");
                    length = format!("[__{field}_len]");
                }
                let _ = writeln!(text, "\t\t{} {escape}{field}{length};", kind.declaration());
            }
            text.push_str("\t};\n};\n");
        }
        // Readers may be reading now. They pass over the draft, which is hidden.
        let request = Request::new(self.directory.join(METADATA), true);
        let output = OutputFile::reserve(&request).map_err(io::Error::other)?;
        output.file().write_all(text.as_bytes())?;
        output.commit().map_err(io::Error::other)
    }

    /// Adds an event, after any that were waiting for a time up to its own. A stream's files are numbered
    /// from 0 if its name ends in an underscore.
    pub fn event(&mut self, stream: &str, time: u64, class: usize, values: &[Value<'_>]) -> io::Result<()> {
        self.catch_up(time)?;
        self.put(stream, time, class, values)
    }

    /// Adds an event that lies ahead, such as the end of what has just begun.
    pub fn later(&mut self, stream: &str, time: u64, class: usize, values: Vec<Value<'static>>) {
        self.deferred += 1;
        self.later
            .insert((time, Reverse(self.deferred)), DeferredEvent { stream: stream.into(), class, values });
    }

    /// Writes every event so far, so that the directory can be read.
    pub fn flush(&mut self) -> io::Result<()> {
        self.catch_up(u64::MAX)?;
        self.streams.values_mut().flatten().try_for_each(Part::flush)
    }

    fn catch_up(&mut self, until: u64) -> io::Result<()> {
        while let Some(entry) = self.later.first_entry().filter(|entry| entry.key().0 <= until) {
            let ((time, _), later) = entry.remove_entry();
            self.put(&later.stream, time, later.class, &later.values)?;
        }
        Ok(())
    }

    fn put(&mut self, stream: &str, time: u64, class: usize, values: &[Value<'_>]) -> io::Result<()> {
        let parts = match self.streams.get_mut(stream) {
            Some(parts) => parts,
            None => self.streams.entry(stream.into()).or_default(),
        };
        // The closest fit leaves the others for events that are later still.
        let fit =
            (0..parts.len()).filter(|&at| parts[at].last <= time).min_by_key(|&at| time - parts[at].last);
        if fit.is_none() {
            let name = if parts.is_empty() && !stream.ends_with('_') {
                stream.into()
            } else {
                format!("{stream}{}", parts.len())
            };
            let file = private::create_new(&self.directory.join(name))?;
            parts.push(Part { file, packet: vec![0; PACKET_HEADER_BYTES], first: time, last: time });
        }
        let place = fit.unwrap_or(parts.len() - 1);
        let part = &mut parts[place];
        let class = &self.classes[class];
        if part.packet.len() == PACKET_HEADER_BYTES {
            part.first = time;
        }
        part.last = time;

        let packet = &mut part.packet;
        packet.extend([class.id, time].map(u64::to_le_bytes).as_flattened());
        align(packet, class.fields.iter().map(|(_, kind)| kind.alignment()).max().unwrap_or(1));
        for ((_, kind), value) in class.fields.iter().zip(values) {
            value.write(*kind, packet);
        }
        if packet.len() >= PACKET_BYTES { part.flush() } else { Ok(()) }
    }
}
