//! The lines that rtg_tracer writes, and those of `HCC_PROFILE=2`. Names are not escaped and may hold
//! anything, so a line is taken apart from both ends.

use std::str::FromStr;

/// Neither format has fills, so an export of ours gives them as kernels or copies by this name.
pub const FILL: &str = "<fill>";

/// Who wrote a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Caller {
    /// The process.
    pub pid: u32,
    /// The thread's `pthread_t`.
    pub tid: u64,
}

/// A call to HIP or HSA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "a field has a comment where its name is not enough")]
pub struct Call<'a> {
    pub is_hip: bool,
    pub function: &'a str,
    /// Without their parentheses.
    pub arguments: Option<&'a str>,
    pub kernel: Option<&'a str>,
    pub result: u32,
    pub start: u64,
    pub duration: u64,
}

/// A packet in a queue: a kernel if it has a name, and otherwise a barrier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "a field has a comment where its name is not enough")]
pub struct Packet<'a> {
    pub queue: u64,
    pub agent: u64,
    pub name: Option<&'a str>,
    /// What joins its two lines.
    pub id: u64,
    /// The signals that it waits for, then zeros.
    pub dependencies: [u64; 5],
}

/// A `profile:` line that has its times and its tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "a field has a comment where its name is not enough")]
pub struct Profile<'a> {
    /// `kernel`, `barrier`, `copy` or `copyslo`.
    pub kind: &'a str,
    pub name: &'a str,
    pub start: u64,
    pub stop: u64,
    pub device: u32,
    pub queue: u64,
    pub sequence: u64,
    /// Whatever follows the tag.
    pub extra: &'a str,
}

impl Profile<'_> {
    /// Whether it is a copy.
    pub fn is_copy(&self) -> bool {
        self.kind.starts_with("copy")
    }

    /// A copy's size.
    pub fn bytes(&self) -> Option<u64> {
        self.extra.split_whitespace().next()?.parse().ok()
    }
}

