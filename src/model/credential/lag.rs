//! Whether a key is old: another key of its credential has a newer value. Times decide, unless a command has the values.

use std::sync::Arc;

use jiff::Timestamp;

use super::graph::{Graph, Push};
use super::key::{Key, Origin};
use super::source::{Sameness, Source};
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::external_secret::push::Pushes;
use crate::model::resource::id::Id;

#[derive(Clone, Debug)]
pub struct Lag {
    /// The old key. For a remote key that a PushSecret has yet to write, it is the key to be pushed.
    pub key: Arc<Key>,
    /// What must sync. `None` for one of Reflector's or Flagger's copies.
    pub writer: Option<Arc<ExternalSecret>>,
    /// The key that has the newer value.
    pub ahead: Arc<Key>,
    pub cause: LagCause,
    /// Otherwise the key may be old, as when the stores are unknown or no stamp proves the change.
    pub is_certain: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LagCause {
    /// The two fetch one remote key, and this one has not synced since the other changed.
    NotSynced,
    /// The two fetch one remote key and have different values, and the other changed later.
    Differs,
    /// It is a copy of the other.
    NotCopied,
    NotPushed,
}

impl Lag {
    /// The object that must act.
    pub fn subject(&self) -> &Id {
        self.writer.as_ref().map_or(&self.key.secret, |writer| &writer.id)
    }
}

impl Graph<'_> {
    /// Each reason to think that the key lacks what is, or should be, in the sources of these origins. A pinned
    /// version is meant to stay as it is.
    pub fn lags(&self, key: &Arc<Key>, origins: &[Origin]) -> Vec<Lag> {
        let mut lags = Vec::new();
        for origin in origins.iter().filter(|origin| key.change.is_some() && !origin.is_pinned()) {
            let Some(source) = &origin.source else { continue };
            let lag = |ahead: &Arc<Key>, cause, is_certain| Lag {
                key: key.clone(),
                writer: origin.writer.clone(),
                ahead: ahead.clone(),
                cause,
                is_certain,
            };
            let (copied, pushed) = (self.keys_in(source), self.pushes_to(source));
            for above in &copied {
                let (is_same, is_exact) = (source.store.is_none(), origin.is_plain() && !source.part.is_empty());
                let is_certain = self.is_behind_source(key, above, above.changed_by(), is_same && is_exact);
                lags.extend(is_certain.map(|is_certain| lag(above, LagCause::NotCopied, is_certain && is_same)));
            }
            for (push, sameness) in pushed.iter().filter(|(push, _)| !push.pusher.immutable) {
                let is_same = *sameness == Sameness::Same;
                if let Some(unpushed) = push_lag(push) {
                    lags.push(Lag { is_certain: unpushed.is_certain && is_same, ..unpushed });
                } else if let Some(pushed_at) = push.pusher.synced_at {
                    let is_certain = self.is_behind_source(key, &push.key, pushed_at, false);
                    lags.extend(
                        is_certain.map(|is_certain| lag(&push.key, LagCause::NotCopied, is_certain && is_same)),
                    );
                }
            }
            if copied.is_empty() || source.store.is_some() {
                self.find_siblings_ahead(key, origin, source, |ahead, cause, is_certain| {
                    lags.push(lag(ahead, cause, is_certain))
                });
            }
        }
        lags
    }

    /// `None` when the key has what the one above it has. Otherwise it says whether that is certain.
    fn is_behind_source(&self, key: &Key, above: &Key, available_at: Timestamp, is_exact: bool) -> Option<bool> {
        let has_values = |key: &Key| self.clusters[key.cluster].values.of(&key.secret).is_some();
        if is_exact && has_values(key) && has_values(above) {
            return (self.value(key) != self.value(above)).then_some(true);
        }
        let has_it = self.value(key).zip(self.value(above)).is_some_and(|(ours, theirs)| ours.contains(theirs));
        let is_behind = !has_it && key.changed_by() < above.changed_by() && key.current_at() < available_at;
        is_behind.then(|| above.has_rotated())
    }

