//! A code object's table of source locations, as CPython has had it since 3.11.
//!
//! Each entry begins with the only byte that has its top bit set. That gives its form, and how many code units it covers.

const CODE_UNIT_BYTES: usize = 2;

/// Six bits a byte, the lowest first. The lowest bit of all is the sign.
fn signed_number(bytes: &[u8]) -> i64 {
    let length = 1 + bytes.iter().take_while(|&&byte| byte & 64 != 0).count();
    let bits = bytes.iter().take(length).rev().fold(0i64, |bits, &byte| bits << 6 | i64::from(byte & 63));
    if bits & 1 == 0 { bits >> 1 } else { -(bits >> 1) }
}

/// The line of the instruction at an offset in bytes, if it has one.
pub fn line_at(table: &[u8], first_line: u32, offset: usize) -> Option<u32> {
    let mut line = i64::from(first_line);
    let mut end = 0;
    for entry in table.chunk_by(|_, &next| next & 128 == 0) {
        let form = entry[0] >> 3 & 15;
        line += match form {
            10..=12 => i64::from(form - 10),
            13 | 14 => signed_number(&entry[1..]),
            _ => 0,
        };
        end += CODE_UNIT_BYTES * (usize::from(entry[0] & 7) + 1);
        if offset < end {
            return u32::try_from(line).ok().filter(|_| form != 15);
        }
    }
    None
}
