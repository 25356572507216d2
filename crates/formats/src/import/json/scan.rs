//! Finds the parts of one JSON value, in one pass, without decoding any.

/// A value's place in the text. Its descendants follow it in the list.
#[derive(Clone, Copy)]
pub struct Node {
    /// Without quotes, and empty for an item of an array.
    pub key: (u32, u32),
    pub text: (u32, u32),
    /// How many nodes it and its descendants are.
    pub size: u32,
}

pub enum ScanError {
    NeedsMore,
    TooDeep,
    Malformed(usize),
}

pub struct Scanner<'a> {
    pub bytes: &'a [u8],
    pub nodes: &'a mut Vec<Node>,
}

impl Scanner<'_> {
    /// Scans the value that starts at `start`, and gives its end.
    pub fn value(&mut self, start: usize, key: (u32, u32), depth_left: usize) -> Result<usize, ScanError> {
        let place = self.nodes.len();
        self.nodes.push(Node { key, text: (0, 0), size: 0 });
        let end = match self.bytes[start] {
            b'"' => self.string(start)?,
            b'{' | b'[' => self.children(start, depth_left.checked_sub(1).ok_or(ScanError::TooDeep)?)?,
            _ => self.find(start, |byte| byte <= b' ' || matches!(byte, b',' | b'}' | b']'))?,
        };
        self.nodes[place] =
            Node { key, text: (start as u32, end as u32), size: (self.nodes.len() - place) as u32 };
        Ok(end)
    }

    fn children(&mut self, start: usize, depth_left: usize) -> Result<usize, ScanError> {
        let is_object = self.bytes[start] == b'{';
        let mut at = start + 1;
        loop {
            at = self.find(at, |byte| byte > b' ' && byte != b',')?;
            at = match (self.bytes[at], is_object) {
                (b'}', true) | (b']', false) => return Ok(at + 1),
                (b'"', true) => {
                    let end = self.string(at)?;
                    let colon = self.find(end, |byte| byte > b' ')?;
                    if self.bytes[colon] != b':' {
                        return Err(ScanError::Malformed(colon));
                    }
                    let value = self.find(colon + 1, |byte| byte > b' ')?;
                    self.value(value, (at as u32 + 1, end as u32 - 1), depth_left)?
                }
                (_, true) | (b'}', false) => return Err(ScanError::Malformed(at)),
                (_, false) => self.value(at, (0, 0), depth_left)?,
            };
        }
    }

    /// A quote ends a string only if what follows could follow one.
    #[inline]
    fn string(&self, start: usize) -> Result<usize, ScanError> {
        let mut at = start + 1;
        loop {
            let rest = self.bytes.get(at..).ok_or(ScanError::NeedsMore)?;
            at += memchr::memchr2(b'"', b'\\', rest).ok_or(ScanError::NeedsMore)? + 1;
            if self.bytes[at - 1] == b'\\' {
                at += 1;
            } else if matches!(self.bytes[self.find(at, |byte| byte > b' ')?], b',' | b':' | b'}' | b']') {
                return Ok(at);
            }
        }
    }

    #[inline]
    fn find(&self, from: usize, wanted: impl Fn(u8) -> bool) -> Result<usize, ScanError> {
        Ok(from + self.bytes[from..].iter().position(|&byte| wanted(byte)).ok_or(ScanError::NeedsMore)?)
    }
}
