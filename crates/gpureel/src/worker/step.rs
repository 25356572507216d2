//! `replay --step`: one operation at a time, on commands from stdin.

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};

use anyhow::{Context, bail};
use gpureel_analysis::Labels;
use gpureel_format::op::Op;
use gpureel_format::{Handle, Reel, Text};
use gpureel_replay::{Backend, Error, Replay};

use super::buffers::{self, Selection};
use crate::terminal::{plain, say};
use crate::units;

const HELP: &str = "\
next [N]                          run the next launch, copy or fill, or N of them; so does an empty line
continue [LAUNCH]                 run up to and including a launch, or to the end
buffers                           list the memory that exists now
print BUFFER [TYPE] [COUNT]       print values, 16 unless told
save BUFFER FILE [TYPE] [COUNT]   write values as .npy, up to the buffer's end unless told
quit                              give the verdict on what has run

BUFFER is an address, a variable's name, or argN for the last launch's Nth pointer.
TYPE is f16, bf16, f32 (the default), f64, or i or u with 8, 16, 32 or 64.";

struct Stepper<'s, 'r, B: Backend> {
    replay: &'s mut Replay<'r, B>,
    labels: Labels<'r>,
    kernels: HashMap<Handle, Text>,
    /// What events call each stream.
    streams: HashMap<Handle, u64>,
    last_launch: u64,
    /// The words of its arguments that point into memory.
    pointers: Vec<u64>,
    is_over: bool,
}

/// Runs commands until `quit` or the end of the input.
pub fn converse<'r, B: Backend>(reel: &'r Reel, replay: &mut Replay<'r, B>) -> Result<(), Error> {
    let (kernels, streams) = names(reel, replay)?;
    let labels = Labels::new(reel);
    let mut stepper =
        Stepper { replay, labels, kernels, streams, last_launch: 0, pointers: Vec::new(), is_over: false };
    let prompt = || io::stdin().is_terminal().then(|| write!(io::stderr(), "(gpureel) "));
    io::stdin().is_terminal().then(|| say("`help` lists the commands"));
    prompt();
    for line in io::stdin().lines().map_while(Result::ok) {
        match Vec::from_iter(line.split_whitespace())[..] {
            ["q" | "quit"] => break,
            ref words => match stepper.obey(words).map_err(anyhow::Error::downcast::<Error>) {
                Ok(()) => {}
                Err(Ok(mistake @ Error::NotInFile(_))) => say(mistake),
                Err(Ok(error)) => return Err(error),
                Err(Err(mistake)) => say(format_args!("{mistake:#}")),
            },
        }
        prompt();
    }
    Ok(())
}

type Names = (HashMap<Handle, Text>, HashMap<Handle, u64>);

fn names<B: Backend>(reel: &Reel, replay: &Replay<'_, B>) -> Result<Names, Error> {
    let (mut names, mut ops) = (Names::default(), reel.ops(replay.process()));
    while let Some(op) = ops.read()? {
        match op {
            Op::Function(it) => drop(names.0.insert(it.function, it.name)),
            Op::CreateStream(it) => drop(names.1.insert(it.stream, it.number)),
            _ => {}
        }
    }
    Ok(names)
}

fn show(line: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", plain(line))
}

impl<B: Backend> Stepper<'_, '_, B> {
    fn obey(&mut self, words: &[&str]) -> anyhow::Result<()> {
        let number = |word: &str| word.parse::<u64>().with_context(|| format!("{word} is not a number"));
        match *words {
            [] | ["n" | "next"] => show(&self.next()?)?,
            ["n" | "next", count] => {
                for _ in 0..number(count)? {
                    show(&self.next()?)?;
                    if self.is_over {
                        break;
                    }
                }
            }
            ["c" | "continue"] => self.run_to(u64::MAX)?,
            ["c" | "continue", launch] => self.run_to(number(launch)?)?,
            ["b" | "buffers"] => {
                for it in self.replay.buffers() {
                    let (bytes, name) =
                        (units::bytes(it.range.end - it.range.start), self.labels.demangled(it.name));
                    show(format!("{:#x}  {bytes:>9}  {}  {name}", it.range.start, it.kind).trim_end())?;
                }
            }
            ["p" | "print", buffer, ref rest @ ..] => {
                let selection = self.select(buffer, rest, Some(16))?;
                buffers::lines(self.replay, selection)?.iter().try_for_each(|line| show(line))?;
            }
            ["s" | "save", buffer, file, ref rest @ ..] => {
                let selection = self.select(buffer, rest, None)?;
                buffers::save(self.replay, selection, file.as_ref())?;
                show(&format!("saved {} values of {} in {file}", selection.count, selection.element))?;
            }
            ["h" | "help"] => HELP.lines().try_for_each(show)?,
            _ => bail!("{} is no command; `help` lists them", words.join(" ")),
        }
        Ok(())
    }