    /// Tells of the other keys that take the same source and have a newer value, up to the first that certainly has.
    fn find_siblings_ahead(
        &self,
        key: &Key,
        origin: &Origin,
        source: &Source,
        mut tell: impl FnMut(&Arc<Key>, LagCause, bool),
    ) {
        let (named, ours) = (self.named(&source.name), self.value(key));
        let has_old = ours.is_some_and(|ours| ours.has_old);
        let mut has_told_of_a_new_one = false;
        let recency = |key: &Key| (key.changed_by(), key.has_rotated(), key.current_at());
        for (other, theirs) in
            named.takers.iter().take_while(|(other, _)| has_old || other.changed_by() >= key.changed_by())
        {
            let Some(their_source) = &theirs.source else { continue };
            let (sameness, their_value) = (source.compare(their_source), self.value(other));
            let is_witness = sameness != Sameness::Different
                && (other.cluster, &other.secret) != (key.cluster, &key.secret)
                && !theirs.is_pinned()
                && !theirs.changes_at_each_sync
                && !their_value.is_some_and(|value| value.has_old)
                && (theirs.is_plain() || !named.has_plain_copy(other, their_source));
            if !is_witness {
                continue;
            }
            let is_same = sameness == Sameness::Same;
            let is_behind = match ours.zip(their_value) {
                Some((ours, theirs)) if ours == theirs => false,
                Some(_) if is_same && origin.is_plain() && theirs.is_plain() && source.part == their_source.part => {
                    if has_old || recency(key) < recency(other) {
                        return tell(other, LagCause::Differs, true);
                    }
                    false
                }
                // The provider has had their value since the first of them got it.
                Some((ours, theirs)) => {
                    let is_earlier = |(earlier, _): &(Arc<Key>, Origin)| {
                        earlier.changed_by() <= key.current_at() && self.value(earlier) == Some(theirs)
                    };
                    key.current_at() < other.changed_by()
                        && !(is_same && named.takers.iter().any(is_earlier))
                        && (origin.is_plain() || !ours.contains(theirs))
                }
                None => key.may_be_behind(other) && theirs.is_verified(other.changed_by()),
            };
            // Without values, one Secret that was made later says as much as all of them.
            let is_repeat = is_behind
                && ours.is_none()
                && other.is_as_created
                && std::mem::replace(&mut has_told_of_a_new_one, true);
            if is_behind && !is_repeat {
                let is_certain = is_same
                    && key.is_behind(other)
                    && other.has_rotated()
                    && (theirs.is_plain() || !other.has_changed_with_its_spec())
                    && self.takes_every_input_of(key, other);
                tell(other, LagCause::NotSynced, is_certain);
                if is_certain {
                    return;
                }
            }
        }
    }

    /// If so, the key's Secret lacks the change whichever input of the other key had it.
    fn takes_every_input_of(&self, key: &Key, other: &Key) -> bool {
        let is_taken = |theirs: &Source| {
            let named = self.named(&theirs.name);
            let beside =
                named.takers.iter().filter(|(taker, _)| (taker.cluster, &taker.secret) == (key.cluster, &key.secret));
            let mut sources = beside.filter_map(|(_, origin)| origin.source.as_ref());
            sources.any(|ours| ours.compare(theirs) == Sameness::Same && ours.includes(theirs))
        };
        other.origins.iter().all(|origin| origin.source.as_ref().is_some_and(is_taken))
    }
}

/// Present when the key has changed since the last push. A push in the same second may have come before the change.
pub fn push_lag(Push { pusher, key, .. }: &Push) -> Option<Lag> {
    let changed_at = key.change?.time();
    let is_pushed = pusher.synced_at > Some(changed_at) || (key.is_as_created && pusher.has_synced_since(changed_at));
    (!is_pushed && !pusher.immutable).then(|| Lag {
        key: key.clone(),
        writer: Some(pusher.clone()),
        ahead: key.clone(),
        cause: LagCause::NotPushed,
        is_certain: key.has_rotated()
            && pusher.synced_at.is_some_and(|time| time < changed_at)
            && pusher.pushes != Some(Pushes::ByLabels),
    })
}
