//! Numbers as a spreadsheet writes them in its user's locale: `40,5`, `1.234,5`, `1,234,567` or `1 234 567`.

use std::borrow::Cow;

/// What else is known of a cell's number.
#[derive(Clone, Copy)]
pub struct Context {
    /// Whether its column holds only whole numbers.
    pub is_whole: bool,
    /// The file's separator. A spreadsheet writes `;` where the comma is its decimal mark.
    pub separator: u8,
}

/// A cell with a decimal point and no grouping. Anything that is not plainly such a number is left as it is, and so
/// is `1,234` where it could mean two things. Reading it as a number then fails.
pub fn plain_number(cell: &[u8], context: Context) -> Cow<'_, [u8]> {
    if cell.iter().all(u8::is_ascii_digit) || cell.first().is_some_and(u8::is_ascii_alphabetic) {
        return cell.into();
    }
    let rewritten = str::from_utf8(cell).ok().and_then(|text| rewrite(text, context));
    rewritten.map_or(cell.into(), |text| text.into_bytes().into())
}

fn rewrite(text: &str, context: Context) -> Option<String> {
    const MARKS: [char; 7] = [',', '.', ' ', '\'', '\u{2019}', '\u{a0}', '\u{202f}'];
    let unsigned = text.trim_start_matches(['-', '+']);
    let sign = &text[..text.len() - unsigned.len()];
    let (digits, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let groups = Vec::from_iter(digits.split(MARKS));
    if groups.iter().any(|group| group.is_empty() || !group.bytes().all(|byte| byte.is_ascii_digit())) {
        return None;
    }
    let marks = Vec::from_iter(digits.chars().filter(|mark| MARKS.contains(mark)));
    let (&last_mark, earlier_marks) = marks.split_last()?;

    let could_be_grouped = exponent.is_empty() && is_grouped(&groups, &marks);
    let is_decimal = match (last_mark, earlier_marks) {
        (',' | '.', [earlier, ..]) => *earlier != last_mark,
        (',' | '.', []) if !could_be_grouped => true,
        ('.', []) => !(context.is_whole && context.separator == b';'),
        (',', []) if context.separator == b';' => !context.is_whole || groups[1] == "000",
        (',', []) if context.is_whole || context.separator == b',' => false,
        (',', []) => return None,
        _ => false,
    };
    if !is_decimal {
        return could_be_grouped.then(|| format!("{sign}{}", groups.concat()));
    }
    let (fraction, whole) = groups.split_last()?;
    (earlier_marks.is_empty() || is_grouped(whole, earlier_marks))
        .then(|| format!("{sign}{}.{fraction}{exponent}", whole.concat()))
}

/// Whether digits are in groups of three after the first, with one kind of mark between them.
fn is_grouped(groups: &[&str], marks: &[char]) -> bool {
    groups[0].len() <= 3
        && !groups[0].starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3)
        && marks.iter().all(|mark| *mark == marks[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_gives_its_number_and_an_ambiguous_one_is_left() {
        for (cell, separator, is_whole, expected) in [
            ("40,5", b';', false, "40.5"),
            ("40,5", b',', false, "40.5"),
            ("0,125", b'\t', false, "0.125"),
            ("1,234", b';', false, "1.234"),
            ("1,234", b',', false, "1234"),
            ("1,234", b'\t', true, "1234"),
            ("1,234", b'\t', false, "1,234"),
            ("1.234", b',', false, "1.234"),
            ("1.234", b';', true, "1234"),
            ("-1.234,5", b';', false, "-1234.5"),
            ("1,234.5", b',', false, "1234.5"),
            ("9.000.010.000", b';', true, "9000010000"),
            ("9\u{a0}000\u{a0}010,25", b';', false, "9000010.25"),
            ("3,42331E+14", b';', true, "3.42331E+14"),
            ("12,34,5", b';', false, "12,34,5"),
            ("Agent 1", b';', true, "Agent 1"),
        ] {
            let plain = plain_number(cell.as_bytes(), Context { is_whole, separator });
            assert_eq!(str::from_utf8(&plain), Ok(expected), "{cell}");
        }
    }
}
