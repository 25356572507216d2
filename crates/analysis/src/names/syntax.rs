//! Just enough of the grammar of a demangled name to take parts away from it.

use std::fmt::{self, Display, Formatter};

/// Deeper nesting is not parsed, which bounds every recursion over a name.
const MAX_DEPTH: usize = 48;

/// Parts with `::` between them, such as `at::native::add<float>(int)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path<'a>(pub Vec<Segment<'a>>);

/// One part of a path: `word<arguments>rest`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Segment<'a> {
    pub word: &'a str,
    pub arguments: Option<Vec<Path<'a>>>,
    /// Parameters, qualifiers and whatever else follows.
    pub rest: &'a str,
}

impl<'a> Path<'a> {
    /// Parses a function's name without its return type. `None` if its brackets do not match.
    pub fn of_function(name: &'a str) -> Option<Self> {
        let mut start = 0;
        for (at, byte) in top_level(name)? {
            match byte {
                b' ' => start = at + 1,
                b'(' if !name[at..].starts_with(ANONYMOUS) => break,
                _ => {}
            }
        }
        // A name with spaces and no parameters is a description, not a declaration.
        Path::parse(if name.contains('(') { &name[start..] } else { name })
    }

    fn parse(text: &'a str) -> Option<Self> {
        // A function that encloses a lambda is written with its return type.
        let text = text.strip_prefix("void ").filter(|rest| rest.ends_with('}')).unwrap_or(text);
        split(text, "::")?.into_iter().map(Segment::parse).collect::<Option<_>>().map(Path)
    }

    /// Stands for what has been left out.
    pub fn elided() -> Self {
        Path(vec![Segment { word: "…", ..Segment::default() }])
    }

    /// The word of its last segment.
    pub fn last_word(&self) -> &'a str {
        self.0.last().map_or("", |segment| segment.word)
    }

    /// How deeply its template arguments nest.
    pub fn depth(&self) -> usize {
        let arguments = self.0.iter().filter_map(|segment| segment.arguments.as_ref()).flatten();
        arguments.map(|argument| argument.depth() + 1).max().unwrap_or(0)
    }

    /// Changes every path within this one, innermost first, and then this one, whose depth is 0.
    pub fn rewrite(&mut self, change: &mut impl FnMut(&mut Path<'a>, usize)) {
        self.rewrite_from(0, change);
    }

    fn rewrite_from(&mut self, depth: usize, change: &mut impl FnMut(&mut Path<'a>, usize)) {
        for argument in self.0.iter_mut().filter_map(|segment| segment.arguments.as_mut()).flatten() {
            argument.rewrite_from(depth + 1, change);
        }
        change(self, depth);
    }
}

/// How a namespace without a name is written.
pub const ANONYMOUS: &str = "(anonymous namespace)";

impl<'a> Segment<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let outside = top_level(text)?;
        // A bracket at the very start belongs to the word: a cast, a lambda or an anonymous namespace.
        let Some(index) = outside.iter().position(|&(at, byte)| at > 0 && matches!(byte, b'<' | b'(')) else {
            return Some(Segment { word: text, ..Segment::default() });
        };
        let (open, bracket) = outside[index];
        if bracket == b'(' {
            return Some(Segment { word: &text[..open], arguments: None, rest: &text[open..] });
        }
        let after = outside.get(index + 1).map_or(text.len(), |&(at, _)| at);
        let arguments = split(&text[open + 1..after - 1], ",")?.into_iter().map(Path::parse);
        Some(Segment {
            word: &text[..open],
            arguments: Some(arguments.collect::<Option<_>>()?),
            rest: &text[after..],
        })
    }
}

/// The bytes that no brackets enclose, with their places. An opening bracket is among them, and its
/// closing one is not.
fn top_level(text: &str) -> Option<Vec<(usize, u8)>> {
    let mut open = Vec::new();
    let mut outside = Vec::new();
    for (at, byte) in text.bytes().enumerate() {
        if open.is_empty() {
            outside.push((at, byte));
        }
        match byte {
            // Within other brackets these may be comparisons, and nothing there is taken apart.
            b'<' | b'>' if open.last().is_some_and(|&closer| closer != b'>') => {}
            b'<' => open.push(b'>'),
            b'(' => open.push(b')'),
            b'[' => open.push(b']'),
            b'{' => open.push(b'}'),
            b'>' | b')' | b']' | b'}' if open.pop() != Some(byte) => return None,
            _ => {}
        }
        if open.len() > MAX_DEPTH {
            return None;
        }
    }
    open.is_empty().then_some(outside)
}

fn split<'a>(text: &'a str, separator: &str) -> Option<Vec<&'a str>> {
    let mut pieces = Vec::new();
    let mut start = 0;
    for (at, _) in top_level(text)? {
        if at >= start && text.as_bytes()[at..].starts_with(separator.as_bytes()) {
            pieces.push(text[start..at].trim());
            start = at + separator.len();
        }
    }
    pieces.push(text[start..].trim());
    Some(pieces)
}

impl Display for Path<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        for (index, segment) in self.0.iter().enumerate() {
            write!(out, "{}{}", if index == 0 { "" } else { "::" }, segment.word)?;
            if let Some(arguments) = &segment.arguments {
                out.write_str("<")?;
                for (index, argument) in arguments.iter().enumerate() {
                    match index {
                        0 => write!(out, "{argument}")?,
                        _ if argument.last_word() == "…" && *argument == arguments[index - 1] => {}
                        _ => write!(out, ", {argument}")?,
                    }
                }
                out.write_str(">")?;
            }
            out.write_str(segment.rest)?;
        }
        Ok(())
    }
}
