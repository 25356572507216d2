//! Sums by key, in bounded memory.

use std::hash::Hash;

use foldhash::HashMap;

/// No program has this many lines or shapes. Only a file that was made to exhaust memory gets here.
const MAX_KEYS: usize = 1 << 18;

/// A value for each key. Keys beyond a limit share the default key's.
pub(crate) struct Tallies<K, V>(HashMap<K, V>);

impl<K, V> Default for Tallies<K, V> {
    fn default() -> Self {
        Tallies(HashMap::default())
    }
}

impl<K: Copy + Default + Hash + Ord, V: Default> Tallies<K, V> {
    #[inline]
    pub fn of(&mut self, key: K) -> &mut V {
        let has_room = self.0.len() < MAX_KEYS || self.0.contains_key(&key);
        self.0.entry(if has_room { key } else { K::default() }).or_default()
    }

    /// The heaviest first, and equals in the order of their keys.
    pub fn heaviest(&self, weight: impl Fn(&V) -> u64) -> Vec<(K, &V)> {
        let mut rows = Vec::from_iter(self.0.iter().map(|(&key, value)| (key, value)));
        rows.sort_by_key(|&(key, value)| (std::cmp::Reverse(weight(value)), key));
        rows
    }
}

/// The item at `index`, after as many defaults as that takes.
#[inline]
pub(crate) fn grown<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    if index >= items.len() {
        items.resize_with(index + 1, T::default);
    }
    &mut items[index]
}

/// Adds without overflow.
#[inline]
pub(crate) fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}