/// What a line records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "a variant has a comment where its name is not enough")]
pub enum Line<'a> {
    Call(Caller, Call<'a>),
    /// The host has put a packet in a queue. The grid is in work-items.
    Enqueued {
        caller: Caller,
        packet: Packet<'a>,
        tick: u64,
        workgroup: [u32; 3],
        grid: [u32; 3],
    },
    Ran {
        caller: Caller,
        packet: Packet<'a>,
        start: u64,
        stop: u64,
    },
    Copy {
        caller: Caller,
        agent: u64,
        start: u64,
        stop: u64,
        dependencies: [u64; 5],
    },
    /// A mark has no duration.
    Range {
        caller: Caller,
        message: &'a str,
        start: u64,
        duration: Option<u64>,
    },
    Profile(Profile<'a>),
    /// It begins as a record with this label does, and is not one.
    Broken(&'static str),
    /// The program's own output.
    Other,
}

impl<'a> Line<'a> {
    /// Finds a record anywhere in a line, since the program's own output need not end with a newline.
    pub fn parse(line: &'a str) -> Line<'a> {
        let labels = ["HIP: pid:", "HSA: pid:", "RTX: pid:", "profile: "];
        let places = labels.into_iter().filter_map(|label| Some((line.find(label)?, label)));
        let Some((at, label)) = places.min() else { return Line::Other };
        let rest = line[at + label.len()..].trim_end();
        let parsed = match label {
            "profile: " if !rest.contains(';') && !is_profile_start(rest) => return Line::Other,
            "profile: " => profile(rest).map(Line::Profile),
            _ => caller(rest).and_then(|(caller, rest)| match &label[..3] {
                "HIP" => call(rest, true).map(|call| Line::Call(caller, call)),
                "HSA" => device(caller, rest).or_else(|| Some(Line::Call(caller, call(rest, false)?))),
                _ => range(caller, rest),
            }),
        };
        parsed.unwrap_or(Line::Broken(label.split(':').next().unwrap_or_default()))
    }
}

const KINDS: [&str; 4] = ["kernel", "barrier", "copy", "copyslo"];

fn is_profile_start(text: &str) -> bool {
    KINDS.iter().any(|kind| kind.starts_with(text.trim_start()))
}

fn caller(text: &str) -> Option<(Caller, &str)> {
    let (pid, rest) = text.split_once(" tid:")?;
    let (tid, rest) = rest.split_once(' ')?;
    Some((Caller { pid: pid.parse().ok()?, tid: tid.parse().ok()? }, rest))
}

fn call(text: &str, is_hip: bool) -> Option<Call<'_>> {
    let (rest, duration) = text.rsplit_once(" +")?;
    let (rest, start) = rest.rsplit_once(" @")?;
    let (rest, result) = rest.rsplit_once(" ret=")?;
    let rest = rest.trim_end();
    let (function, rest) = rest.split_at(rest.find(['(', ' ']).unwrap_or(rest.len()));
    let launch = rest.strip_suffix(']').filter(|_| is_hip).and_then(|rest| match rest.strip_prefix(" [") {
        Some(kernel) => Some(("", kernel)),
        None => rest.find(") [").map(|at| (&rest[..at + 1], &rest[at + 3..])),
    });
    let (rest, kernel) = launch.map_or((rest, None), |(rest, kernel)| (rest, Some(kernel)));
    let arguments = rest.trim_start().strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let result = result.parse::<i64>().unwrap_or(0) as u32;
    Some(Call {
        is_hip,
        function,
        arguments,
        kernel,
        result,
        start: start.parse().ok()?,
        duration: duration.parse().ok()?,
    })
}

fn device<'a>(caller: Caller, text: &'a str) -> Option<Line<'a>> {
    let (kind, rest) = text.split_once(' ')?;
    let (before, name, after) = match kind {
        "dispatch" => {
            let (before, rest) = rest.split_once(" name:'")?;
            let (name, after) = rest.rsplit_once("' ")?;
            (before, Some(name), after)
        }
        "barrier" | "vendor" | "copy" => (rest, None, ""),
        _ => return None,
    };
    let word = |key: &str| {
        let mut words = before.split(' ').chain(after.split(' '));
        words.find_map(|word| word.strip_prefix(key)?.strip_prefix(':'))
    };
    let number = |key| word(key)?.parse::<u64>().ok();
    let extents = |key| -> Option<[u32; 3]> {
        let mut parts =
            word(key)?.strip_prefix('{')?.strip_suffix('}')?.split(',').map(|number| number.parse().ok());
        Some([parts.next()??, parts.next()??, parts.next()??])
    };
    let mut dependencies = ["dep1", "dep2", "dep3", "dep4", "dep5"].map(|key| number(key).unwrap_or(0));
    dependencies[0] = number("dep").unwrap_or(dependencies[0]);
    let agent = number("agent")?;
    if kind == "copy" {
        number("dep1")?;
        return Some(Line::Copy {
            caller,
            agent,
            start: number("start")?,
            stop: number("stop")?,
            dependencies,
        });
    }
    let packet = Packet { queue: number("queue")?, agent, name, id: number("id")?, dependencies };
    Some(match (number("tick"), name) {
        (Some(tick), Some(_)) => {
            Line::Enqueued { caller, packet, tick, workgroup: extents("workgroup")?, grid: extents("grid")? }
        }
        (Some(tick), None) => Line::Enqueued { caller, packet, tick, workgroup: [0; 3], grid: [0; 3] },
        (None, _) => Line::Ran { caller, packet, start: number("start")?, stop: number("stop")? },
    })
}

fn range(caller: Caller, text: &str) -> Option<Line<'_>> {
    let (message, times) = text.rsplit_once('@')?;
    let (start, duration) = match times.split_once(" +") {
        Some((start, duration)) => (start, Some(duration.parse().ok()?)),
        None => (times, None),
    };
    Some(Line::Range {
        caller,
        message: message.strip_suffix(' ').unwrap_or(message),
        start: start.parse().ok()?,
        duration,
    })
}

fn profile(text: &str) -> Option<Profile<'_>> {
    fn last<T: FromStr>(text: &str, separator: char) -> Option<(&str, T)> {
        let (rest, field) = text.rsplit_once(separator)?;
        Some((rest, field.trim().parse().ok()?))
    }
    let (kind, rest) = text.split_once(';')?;
    let kind = KINDS.into_iter().find(|known| *known == kind.trim())?;
    // The tag is the last `#` that begins a field. Others may be in the name, or in a list of dependencies.
    let tag_at =
        rest.rmatch_indices('#').map(|(at, _)| at).find(|&at| rest[..at].trim_end().ends_with(';'))?;
    let (tag, extra) = rest[tag_at + 1..].split_once(';')?;
    let (tag, sequence) = last(tag, '.')?;
    let (device, queue) = last(tag, '.')?;
    let (rest, stop) = last(rest[..tag_at].trim_end().strip_suffix(';')?, ';')?;
    let (rest, start) = last(rest, ';')?;
    // Late releases of HCC put the time of enqueueing before those.
    let rest = last::<u64>(rest, ';').map_or(rest, |(rest, _)| rest);
    let (name, _duration) = rest.rsplit_once(';')?;
    Some(Profile {
        kind,
        name: name.trim(),
        start,
        stop,
        device: device.parse().ok()?,
        queue,
        sequence,
        extra: extra.trim(),
    })
}
