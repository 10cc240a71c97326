//! Tells a rotation from two versions of a Secret. They come from the watch, so the write was stored.

use jiff::Timestamp;

use crate::model::index::namespace::{NameUse, Namespace};
use crate::model::resource::history::History;
use crate::model::resource::secret::Secret;
use crate::model::resource::stamp::Change;

#[derive(Debug, PartialEq)]
pub struct Rotation {
    pub at: Timestamp,
    pub proof: Proof,
    /// The field manager that wrote it. Empty where nothing tells, as when a key was only removed.
    pub manager: Box<str>,
}

#[derive(Debug, PartialEq)]
pub enum Proof {
    /// The webhook saw these keys change.
    Keys(Vec<Box<str>>),
    /// It was deleted and made again, under pods that had its earlier data.
    Recreated,
    /// An owner of its data wrote it, and may have changed only metadata.
    Written,
}

/// `old` is `None` for a Secret that has just been created.
pub fn between(old: Option<&Secret>, new: &Secret, namespace: &Namespace, now: Timestamp) -> Option<Rotation> {
    let history = History::of(new, now)?;
    let at = history.latest().time();
    let rotation = |proof| {
        let manager = if new.bound >= Some(at) { Box::from(&*new.manager) } else { Box::default() };
        Some(Rotation { at, proof, manager })
    };
    let Some(old) = old.filter(|old| old.uid == new.uid) else {
        let is_held = matches!(namespace.name_use(&new.id.name), NameUse::InUse | NameUse::ImmutableInUse);
        return if is_held && started_before(new, namespace) { rotation(Proof::Recreated) } else { None };
    };
    let earlier = History::of(old, now)?;
    let stamped = history.keys.iter().filter(|&(key, time)| earlier.keys.get(key) != Some(time));
    let stamped: Vec<_> = stamped.map(|(key, _)| key.clone()).collect();
    if !stamped.is_empty() {
        return rotation(Proof::Keys(stamped));
    }
    let before = earlier.latest().time();
    if at <= before {
        return None;
    }
    // An earlier release stamps a change and lists no keys.
    if let Change::At(_) = history.latest() {
        return rotation(Proof::Keys(Vec::new()));
    }
    let Some(compared) = namespace.compared_writes.get(&new.id.name) else { return rotation(Proof::Written) };
    let changed = compared.changed_keys.iter().filter(|&(_, &time)| before < time && time <= at);
    let changed: Vec<_> = changed.map(|(key, _)| key.clone()).collect();
    if !changed.is_empty() {
        rotation(Proof::Keys(changed))
    } else if compared.left_data_alone(before, at) {
        None
    } else {
        rotation(Proof::Written)
    }
}

fn started_before(secret: &Secret, namespace: &Namespace) -> bool {
    let groups = namespace.readers(&secret.id.name).into_iter().filter_map(|subject| namespace.pod_group(subject));
    let mut uses = groups.flat_map(|group| group.pods).flat_map(|pod| &pod.secret_uses);
    uses.any(|used| used.secret == secret.id.name && used.started < secret.created)
}
