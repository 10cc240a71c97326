//! The kinds that are not in our table and that own pods, such as ReplicaSet or an operator's custom resource.

use std::collections::BTreeSet;

use parking_lot::Mutex;

/// Each is kept for good, so that a `Kind` stays a small value. Anyone can name a kind in an owner reference, hence
/// the limits. A pod whose owner is past them is judged as if it had none.
const MAX_KINDS: usize = 4096;
const MAX_BYTES: usize = 400;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OtherKind {
    pub name: Box<str>,
    pub api_version: Box<str>,
}

static KNOWN: Mutex<BTreeSet<&'static OtherKind>> = Mutex::new(BTreeSet::new());

impl OtherKind {
    pub fn named(api_version: &str, name: &str) -> Option<&'static Self> {
        let kind = Self { name: name.into(), api_version: api_version.into() };
        let mut known = KNOWN.lock();
        if let Some(&same) = known.get(&kind) {
            return Some(same);
        }
        if known.len() == MAX_KINDS || name.len() + api_version.len() > MAX_BYTES {
            return None;
        }
        let kind = Box::leak(Box::new(kind));
        known.insert(kind);
        Some(kind)
    }
}
