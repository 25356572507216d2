//! A table of a driver's handles.

use std::hash::{BuildHasher, Hash};

use arc_swap::ArcSwap;
use foldhash::fast::FixedState;

type Shard<K, V> = std::collections::HashMap<K, V, FixedState>;

const SHARDS: usize = 64;

/// A map that is read without a lock or an allocation. A change copies one shard of it.
///
/// It still works while a thread or the process is ending, when thread-local variables are gone and programs
/// release what they hold. The usual lock-free maps do not.
pub struct Handles<K, V>([ArcSwap<Shard<K, V>>; SHARDS]);

impl<K, V> Default for Handles<K, V> {
    fn default() -> Self {
        Handles(std::array::from_fn(|_| ArcSwap::default()))
    }
}

impl<K: Copy + Eq + Hash, V: Clone> Handles<K, V> {
    #[inline]
    fn shard(&self, key: K) -> &ArcSwap<Shard<K, V>> {
        // The maps use the lowest and the highest bits.
        &self.0[(FixedState::default().hash_one(key) >> 32) as usize % SHARDS]
    }

    /// Changes a key's shard, and gives the value that the key had. `change` may run more than once.
    fn change(&self, key: K, change: impl Fn(&mut Shard<K, V>)) -> Option<V> {
        let before = self.shard(key).rcu(|shard| {
            let mut shard = Shard::clone(shard);
            change(&mut shard);
            shard
        });
        before.get(&key).cloned()
    }

    /// A key's value.
    #[inline]
    pub fn get(&self, key: K) -> Option<V> {
        self.shard(key).load().get(&key).cloned()
    }

    /// Sets a key's value.
    pub fn insert(&self, key: K, value: V) {
        self.change(key, |shard| drop(shard.insert(key, value.clone())));
    }

    /// Sets a key's value unless another thread has just done so, and gives the one that holds.
    pub fn get_or_insert(&self, key: K, value: V) -> V {
        let insert = |shard: &mut Shard<K, V>| {
            shard.entry(key).or_insert_with(|| value.clone());
        };
        self.change(key, insert).unwrap_or(value)
    }

    /// Takes a key out, and gives its value.
    pub fn remove(&self, key: K) -> Option<V> {
        self.get(key)?;
        self.change(key, |shard| drop(shard.remove(&key)))
    }

    /// Keeps only some values.
    pub fn retain(&self, keep: impl Fn(&V) -> bool) {
        for shard in self.0.iter().filter(|shard| !shard.load().values().all(&keep)) {
            shard.rcu(|all| {
                Shard::from_iter(
                    all.iter().filter(|entry| keep(entry.1)).map(|(&key, value)| (key, value.clone())),
                )
            });
        }
    }

    /// Every value.
    pub fn values(&self) -> Vec<V> {
        self.0.iter().flat_map(|shard| Vec::from_iter(shard.load().values().cloned())).collect()
    }

    /// Every key, with its value.
    pub fn entries(&self) -> Vec<(K, V)> {
        let mut entries = Vec::new();
        for shard in self.0.iter() {
            entries.extend(shard.load().iter().map(|(&key, value)| (key, value.clone())));
        }
        entries
    }

    /// Any value that is wanted.
    pub fn find(&self, wanted: impl Fn(&V) -> bool) -> Option<V> {
        self.0.iter().find_map(|shard| shard.load().values().find(|value| wanted(value)).cloned())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use super::*;

    #[test]
    fn threads_that_race_for_a_key_agree_on_its_value() {
        let table = &Handles::default();
        let seen = std::thread::scope(|scope| {
            let race = |thread| {
                scope.spawn(move || Vec::from_iter((0..2000).map(|key| table.get_or_insert(key, thread))))
            };
            [1, 2, 3].map(race).map(|thread| thread.join().unwrap())
        });
        assert!(seen.iter().all(|values| *values == seen[0]));
        table.insert(2000, 9);
        table.retain(|&value| value == 9);
        assert_eq!(
            (table.get(5), table.find(|_| true), table.remove(2000), table.get(2000)),
            (None, Some(9), Some(9), None)
        );
    }

    #[test]
    fn it_works_after_a_threads_variables_are_gone() {
        static TABLE: LazyLock<Handles<u32, u32>> = LazyLock::new(Handles::default);
        extern "C" fn late(_: *mut libc::c_void) {
            TABLE.insert(2, TABLE.get(1).unwrap() + 1);
        }
        let thread = std::thread::spawn(|| {
            let mut key = 0;
            // SAFETY: the pointer is to a local. Such a destructor runs after those of thread-local variables.
            unsafe {
                libc::pthread_key_create(&raw mut key, Some(late));
                libc::pthread_setspecific(key, std::ptr::dangling());
            }
            TABLE.insert(1, 10);
        });
        thread.join().unwrap();
        assert_eq!(TABLE.get(2), Some(11));
    }
}
