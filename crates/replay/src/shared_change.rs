//! Tells whether a kernel or the host made a change to shared memory, from what the same kernel does in a replay.

/// Who made a recorded change.
#[derive(Debug, PartialEq, Eq)]
pub enum Author {
    /// The kernel: in the replay it has made the same change, or another.
    Kernel,
    /// The host, at least in part. The replay's kernel has made some or none of the change, and no other.
    Host,
}

/// Compares what a replay has `now` with what the recording had `before` and `after` the launch.
pub fn author_of(before: &[u8], after: &[u8], now: &[u8]) -> Author {
    let mut bytes = now.iter().zip(before.iter().zip(after));
    let is_part_of_change = bytes.all(|(now, (before, after))| now == before || now == after);
    if is_part_of_change && now != after { Author::Host } else { Author::Kernel }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_the_hosts_only_if_the_replay_wrote_nothing_else() {
        let author = |now: [u8; 3]| author_of(&[0, 0, 5], &[1, 2, 5], &now);
        assert_eq!([[0, 0, 5], [1, 0, 5]].map(author), [Author::Host, Author::Host]);
        assert_eq!(
            [[1, 2, 5], [1, 3, 5], [0, 0, 6]].map(author),
            [Author::Kernel, Author::Kernel, Author::Kernel]
        );
    }
}
