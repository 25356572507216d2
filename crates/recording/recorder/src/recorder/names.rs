//! Turns one process's numbering into the file's as its records are decoded.

use gpureel_format::fact::Name;
use gpureel_format::{DeviceId, Family, ProcessId, Source, Text};
use gpureel_ring::Corrupt;
use gpureel_ring::wire::Fields;

use super::devices::{Devices, Ordinals};
use super::output::Writer;

/// A string is cut here, since it must fit a chunk.
const MAX_STRING_BYTES: usize = 32 << 20;

/// One process's strings. Each enters the file when a record first uses it, so a guest may define the
/// name of every call in an API and pay for the few that it makes.
#[derive(Default)]
pub struct Strings(Vec<(Vec<u8>, Option<Text>)>);

impl Strings {
    /// Defines the next string, or continues the last.
    pub fn define(&mut self, Name { id, bytes }: Name<'_>) -> Result<(), Corrupt> {
        if id as usize == self.0.len() + 1 {
            self.0.push(Default::default());
        }
        let last = self.0.len();
        let (string, _) = self.0.last_mut().filter(|_| id as usize == last).ok_or(Corrupt)?;
        string.extend(bytes.iter().take(MAX_STRING_BYTES - string.len()));
        Ok(())
    }

    #[inline]
    fn in_file(&mut self, text: Text, writer: &mut Writer<'_>) -> Option<Text> {
        let Some(index) = text.0.checked_sub(1) else { return Some(Text::NONE) };
        let (bytes, in_file) = self.0.get_mut(index as usize)?;
        Some(*in_file.get_or_insert_with(|| writer.intern(bytes)))
    }

    /// The string behind one of the file's ids, for a message. It searches.
    pub fn spell(&self, in_file: Text) -> String {
        let found = self.0.iter().find(|(_, text)| *text == Some(in_file));
        found.map(|(bytes, _)| String::from_utf8_lossy(bytes).into_owned()).unwrap_or_default()
    }
}

/// What decoding one process's records needs.
pub struct Names<'a, 'o> {
    pub process: ProcessId,
    pub strings: &'a mut Strings,
    /// `None` leaves ordinals as they are.
    pub devices: Option<(&'a mut Ordinals, &'a mut Devices)>,
    pub writer: &'a mut Writer<'o>,
}

impl Names<'_, '_> {
    /// Decodes a message, or gives `None` if its tag is not of this family.
    #[inline(always)]
    pub fn decode<'b, F: Family<'b>>(self, tag: u16, body: &'b [u8]) -> Result<Option<F>, Corrupt> {
        let mut decoder = Decoder { fields: Fields::new(body), names: self, undefined: false };
        let Some(record) = F::take(tag, &mut decoder) else { return Ok(None) };
        decoder.fields.finish()?;
        if decoder.undefined { Err(Corrupt) } else { Ok(Some(record)) }
    }
}

struct Decoder<'b, 'a, 'o> {
    fields: Fields<'b>,
    names: Names<'a, 'o>,
    undefined: bool,
}

impl<'b> Source<'b> for Decoder<'b, '_, '_> {
    #[inline(always)]
    fn number(&mut self) -> u64 {
        self.fields.number()
    }

    #[inline]
    fn bytes(&mut self) -> &'b [u8] {
        self.fields.bytes()
    }

    #[inline]
    fn map_text(&mut self, text: Text) -> Text {
        let text = self.names.strings.in_file(text, self.names.writer);
        self.undefined |= text.is_none();
        text.unwrap_or_default()
    }

    #[inline]
    fn map_device(&mut self, ordinal: DeviceId) -> DeviceId {
        let Some((ordinals, devices)) = &mut self.names.devices else { return ordinal };
        let id = ordinals.id(ordinal, devices);
        self.undefined |= id.is_none();
        id.unwrap_or_default()
    }

    fn map_process(&mut self, _: ProcessId) -> ProcessId {
        self.names.process
    }
}
