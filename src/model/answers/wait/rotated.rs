//! The first link: the credential has a new value.

use super::proof::{Assumption, Blocker, BlockerState, GIVE_OLD_VALUE, Gaps, Link, Proof};
use super::synced::force_sync;
use crate::model::credential::follow::{Credential, Following, Member, Relation};
use crate::model::credential::key::{Key, Origin};
use crate::model::credential::source::{Sameness, Source};
use crate::model::findings::fix::Fix;
use crate::model::text::some_of;
use serde::Serialize;
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RotationEvidence {
    /// The keys were searched for the old value.
    OldValueIsGone,
    /// The webhook saw a key change since `--since`, in this Secret or in one that has the same value.
    StampedChange,
}

type HeldKey<'a> = (&'a Member, &'a Arc<Key>);

/// The keys that the webhook saw change since `--since`. A pinned version may be a stage that gets the value which was
/// just replaced, so its change shows nothing.
pub(super) fn keys_since<'a>(credential: &'a Credential) -> Vec<&'a Arc<Key>> {
    let Some(since) = credential.following.since else { return Vec::new() };
    let has_rotated = |&(member, key): &HeldKey| {
        credential.rotated_at(member, key) >= Some(since) && !key.origins.iter().any(Origin::is_pinned)
    };
    credential.keys().filter(has_rotated).map(|(_, key)| key).collect()
}

/// Whether it is one of these keys, or holds what one in another Secret holds.
pub(super) fn is_new(key: &Key, rotated: &[&Arc<Key>], credential: &Credential) -> bool {
    let value = |key| credential.graph().value(key);
    let has_its_value = |other| value(key).zip(value(other)).is_some_and(|(ours, theirs)| ours.contains(theirs));
    rotated.iter().any(|other| {
        other.is(key) || ((other.cluster, &other.secret) != (key.cluster, &key.secret) && has_its_value(other))
    })
}

/// `gaps` has what is known of the Secrets' syncs. Until a Secret has synced, nothing is known of its provider.
pub(super) fn prove(credential: &Credential, rotated: &[&Arc<Key>], gaps: &mut Gaps) -> Option<RotationEvidence> {
    let mut evidence = credential.following.query.is_none().then_some(RotationEvidence::OldValueIsGone);
    let mut is_proven = true;
    for keys in asked_keys(credential) {
        let proof = prove_for(&keys, credential, rotated, gaps);
        evidence = gaps.take(proof);
        is_proven &= evidence.is_some();
    }
    gaps.assumed.dedup_by(|a, b| a.message == b.message && a.subject == b.subject);
    evidence.filter(|_| is_proven)
}

/// Stores that have a key of the same name may hold different credentials, and each must have rotated. A search may
/// not have turned the key up, so it counts only where nothing fetches the key by name.
fn asked_keys<'a>(credential: &'a Credential) -> Vec<Vec<HeldKey<'a>>> {
    let by_remote_key = credential.following.query.is_some_and(|query| query.remote_key().is_some());
    let (mut by_source, mut others) = (Vec::<(Source, Vec<HeldKey>)>::new(), Vec::new());
    for held @ (_, key) in credential.keys().filter(|(member, _)| member.relation == Relation::Asked) {
        let named = key
            .origins
            .iter()
            .find(|origin| by_remote_key && origin.fetch().is_some_and(|fetch| fetch.remote_key().is_some()));
        let Some(source) = named.and_then(|origin| origin.source.clone()) else {
            others.push(held);
            continue;
        };
        let source = Source { part: Box::default(), ..source };
        match by_source.iter_mut().find(|(known, _)| known.compare(&source) == Sameness::Same) {
            Some((_, keys)) => keys.push(held),
            None => by_source.push((source, vec![held])),
        }
    }
    if by_source.is_empty() && !others.is_empty() {
        vec![others]
    } else {
        by_source.into_iter().map(|(_, keys)| keys).collect()
    }
}

fn prove_for(keys: &[HeldKey], credential: &Credential, rotated: &[&Arc<Key>], gaps: &Gaps) -> Proof<RotationEvidence> {
    let Following { since, has_old_value_to_search, .. } = credential.following;
    let with_old = Vec::from_iter(keys.iter().copied().filter(|(_, key)| credential.has_old_value(key)));
    if !with_old.is_empty() {
        return Proof::Held(blockers(&with_old, "still has the old value", credential, gaps));
    }
    if let Some(since) = since {
        let (new, unchanged): (Vec<&HeldKey>, _) = keys.iter().partition(|(_, key)| is_new(key, rotated, credential));
        // A Secret that is asked about by name may hold several credentials, of which only some have changed.
        let unchanged =
            BTreeSet::from_iter(unchanged.iter().filter(|(member, _)| member.is_whole).map(|(_, key)| &key.name));
        if !new.is_empty() && (unchanged.is_empty() || has_old_value_to_search) {
            return Proof::Proven(RotationEvidence::StampedChange);
        } else if !new.is_empty() {
            let message = format!("the old value is not in {}, where no change was seen", some_of(unchanged));
            return Proof::Assumed(Assumption::new(Link::Rotated, message, GIVE_OLD_VALUE));
        } else if keys.iter().all(|(_, key)| key.change.is_some_and(|change| change.time() < since)) {
            return Proof::Held(blockers(keys, &format!("has not changed since {since}"), credential, gaps));
        }
    }
    if keys.iter().any(|(_, key)| credential.lacks_old_value(key)) {
        return Proof::Proven(RotationEvidence::OldValueIsGone);
    }
    let (message, proof) = match (since, has_old_value_to_search) {
        (None, false) => {
            ("the Secrets have the new value, and the provider has no newer one", "pass --old-value-file or --since")
        }
        (None, true) => ("the Secrets have the new value, which their templates hide from a search", "pass --since"),
        (Some(_), false) => ("the Secret's last write changed its value, although no stamp says so", GIVE_OLD_VALUE),
        (Some(_), true) => (
            "the Secret's last write changed its value, although a template hides that and no stamp says so",
            "install the webhook before the next rotation",
        ),
    };
    let (assumption, (first, _)) = (Assumption::new(Link::Rotated, message.to_owned(), proof), keys[0]);
    Proof::Assumed(if has_old_value_to_search { assumption.about(first.cluster, &first.id) } else { assumption })
}

fn blockers(keys: &[HeldKey], words: &str, credential: &Credential, gaps: &Gaps) -> Vec<Blocker> {
    let mut blockers = Vec::new();
    for of_member in keys.chunk_by(|a, b| std::ptr::eq(a.0, b.0)).filter(|keys| !gaps.holds(keys[0].0)) {
        let (member, keys) = (of_member[0].0, Vec::from_iter(of_member.iter().map(|(_, key)| key.name.clone())));
        let (message, fix) = (format!("{} {words}", some_of(&keys)), give_new_value(member, credential));
        blockers.push(Blocker {
            keys,
            ..Blocker::new(member.cluster, &member.id, BlockerState::NotRotated, &member.id.name, message, fix)
        });
    }
    blockers
}

pub(super) fn give_new_value(member: &Member, credential: &Credential) -> Fix {
    match member.writers.first() {
        Some(writer) if writer.has_generator && writer.fetches.is_empty() => force_sync(writer, member, credential),
        Some(writer) => Fix::RotateAtProvider { then: Box::new(force_sync(writer, member, credential)) },
        None => Fix::WriteSecret(member.id.clone()),
    }
}
