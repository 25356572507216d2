//! Cuts text that has no structure left to give up.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Cuts any text to at most `width` columns. It keeps a little of the end, where generated names have
/// their serial numbers.
pub fn clip(text: &str, width: usize) -> String {
    /// How many bytes of these characters fit.
    fn fitting(characters: impl Iterator<Item = char>, mut room: usize) -> usize {
        let fits = |c: &char| room.checked_sub(c.width().unwrap_or(1)).map(|left| room = left).is_some();
        characters.take_while(fits).map(char::len_utf8).sum()
    }

    if text.width() <= width {
        return text.into();
    }
    // Characters can be wider together than apart, so the result has to be measured.
    let mut attempts = (0..width).rev().map(|room| {
        let tail = (room / 5).min(8);
        let head = &text[..fitting(text.chars(), room - tail)];
        let rest = &text[head.len()..];
        format!("{head}…{}", &rest[rest.len() - fitting(rest.chars().rev(), tail)..])
    });
    attempts.find(|text| text.width() <= width).unwrap_or_default()
}

/// Cuts an identifier. The generated names of matrix kernels differ in their tile shapes and layouts, which
/// lie in the middle, so those words are kept first, then the last, then the rest from the left.
pub fn clip_identifier(text: &str, width: usize) -> String {
    /// More than any generated name has. The search is quadratic in it.
    const MAX_WORDS: usize = 200;
    let is_shape = |word: &str| {
        word.as_bytes().windows(3).any(|window| matches!(window, [b'0'..=b'9', b'x', b'0'..=b'9']))
    };

    let words = Vec::from_iter(text.splitn(MAX_WORDS, '_'));
    let shapes = Vec::from_iter((0..words.len()).filter(|&at| is_shape(words[at])).take(2));
    if text.width() <= width || shapes.is_empty() {
        return clip(text, width);
    }
    let layouts = (0..words.len()).filter(|&at| ["nn", "nt", "tn", "tt"].contains(&words[at]));
    let telling = [0, shapes[0]].into_iter().chain(layouts).chain(shapes.get(1).copied());

    let mut kept = vec![false; words.len()];
    let mut best = None;
    for (turn, at) in telling.chain([words.len() - 1]).chain(0..words.len()).enumerate() {
        kept[at] = true;
        let shown = with_gaps(&words, &kept);
        if shown.width() > width {
            break;
        }
        // The first word alone is worse than a plain cut.
        best = (turn > 0).then_some(shown);
    }
    best.unwrap_or_else(|| clip(text, width))
}

fn with_gaps(words: &[&str], kept: &[bool]) -> String {
    let mut text = String::new();
    for (at, word) in words.iter().enumerate() {
        match (at > 0 && kept[at - 1], kept[at]) {
            (true, true) => text.extend(["_", word]),
            (false, true) => text.push_str(word),
            (true, false) => text.push('…'),
            (false, false) => {}
        }
    }
    text
}
