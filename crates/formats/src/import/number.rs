//! Numbers in text, read exactly. A double cannot hold the nanoseconds of a time since 1970.

/// A decimal times ten to the power of `scale`, rounded to the nearest integer.
pub fn scaled(text: &[u8], scale: i32) -> Option<i128> {
    let (negative, text) = match text.trim_ascii() {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        rest => (false, rest),
    };
    let mut value = 0_i128;
    let mut exponent = scale;
    let mut digits = 0;
    let mut in_fraction = false;
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' if value < 10_i128.pow(30) => {
                value = value * 10 + i128::from(byte - b'0');
                exponent -= i32::from(in_fraction);
                digits += 1;
            }
            b'0'..=b'9' if in_fraction => {}
            b'.' if !in_fraction => in_fraction = true,
            b'e' | b'E' => {
                exponent += i32::from(str::from_utf8(&text[at + 1..]).ok()?.parse::<i16>().ok()?);
                break;
            }
            _ => return None,
        }
    }
    let magnitude = match exponent {
        _ if digits == 0 => return None,
        0 => value,
        1.. => value.checked_mul(10_i128.checked_pow(exponent as u32)?)?,
        _ => 10_i128.checked_pow(exponent.unsigned_abs()).map_or(0, |unit| (value + unit / 2) / unit),
    };
    Some(if negative { -magnitude } else { magnitude })
}

/// A decimal or hexadecimal integer. One past the largest `i64` wraps, so that handles keep their bits.
pub fn integer(text: &[u8]) -> Option<i64> {
    match text.trim_ascii() {
        [b'0', b'x', digits @ ..] => Some(u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()? as i64),
        text => scaled(text, 0)
            .filter(|integer| (i64::MIN.into()..=u64::MAX.into()).contains(integer))
            .map(|integer| integer as i64),
    }
}

/// The number at the end of a label such as `stream 7`.
pub fn last_integer(text: &[u8]) -> Option<i64> {
    integer(text.trim_ascii().rsplit(|&byte| byte == b' ').next()?)
}

/// What a cell or a JSON value that should hold a measurement turned out to hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Value(f64),
    /// Nothing was measured: it is empty, or the NaN that a derived metric gives for zero over zero.
    Absent,
    Unreadable,
}

impl Reading {
    pub fn of(text: &[u8]) -> Reading {
        let text = text.trim_ascii();
        match str::from_utf8(text).ok().and_then(|text| text.parse::<f64>().ok()) {
            Some(value) if value.is_finite() => Reading::Value(value),
            Some(_) => Reading::Absent,
            None if text.is_empty() => Reading::Absent,
            None => Reading::Unreadable,
        }
    }

    /// The sum of the values of one counter over the units of a GPU. Without one of them it would be wrong.
    pub fn plus(self, other: Reading) -> Reading {
        match (self, other) {
            (Reading::Value(first), Reading::Value(second)) => Reading::Value(first + second),
            (Reading::Absent, only) | (only, Reading::Absent) => only,
            _ => Reading::Unreadable,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn microseconds_keep_every_nanosecond() {
        for (text, nanoseconds) in [
            ("1712195495520871.123", 1712195495520871123),
            ("1712195495520871.0", 1712195495520871000),
            ("1.712195495520871123E15", 1712195495520871123),
            ("-2.5", -2500),
            ("1e-3", 1),
            ("0.0299999999999999988897769753748434595763683319091796875", 30),
            ("7", 7000),
        ] {
            assert_eq!(scaled(text.as_bytes(), 3), Some(nanoseconds), "{text}");
        }
        for text in ["", "-", ".", "e5", "1.2.3", "NaN", "1e99", "1,5"] {
            assert_eq!(scaled(text.as_bytes(), 3), None, "{text}");
        }
    }
}
