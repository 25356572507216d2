//! A log's records, in the order of their starts, and the points that name one.

use std::collections::HashSet;
use std::io::Write;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use gpureel_formats::export::rtg::{self, Options};
use gpureel_formats::import::Input;
use gpureel_formats::rtg::{Line, Profile};
use gpureel_reports::text::plain;
use regex_lite::Regex;

use super::Args;
use crate::{Host, log};

/// Lines of the program's own output, with their numbers.
pub type Text = Vec<(u64, String)>;

pub struct Record {
    pub kind: Rc<str>,
    pub name: Rc<str>,
    pub start: u64,
    pub stop: u64,
    pub device: u32,
    pub queue: u64,
    pub sequence: u64,
    pub line: u64,
    /// The line after that of the record before it in the file.
    first_line: u64,
    /// What lies between those.
    pub text: Text,
}

#[derive(Default)]
pub struct Log {
    /// Never empty.
    pub records: Vec<Record>,
    /// What follows the last record.
    pub last_text: Text,
    names: HashSet<Rc<str>>,
}

impl Log {
    pub fn read(args: &Args, host: &dyn Host, out: &mut dyn Write) -> Result<Log> {
        let mut log = log::as_it_is(&args.file, host)?
            .map_or(Ok(Log::default()), |input| Log::parse(input, args, host, out))?;
        if log.records.is_empty() {
            let input = log::converted(&args.file, host, |source, out| {
                rtg::profile(source, &Options::of(source), out)
            })?;
            log = Log::parse(input, args, host, out)?;
        }
        ensure!(!log.records.is_empty(), "it has no kernels or copies");
        log.records.sort_by_key(|record| record.start);
        Ok(log)
    }

    fn parse(mut input: Input, args: &Args, host: &dyn Host, out: &mut dyn Write) -> Result<Log> {
        let mut log = Log::default();
        let mut bytes = Vec::new();
        let wants_text = args.text_trace || args.roi_start.is_some() || args.roi_stop.is_some();
        while let Some(number) = input.line(&mut bytes)? {
            let line = String::from_utf8_lossy(&bytes);
            match Line::parse(&line) {
                Line::Profile(profile) => {
                    if args.db {
                        writeln!(
                            out,
                            "raw: {}\n",
                            Vec::from_iter(line.split('\t').map(|part| plain(part))).join("\t")
                        )?;
                    }
                    if !(args.ignore_barriers && profile.kind == "barrier") {
                        log.push(number, &profile);
                    }
                }
                other => {
                    if other == Line::Broken("profile") {
                        host.say(&format!("line {number} lacks its times or its #device.queue.sequence, and is taken as text"));
                    }
                    if wants_text {
                        log.last_text.extend([(number, line.to_string())]);
                    }
                }
            }
        }
        if input.is_cut_short() {
            host.say("the log is cut short; this is what it holds");
        }
        Ok(log)
    }

    fn push(&mut self, line: u64, profile: &Profile<'_>) {
        let &Profile { kind, name, stop, device, queue, sequence, .. } = profile;
        let sized =
            profile.bytes().filter(|_| profile.is_copy()).map(|bytes| format!("{name}_{bytes}_bytes"));
        // A barrier that lists its dependencies spends its time waiting for them, which is theirs to count.
        let waits = kind == "barrier" && name.split(',').count() == 3;
        let start = if waits { stop } else { profile.start.min(stop) };
        let kind = self.share(kind);
        let name = self.share(sized.as_deref().unwrap_or(name));
        let first_line = self.records.last().map_or(1, |previous| previous.line + 1);
        let text = std::mem::take(&mut self.last_text);
        self.records.push(Record {
            kind,
            name,
            start,
            stop,
            device,
            queue,
            sequence,
            line,
            first_line,
            text,
        });
    }

    fn share(&mut self, name: &str) -> Rc<str> {
        self.names.get(name).cloned().unwrap_or_else(|| {
            let name = Rc::<str>::from(name);
            self.names.insert(name.clone());
            name
        })
    }

    /// The place of the record at a point.
    pub fn find(&self, point: &str, out: &mut dyn Write) -> Result<usize> {
        let advice = || format!("{point} is not a point; give @LINE, ^MILLISECONDS or N%REGEX");
        let (count, rest) = point.split_at(point.find(['@', '^', '%']).with_context(advice)?);
        let mut records = self.records.iter();
        let (mark, rest) = rest.split_at(1);
        let found = match mark {
            "@" => {
                let line: u64 = rest.parse().ok().with_context(advice)?;
                records.position(|record| (record.first_line..=record.line).contains(&line))
            }
            "^" => {
                let offset = rest.parse::<f64>().ok().with_context(advice)? * 1e6;
                records.position(|record| (record.start - self.records[0].start) as f64 >= offset.round())
            }
            _ => {
                let pattern = Regex::new(rest).with_context(advice)?;
                let count = count.parse().unwrap_or(1_usize);
                let matching = |(place, record): (usize, &'_ Record)| {
                    Some((place, record.text.iter().find(|(_, line)| pattern.is_match(line))?.clone()))
                };
                let Some((place, (number, line))) =
                    records.enumerate().filter_map(matching).nth(count.saturating_sub(1))
                else {
                    bail!("too few blocks of the program's output match {point}");
                };
                writeln!(
                    out,
                    "info: %roi regular expression matched @{number} '{}'",
                    plain(line.trim_end())
                )?;
                Some(place)
            }
        };
        found.with_context(|| format!("there is no record at {point}"))
    }
}
