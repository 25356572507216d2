//! Sums by key, in bounded memory.

use std::hash::Hash;

use foldhash::HashMap;

/// No program has this many lines or shapes. Only a file that was made to exhaust memory gets here.
const MAX_KEYS: usize = 1 << 18;

/// A value for each key. Keys beyond a limit share the default key's.
pub(crate) struct Tallies<K, V> {
    rows: Vec<(K, V)>,
    places: HashMap<K, usize>,
    /// The row that was asked for last, which is often the next.
    latest: usize,
}

impl<K, V> Default for Tallies<K, V> {
    fn default() -> Self {
        Tallies { rows: Vec::new(), places: HashMap::default(), latest: 0 }
    }
}

impl<K: Copy + Default + Hash + Ord, V: Default> Tallies<K, V> {
    #[inline]
    pub fn of(&mut self, key: K) -> &mut V {
        if self.rows.get(self.latest).is_none_or(|row| row.0 != key) {
            self.latest = self.places.get(&key).copied().unwrap_or_else(|| self.add(key));
        }
        &mut self.rows[self.latest].1
    }

    #[cold]
    fn add(&mut self, key: K) -> usize {
        let key = if self.rows.len() < MAX_KEYS { key } else { K::default() };
        *self.places.entry(key).or_insert_with(|| {
            self.rows.push((key, V::default()));
            self.rows.len() - 1
        })
    }

    /// The heaviest first, and equals in the order of their keys.
    pub fn heaviest(&self, weight: impl Fn(&V) -> u64) -> Vec<(K, &V)> {
        let mut rows = Vec::from_iter(self.rows.iter().map(|(key, value)| (*key, value)));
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
