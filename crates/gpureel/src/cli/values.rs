//! Parsers for the values that the flags of several subcommands take.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use gpureel_format::Time;

/// One of some named choices.
pub fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    choices: [(&'static str, T); N],
) -> impl TypedValueParser<Value = T> {
    let named =
        move |name: String| choices.into_iter().find(|(known, _)| *known == name).map(|(_, choice)| choice);
    PossibleValuesParser::new(choices.map(|(name, _)| name))
        .try_map(move |name| named(name).ok_or("no such choice"))
}

/// `N`, `N..M`, `N..` or `..M`, as the first launch and the last.
pub fn launches(text: &str) -> Result<(u64, u64), &'static str> {
    let number = |text: &str| text.parse().map_err(|_| "give a number or a range, such as 7 or 7..20");
    let end = |text: &str, open| if text.is_empty() { Ok(open) } else { number(text) };
    let (first, last) = match text.split_once("..") {
        Some((first, last)) => (end(first, 1)?, end(last, u64::MAX)?),
        None => (number(text)?, number(text)?),
    };
    match first {
        0 => Err("launches are numbered from 1"),
        _ if first > last => Err("the range ends before it begins"),
        _ => Ok((first, last)),
    }
}

/// A time since the recording began.
pub fn time(text: &str) -> Result<Time, &'static str> {
    let nanoseconds = humantime::parse_duration(text).ok().and_then(|time| time.as_nanos().try_into().ok());
    nanoseconds
        .map(Time)
        .ok_or("give a time since the recording began, with its unit: 1.5s, 20ms, 350us or 80ns")
}
