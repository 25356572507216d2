//! Sums by key, in bounded memory.

use std::hash::Hash;

use foldhash::HashMap;

/// No program has this many lines or shapes. Only a file that was made to exhaust memory gets here.
const MAX_KEYS: usize = 1 << 18;

/// A value for each key. Keys beyond a limit share the default key's.
pub(crate) struct KeyedSums<K, V> {
    rows: Vec<(K, V)>,
    indices: HashMap<K, usize>,
    /// The row that was asked for last, which is often the next.
    latest: usize,
}

impl<K, V> Default for KeyedSums<K, V> {
    fn default() -> Self {
        KeyedSums { rows: Vec::new(), indices: HashMap::default(), latest: 0 }
    }
}

impl<K: Copy + Default + Hash + Ord, V: Default> KeyedSums<K, V> {
    /// The value for a key, which starts as the default.
    #[inline]
    pub fn entry(&mut self, key: K) -> &mut V {
        if self.rows.get(self.latest).is_none_or(|(latest_key, _)| *latest_key != key) {
            self.latest = self.indices.get(&key).copied().unwrap_or_else(|| self.add(key));
        }
        let (_, value) = &mut self.rows[self.latest];
        value
    }

    #[cold]
    fn add(&mut self, key: K) -> usize {
        let key = if self.rows.len() < MAX_KEYS { key } else { K::default() };
        *self.indices.entry(key).or_insert_with(|| {
            self.rows.push((key, V::default()));
            self.rows.len() - 1
        })
    }

    /// Every key and value, by falling weight. Equal weights are in the order of their keys.
    pub fn largest_first(&self, weight: impl Fn(&V) -> u64) -> Vec<(K, &V)> {
        let mut rows = Vec::from_iter(self.rows.iter().map(|(key, value)| (*key, value)));
        rows.sort_by_key(|&(key, value)| (std::cmp::Reverse(weight(value)), key));
        rows
    }
}

/// The item at `index`. The list is first extended with defaults if it is too short.
#[inline]
pub(crate) fn get_or_grow<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    if index >= items.len() {
        items.resize_with(index + 1, T::default);
    }
    &mut items[index]
}

/// Adds to a sum, which stops at the largest `u64`.
#[inline]
pub(crate) fn add_saturating(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}
