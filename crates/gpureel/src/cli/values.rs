//! Parsers for the values that the flags of several subcommands take.

use gpureel_format::Time;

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

/// A grid or a block.
pub fn dimensions(text: &str) -> Result<[u32; 3], &'static str> {
    const ADVICE: &str = "give up to three numbers from 1, such as 32,8";
    let mut sizes = [1; 3];
    for (axis, size) in text.split(',').enumerate() {
        *sizes.get_mut(axis).ok_or(ADVICE)? = size.parse().ok().filter(|&size| size > 0).ok_or(ADVICE)?;
    }
    Ok(sizes)
}

/// A time since the recording began.
pub fn time(text: &str) -> Result<Time, &'static str> {
    let nanoseconds = humantime::parse_duration(text).ok().and_then(|time| time.as_nanos().try_into().ok());
    nanoseconds
        .map(Time)
        .ok_or("give a time since the recording began, with its unit: 1.5s, 20ms, 350us or 80ns")
}

pub fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|fraction| (0.0..1.0).contains(fraction))
        .ok_or("give a fraction from 0 up to 1, such as 1e-5")
}