    fn run_to(&mut self, launch: u64) -> anyhow::Result<()> {
        anyhow::ensure!(
            launch > self.last_launch,
            "launch {launch} has run already, and a replay cannot go back"
        );
        loop {
            let line = self.next()?;
            if self.is_over || self.last_launch >= launch {
                return Ok(show(&line)?);
            }
        }
    }

    /// Runs up to and including the next launch, copy or fill, and describes it.
    fn next(&mut self) -> Result<String, Error> {
        let (before, mut line, mut words) = (self.replay.checks(), None, None);
        while line.is_none() && !self.is_over {
            self.is_over = !self.replay.advance(|op| {
                let stream = op.stream().and_then(|it| self.streams.get(&it)).filter(|&&number| number != 0);
                let stream = stream.map_or_else(String::new, |number| format!(" in stream {number}"));
                line = match *op {
                    Op::Launch(it) => {
                        let name = self
                            .labels
                            .demangled(self.kernels.get(&it.function).copied().unwrap_or_default());
                        self.last_launch = it.launch;
                        words = Some(
                            it.arguments.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect(),
                        );
                        Some(format!(
                            "launch {}{stream}: {name}, grid {:?}, block {:?}",
                            it.launch, it.grid, it.block
                        ))
                    }
                    Op::Upload(it) => Some(format!(
                        "upload{stream}: {} to {:#x}",
                        units::bytes(it.data.size().max(it.omitted)),
                        it.address
                    )),
                    Op::Write(it) => Some(format!(
                        "write: {} at {:#x}",
                        units::bytes(it.data.size().max(it.omitted)),
                        it.address
                    )),
                    Op::Download(it) => {
                        Some(format!("download{stream}: {} from {:#x}", units::bytes(it.bytes), it.address))
                    }
                    Op::SharedChange(it) => Some(format!(
                        "change to pinned memory: {} at {:#x}",
                        units::bytes(it.bytes()),
                        it.address
                    )),
                    Op::Move(it) => Some(format!(
                        "copy{stream}: {} from {:#x} to {:#x}",
                        units::bytes(it.bytes),
                        it.from,
                        it.to
                    )),
                    Op::Fill(it) => {
                        Some(format!("fill{stream}: {} times {:#x} at {:#x}", it.count, it.value, it.address))
                    }
                    _ => None,
                };
            })?;
        }
        let mut line = line.unwrap_or_else(|| "end".into());
        if let Some::<Vec<u64>>(mut words) = words {
            words.retain(|&word| self.replay.buffer_at(word).is_some());
            line.extend((1..).zip(&words).map(|(index, word)| format!(", arg{index} {word:#x}")));
            self.pointers = words;
        }
        match self.replay.checks() {
            (_, differing) if differing > before.1 => line += ", differs",
            (checks, _) if checks > before.0 => line += ", matches",
            _ => {}
        }
        Ok(line)
    }

    fn select(&self, buffer: &str, words: &[&str], usual_count: Option<u64>) -> anyhow::Result<Selection> {
        let address = if let Some(digits) = buffer.strip_prefix("0x") {
            u64::from_str_radix(digits, 16).ok()
        } else if let Some(index) = buffer.strip_prefix("arg").and_then(|it| it.parse::<usize>().ok()) {
            self.pointers.get(index.wrapping_sub(1)).copied()
        } else {
            let is_named =
                |name| self.labels.demangled(name) == buffer || self.labels.reel().text(name) == buffer;
            self.replay.buffers().into_iter().find(|it| is_named(it.name)).map(|it| it.range.start)
        };
        let found = address.and_then(|address| Some(address..self.replay.buffer_at(address)?.end));
        Selection::new(
            found.with_context(|| format!("{buffer} is in no buffer; `buffers` lists them"))?,
            words,
            usual_count,
        )
    }
}
