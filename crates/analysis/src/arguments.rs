//! Calls' arguments, which are recorded apart from their calls and just before them.

use std::collections::HashMap;

use gpureel_format::event::Arguments;
use gpureel_format::{ProcessId, Reel};
use serde::Serialize;

/// Past this many, arguments are taken to belong to calls that were lost or filtered out.
const MOST_WAITING: usize = 4096;

/// One argument of a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Argument {
    /// The parameter's name in the vendor's header.
    pub name: String,
    /// Its value, as it would be written in C. A structure that is passed whole is `...`.
    pub value: String,
}

/// Holds arguments from a stream of events until their call comes.
#[derive(Default)]
pub struct PendingArguments(HashMap<(ProcessId, u64), Arguments>);

impl PendingArguments {
    /// Keeps a call's arguments.
    pub fn keep(&mut self, process: ProcessId, arguments: Arguments) {
        if self.0.len() >= MOST_WAITING {
            self.0.retain(|_, kept| kept.start == arguments.start && kept.call != arguments.call);
        }
        if self.0.len() < MOST_WAITING {
            self.0.insert((process, arguments.call), arguments);
        }
    }

    /// The arguments of a call, if they were recorded.
    pub fn take(&mut self, reel: &Reel, process: ProcessId, call: u64) -> Option<Vec<Argument>> {
        let arguments = self.0.remove(&(process, call))?;
        let mut words = arguments.values.into_iter();
        let mut word = || words.next().unwrap_or(0);
        let argument = |(name, code): (&str, &str)| {
            let value = match code {
                "x" => format!("{:#x}", word()),
                "u" => word().to_string(),
                "i" => (word() as i32).to_string(),
                "f" => f32::from_bits(word() as u32).to_string(),
                "d" => {
                    let first = word();
                    let z = word() as u32;
                    format!("{{{}, {}, {z}}}", first as u32, first >> 32)
                }
                _ => "...".to_owned(),
            };
            Argument { name: name.to_owned(), value }
        };
        let signature = reel.text(arguments.signature);
        Some(
            signature
                .split(' ')
                .take(32)
                .filter_map(|parameter| parameter.split_once(':'))
                .map(argument)
                .collect(),
        )
    }
}
