//! The first link: the credential has a new value.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::proof::{Assumption, Blocker, BlockerState, GIVE_OLD_VALUE, Gaps, Link, Proof};
use super::synced::force_sync;
use crate::model::credential::origin::Provider;
use crate::model::credential::secrets::SecretQuery;
use crate::model::credential::{Credential, Following, HeldKey, Member, Relation};
use crate::model::findings::fix::Fix;
use crate::model::text::some_of;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RotationEvidence {
    /// The keys were searched for the old value.
    OldValueIsGone,
    /// The webhook saw a key change since `--since`, in this Secret or in one that has the same value.
    StampedChange,
}

/// `gaps` has what is known of the Secrets' syncs. Until a Secret has synced, nothing is known of its provider.
pub(super) fn prove(credential: &Credential, following: &Following, gaps: &mut Gaps) -> Option<RotationEvidence> {
    let mut evidence = following.query.is_none().then_some(RotationEvidence::OldValueIsGone);
    let mut is_proven = true;
    for keys in asked_keys(credential, following) {
        let proof = prove_for(&keys, credential, following, gaps);
        evidence = gaps.take(proof);
        is_proven &= evidence.is_some();
    }
    gaps.assumed.dedup_by(|a, b| a.message == b.message && a.subject == b.subject);
    evidence.filter(|_| is_proven)
}

/// Stores that have a key of the same name hold different credentials, and each must have rotated. A search may not
/// have turned the key up, so it counts only where nothing fetches the key by name.
fn asked_keys<'a>(credential: &'a Credential, following: &Following) -> Vec<Vec<HeldKey<'a>>> {
    let mut by_provider = BTreeMap::<Option<&Provider>, Vec<_>>::new();
    for key in credential.keys().filter(|key| key.member.relation == Relation::Asked) {
        let named = key.origins.iter().find(|origin| origin.remote_key().is_some());
        let provider = named
            .filter(|_| matches!(following.query, Some(SecretQuery::RemoteKey { .. })))
            .map(|origin| &origin.provider);
        by_provider.entry(provider).or_default().push(key);
    }
    if by_provider.len() > 1 {
        by_provider.remove(&None);
    }
    by_provider.into_values().collect()
}

fn prove_for(keys: &[HeldKey], credential: &Credential, following: &Following, gaps: &Gaps) -> Proof<RotationEvidence> {
    let not_rotated = |keys: &[HeldKey], words: &str| Proof::Held(blockers(keys, words, credential, following, gaps));
    let with_old: Vec<_> = keys.iter().copied().filter(HeldKey::has_old_value).collect();
    if !with_old.is_empty() {
        return not_rotated(&with_old, "still has the old value");
    }
    if let Some(since) = following.since {
        let rotated: Vec<_> = credential.keys().filter(|key| has_rotated(key, since)).collect();
        let is_new = |key: &HeldKey| has_rotated(key, since) || has_value_of(key, &rotated);
        if keys.iter().any(is_new) {
            return prove_by_stamp(keys, is_new, following);
        }
        if keys.iter().all(|key| key.changed_by().is_some_and(|time| time < since)) {
            return not_rotated(keys, &format!("has not changed since {since}"));
        }
    }
    if following.has_old_value_to_search && keys.iter().any(HeldKey::shows_its_value) {
        return Proof::Proven(RotationEvidence::OldValueIsGone);
    }
    let (message, proof) = match (following.since, following.has_old_value_to_search) {
        (None, false) => {
            ("the Secrets have the new value, and the provider has no newer one", "pass --old-value-file or --since")
        }
        (None, true) => ("the Secrets have the new value, which their templates hide from a search", "pass --since"),
        (Some(_), false) => ("the write since --since changed the value; no stamp says so", GIVE_OLD_VALUE),
        (Some(_), true) => (
            "the write since --since changed the value, which a template hides; no stamp says so",
            "install the webhook before the next rotation",
        ),
    };
    Proof::Assumed(Assumption::new(Link::Rotated, message.to_owned(), proof))
}

/// A Secret that is asked about by name may hold several credentials, of which only some have changed.
fn prove_by_stamp(
    keys: &[HeldKey],
    is_new: impl Fn(&HeldKey) -> bool,
    following: &Following,
) -> Proof<RotationEvidence> {
    let mut unchanged: Vec<_> =
        keys.iter().filter(|key| key.member.is_whole && !is_new(key)).map(|key| key.name).collect();
    unchanged.sort();
    unchanged.dedup();
    if unchanged.is_empty() || following.has_old_value_to_search {
        return Proof::Proven(RotationEvidence::StampedChange);
    }
    let message = format!("the value to revoke is not in {}, where no change was seen", some_of(unchanged));
    Proof::Assumed(Assumption::new(Link::Rotated, message, GIVE_OLD_VALUE))
}

/// A pinned version may be a stage that gets the value which was just replaced, so its change shows nothing.
pub(super) fn has_rotated(key: &HeldKey, since: Timestamp) -> bool {
    key.rotated_at() >= Some(since) && !key.origins.iter().any(|origin| origin.is_pinned())
}

/// Whether it holds what one of these other keys holds.
pub(super) fn has_value_of(key: &HeldKey, others: &[HeldKey]) -> bool {
    let is_related = |other: &HeldKey| other.member.place() != key.member.place();
    others
        .iter()
        .filter(|other| is_related(other))
        .any(|other| key.value.zip(other.value).is_some_and(|(ours, theirs)| ours.contains(theirs)))
}

fn blockers(
    keys: &[HeldKey],
    words: &str,
    credential: &Credential,
    following: &Following,
    gaps: &Gaps,
) -> Vec<Blocker> {
    let mut blockers = Vec::new();
    for of_member in keys.chunk_by(|a, b| std::ptr::eq(a.member, b.member)).filter(|keys| !gaps.holds(keys[0].member)) {
        let member = of_member[0].member;
        let names: Vec<Box<str>> = of_member.iter().map(|key| key.name.into()).collect();
        let (message, fix) = (format!("{} {words}", some_of(&names)), give_new_value(member, credential, following));
        blockers.push(Blocker {
            keys: names,
            ..Blocker::new(member.cluster, &member.id, BlockerState::NotRotated, &member.id.name, message, fix)
        });
    }
    blockers
}

pub(super) fn give_new_value(member: &Member, credential: &Credential, following: &Following) -> Fix {
    match member.writers.first() {
        Some(writer) if writer.has_generator && writer.fetches.is_empty() => {
            force_sync(writer, member, credential, following)
        }
        Some(writer) => Fix::RotateAtProvider { then: Box::new(force_sync(writer, member, credential, following)) },
        None => Fix::WriteSecret(member.id.clone()),
    }
}
