//! A table that gives equal items the same index.

use cranelift_entity::{EntityRef, PrimaryMap};
use hashbrown::{DefaultHashBuilder, HashTable};
use std::hash::{BuildHasher, Hash};
use std::ops::Index;

/// A table that gives equal items the same index.
#[derive(Clone, Debug)]
pub struct Interner<K: EntityRef, V> {
    items: PrimaryMap<K, V>,
    known: HashTable<K>,
    hasher: DefaultHashBuilder,
}

impl<K: EntityRef, V> Default for Interner<K, V> {
    fn default() -> Self {
        Self { items: PrimaryMap::new(), known: HashTable::new(), hasher: DefaultHashBuilder::default() }
    }
}

impl<K: EntityRef, V: Hash + Eq> Interner<K, V> {
    /// The index of `item`, which is added if it is new.
    pub fn intern(&mut self, item: V) -> K {
        let Self { items, known, hasher } = self;
        let hash = hasher.hash_one(&item);
        if let Some(&key) = known.find(hash, |&key| items[key] == item) {
            return key;
        }
        let key = items.push(item);
        known.insert_unique(hash, key, |&key| hasher.hash_one(&items[key]));
        key
    }

    /// The item at `key`, if there is one.
    pub fn get(&self, key: K) -> Option<&V> {
        self.items.get(key)
    }

    /// The items in the order in which they were added.
    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        self.items.iter()
    }
}

impl<K: EntityRef, V> Index<K> for Interner<K, V> {
    type Output = V;

    fn index(&self, key: K) -> &V {
        &self.items[key]
    }
}
