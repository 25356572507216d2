//! Numbers as people read them.

/// Three significant digits in the largest unit that leaves a whole part. The first unit has no fractions.
fn scaled(value: u64, step: f64, units: &[&str]) -> String {
    let mut scaled = value as f64;
    let mut unit = 0;
    // From here on, rounding would give a fourth digit.
    while scaled >= 999.5 && unit + 1 < units.len() {
        scaled /= step;
        unit += 1;
    }
    let decimals = match scaled {
        _ if unit == 0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{scaled:.decimals$} {}", units[unit])
}

/// A duration, such as `1.25 ms`.
pub fn duration(ns: u64) -> String {
    scaled(ns, 1000.0, &["ns", "µs", "ms", "s"])
}

/// A change in a duration, such as `+1.25 ms`.
pub fn change(ns: i64) -> String {
    format!("{}{}", if ns < 0 { '-' } else { '+' }, duration(ns.unsigned_abs()))
}

/// A time in a recording, to the nanosecond, such as `1.250000000`.
pub fn seconds(ns: u64) -> String {
    format!("{}.{:09}", ns / 1_000_000_000, ns % 1_000_000_000)
}

/// A size, such as `4.00 MiB`.
pub fn bytes(n: u64) -> String {
    scaled(n, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"])
}

/// A size that the user has typed, such as `64K` or `16 MiB`.
pub fn parse_bytes(size: &str) -> Option<u64> {
    let (number, unit) = size.split_at(size.find(|c: char| !c.is_ascii_digit()).unwrap_or(size.len()));
    let unit = match unit.trim_start().to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" | "kb" | "kib" => 1 << 10,
        "m" | "mb" | "mib" => 1 << 20,
        "g" | "gb" | "gib" => 1 << 30,
        _ => return None,
    };
    number.parse::<u64>().ok()?.checked_mul(unit)
}

/// A measured value, such as `1,048,576`, `93.2` or `0.00410`.
pub fn real(value: f64) -> String {
    match value.abs() {
        size if (size >= 1000.0 || size.fract() == 0.0) && size < 1e18 => {
            format!("{}{}", if value < 0.0 { "-" } else { "" }, count(size.round() as u64))
        }
        size @ 1e-4..1000.0 => format!("{value:.0$}", (2.0 - size.log10().floor()) as usize),
        _ => format!("{value:.2e}"),
    }
}

/// A rate such as `25.0 GB/s`, in the decimal units in which vendors state theirs.
pub fn bandwidth(bytes_per_second: u64) -> String {
    scaled(bytes_per_second, 1000.0, &["B/s", "kB/s", "MB/s", "GB/s", "TB/s"])
}

/// A count, such as `201,000`.
pub fn count(n: u64) -> String {
    match n {
        ..1000 => n.to_string(),
        _ => format!("{},{:03}", count(n / 1000), n % 1000),
    }
}

/// A count of things, such as `1 copy` or `2 copies`.
pub fn counted(n: u64, one: &str, many: &str) -> String {
    format!("{} {}", count(n), if n == 1 { one } else { many })
}

/// A part of a whole, such as `12.5%`.
pub fn share(part: u64, whole: u64) -> String {
    match whole {
        0 => "-".into(),
        _ => format!("{:.1}%", part as f64 / whole as f64 * 100.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_gives_a_fourth_digit() {
        let shown = [0, 999, 1000, 9994, 9996, 99_949, 99_951, 999_499, 999_500].map(duration);
        let expected =
            ["0 ns", "999 ns", "1.00 µs", "9.99 µs", "10.0 µs", "99.9 µs", "100 µs", "999 µs", "1.00 ms"];
        assert_eq!(shown, expected);
        assert_eq!([999, 1000, 1024, 3 << 20].map(bytes), ["999 B", "0.98 KiB", "1.00 KiB", "3.00 MiB"]);
    }

    #[test]
    fn the_largest_numbers_are_shown() {
        assert_eq!(duration(u64::MAX), "18446744074 s");
        assert_eq!(seconds(u64::MAX), "18446744073.709551615");
        assert_eq!(bytes(u64::MAX), "16.0 EiB");
        assert_eq!(count(u64::MAX), "18,446,744,073,709,551,615");
    }

    #[test]
    fn counts_are_grouped_and_agree_with_their_nouns() {
        assert_eq!([0, 999, 1000, 201_000].map(count), ["0", "999", "1,000", "201,000"]);
        assert_eq!([1, 2].map(|n| counted(n, "copy", "copies")), ["1 copy", "2 copies"]);
        assert_eq!(
            [0.0, -1234.5, 93.24, 0.0041, 1e-9].map(real),
            ["0", "-1,235", "93.2", "0.00410", "1.00e-9"]
        );
        assert_eq!([share(1, 8), share(0, 0)], ["12.5%", "-"]);
    }
}
