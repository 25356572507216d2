//! A map that forgets what has been in it longest.

use std::hash::Hash;

use foldhash::HashMap;

/// It holds at least the latest `most` entries, and at most twice as many.
pub struct RecentMap<K, V> {
    young: HashMap<K, V>,
    old: HashMap<K, V>,
    most: usize,
}

impl<K: Hash + Eq, V> RecentMap<K, V> {
    pub fn new(most: usize) -> Self {
        RecentMap { young: HashMap::default(), old: HashMap::default(), most }
    }

    #[inline]
    pub fn insert(&mut self, key: K, value: V) {
        if self.young.len() >= self.most {
            std::mem::swap(&mut self.young, &mut self.old);
            self.young.clear();
        }
        self.young.insert(key, value);
    }

    #[inline]
    pub fn get(&self, key: &K) -> Option<&V> {
        self.young.get(key).or_else(|| self.old.get(key))
    }

    #[inline]
    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.young.remove(key).or_else(|| self.old.remove(key))
    }
}
