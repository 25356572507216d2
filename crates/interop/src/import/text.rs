//! Traces that have a record to a line, among any other text: rocprof's CSV, rtg and `HCC_PROFILE`.
//!
//! CSV is parsed a line at a time, so that a stray quote in the program's output cannot swallow the rows
//! after it. A new header may come at any line, as it does in files that have been concatenated.

use csv_core::{ReadRecordResult, ReaderBuilder};

use super::builder::Builder;
use super::input::Input;
use super::row::{Cell, Columns, Row};
use super::{rocprof, rtg};
use crate::Result;
use crate::error::invalid;
use crate::rtg::Line;

const SEPARATORS: [u8; 4] = *b",;\t|";
const MAX_COLUMNS: usize = 4096;
/// A file with no record this early is not a trace.
const MAX_PRELUDE_BYTES: usize = 256 << 20;

/// Splits lines at one separator.
struct Splitter {
    parser: csv_core::Reader,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Splitter {
    fn new(separator: u8) -> Splitter {
        Splitter {
            parser: ReaderBuilder::new().delimiter(separator).build(),
            bytes: Vec::new(),
            ends: vec![0; MAX_COLUMNS],
        }
    }

    /// A line's fields, or none if it ends within quotes.
    fn split(&mut self, line: &[u8]) -> Vec<&[u8]> {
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

#[derive(Default)]
pub struct Reader {
    rocprof: rocprof::Reader,
    rtg: rtg::Reader,
    /// Why there may be no events.
    complaint: Option<String>,
}

impl Reader {
    /// Reads one file of the trace.
    pub fn read(&mut self, input: &mut Input, builder: &mut Builder) -> Result<()> {
        let (mut table, mut line, mut prelude) = (None::<(Splitter, Columns)>, Vec::new(), 0);
        while let Some(number) = input.line(&mut line)? {
            let is_unreadable = match (&mut table, Line::parse(&String::from_utf8_lossy(&line))) {
                (Some((splitter, columns)), _) => {
                    let cells =
                        Vec::from_iter(splitter.split(&line).into_iter().map(|it| Cell::Text(it.into())));
                    let is_row =
                        cells.len() >= columns.keys.len() && cells.iter().any(|it| !it.text().is_empty());
                    let was_read = is_row && self.rocprof.row(builder, &Row { columns, cells }, false)?;
                    let separators = line.iter().filter(|byte| SEPARATORS.contains(byte)).count();
                    let is_partial = !input.line_ended() && (separators > 0 || line.starts_with(b"\""));
                    !was_read && !self.header(&line, &mut table, builder) && (is_row || is_partial)
                }
                (None, Line::Other) => {
                    self.header(&line, &mut table, builder);
                    false
                }
                (None, Line::Broken(_)) => true,
                (None, record) => self.rtg.line(builder, record).map(|()| false)?,
            };
            if is_unreadable && !input.line_ended() {
                builder.cut_short = true;
            } else if is_unreadable {
                builder.machine.unreadable()?;
                self.complain(builder, number, &line, table.is_some());
            }
            prelude += line.len() + 1;
            if builder.is_empty() && prelude > MAX_PRELUDE_BYTES {
                break;
            }
        }
        builder.cut_short |= input.is_cut_short();
        Ok(())
    }

    pub fn finish(self, builder: &mut Builder) -> Result<()> {
        self.rtg.finish(builder)?;
        self.complaint.filter(|_| builder.is_empty()).map_or(Ok(()), invalid)
    }

    /// Takes a line as a header, if it is one.
    fn header(
        &mut self,
        line: &[u8],
        table: &mut Option<(Splitter, Columns)>,
        builder: &mut Builder,
    ) -> bool {
        let lower = line.to_ascii_lowercase();
        if !["name", "stamp", "beginns"]
            .iter()
            .any(|word| memchr::memmem::find(&lower, word.as_bytes()).is_some())
        {
            return false;
        }
        for separator in SEPARATORS.into_iter().filter(|separator| line.contains(separator)) {
            let mut splitter = Splitter::new(separator);
            let mut names = splitter.split(line);
            while names.pop_if(|name| name.is_empty()).is_some() {}
            let columns = Columns::new(names);
            if rocprof::knows(&columns) {
                builder.format = if columns.has("beginns|grd") { "rocprof CSV" } else { "rocprofv3 CSV" };
                *table = Some((splitter, columns));
                return true;
            }
            if rocprof::is_statistics(&columns) {
                self.complaint =
                    Some("it holds rocprof's totals, and no events; name the trace that is beside it".into());
                *table = None;
                return true;
            }
        }
        false
    }

    fn complain(&mut self, builder: &mut Builder, number: u64, line: &[u8], is_csv: bool) {
        if self.complaint.is_none() {
            let advice = match is_csv {
                true => "its times must be whole nanoseconds, which a spreadsheet does not keep",
                false => "a record needs its start, its stop and its queue",
            };
            let start = String::from_iter(String::from_utf8_lossy(line).chars().take(60));
            let complaint = format!("line {number} ({start}…) cannot be read: {advice}");
            builder.warnings.push(complaint.clone());
            self.complaint = Some(complaint);
        }
    }
}
