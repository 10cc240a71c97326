//! The second link: the new value has reached a Secret.
//!
//! Siblings are compared whatever `--since` says, so naming an early time makes nothing less safe.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::proof::{Assumption, Blocker, BlockerState, GIVE_OLD_VALUE, Link, Proof};
use super::rotated::{has_rotated, has_value_of};
use crate::model::credential::feeds::Form;
use crate::model::credential::origin::Origin;
use crate::model::credential::secrets::SecretQuery;
use crate::model::credential::{Credential, Following, HeldKey, Member, Relation};
use crate::model::findings::fix::Fix;
use crate::model::findings::generator::with_warning;
use crate::model::resource::external_secret::{ExternalSecret, Refresh};
use crate::model::staleness::stamp::Change;
use crate::model::text::some_of;

/// From the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SyncEvidence {
    /// Nothing in sight has a newer value. Whether the provider has one is the first link's question.
    NoNewerValue,
    /// Its ExternalSecret has synced since the provider had the new value.
    SyncedSince,
    SameAsSource,
    /// It changed since `--since`, or has the value of a sibling that did.
    HasNewValue,
    LacksOldValue,
}

/// The newest value that some Secret has fetched of one remote value.
struct Newest<'a> {
    key: HeldKey<'a>,
    origin: &'a Origin,
    /// The provider had it by this time.
    since: Option<Timestamp>,
}

/// What the members of a credential show of each other.
pub(super) struct Siblings<'a> {
    by_remote_key: BTreeMap<&'a str, Vec<Newest<'a>>>,
    /// One key for each value that is proven to have come since `--since`.
    rotated: Vec<HeldKey<'a>>,
}

impl<'a> Siblings<'a> {
    pub fn of(credential: &'a Credential, following: &Following) -> Self {
        let mut alike = BTreeMap::<_, Vec<(HeldKey, &Origin)>>::new();
        let mut rotated = Vec::<HeldKey>::new();
        for key in credential.keys().filter(|key| key.value.is_some()) {
            if following.since.is_some_and(|since| has_rotated(&key, since))
                && rotated.iter().all(|other| other.value != key.value)
            {
                rotated.push(key);
            }
            for origin in key.origins.iter().filter(|origin| !origin.is_pinned() && !origin.changes_at_each_sync) {
                if let Some(remote_key) = origin.remote_key() {
                    alike
                        .entry((remote_key, &origin.provider, &origin.property, is_plain(origin)))
                        .or_default()
                        .push((key, origin));
                }
            }
        }
        let mut by_remote_key = BTreeMap::<_, Vec<_>>::new();
        for (&(remote_key, provider, property, is_plain), keys) in &alike {
            // A template changes for reasons of its own too, so it speaks only where no plain key does.
            if is_plain || !alike.contains_key(&(remote_key, provider, property, true)) {
                by_remote_key.entry(remote_key).or_default().extend(newest(keys));
            }
        }
        Self { by_remote_key, rotated }
    }
}

fn is_plain(origin: &Origin) -> bool {
    origin.form == Form::Plain && !origin.is_a_guess
}

fn newest<'a>(keys: &[(HeldKey<'a>, &'a Origin)]) -> Option<Newest<'a>> {
    // This only decides who is named when they differ. Either way the verdict is held.
    let recency = |(key, origin): &&(HeldKey, &Origin)| {
        (!key.has_old_value(), key.changed_by(), key.rotated_at(), origin.writer.synced_at)
    };
    let &(key, origin) = keys.iter().max_by_key(recency)?;
    let since =
        keys.iter().filter(|(other, _)| other.value == key.value).filter_map(|(other, _)| other.changed_by()).min();
    Some(Newest { key, origin, since })
}

pub(super) fn prove(
    member: &Member,
    credential: &Credential,
    siblings: &Siblings,
    following: &Following,
) -> Proof<SyncEvidence> {
    let held = |state, keys, message, fix| {
        Proof::Held(vec![Blocker {
            keys,
            ..Blocker::new(member.cluster, &member.id, state, &member.id.name, message, fix)
        }])
    };
    if let Some(copy) = &member.copy {
        let keys = credential.lagging_keys(member);
        if !keys.is_empty() {
            let message = format!("it is a copy of {}, and lags in {}", copy.source.1, some_of(&keys));
            let fix = member
                .writers
                .first()
                .map_or(Fix::AwaitCopy, |writer| force_sync(writer, member, credential, following));
            return held(BlockerState::LaggingCopy, keys, message, fix);
        }
        if member.relation != Relation::Asked || member.writers.is_empty() {
            return Proof::Proven(SyncEvidence::SameAsSource);
        }
    }
    if let Relation::ReplacedBy(successor) = &member.relation {
        let differs = |key: &HeldKey| key.value != credential.value(&(member.cluster, successor.clone()), key.name);
        let keys: Vec<_> = credential.keys_of(member).filter(differs).map(|key| key.name.into()).collect();
        if !keys.is_empty() {
            let message =
                format!("it is still in use, and its ExternalSecret now writes {successor}, which has other data");
            return held(BlockerState::LaggingCopy, keys, message, Fix::MoveConsumers(successor.clone()));
        }
    }

    let (mut weakest, mut assumption, mut blockers) = (None, None, Vec::new());
    for writer in &member.writers {
        match (Sync { writer, member, credential, siblings, following }).prove() {
            Proof::Proven(evidence) => {
                weakest = Some(weakest.map_or(evidence, |other: SyncEvidence| other.min(evidence)))
            }
            Proof::Assumed(assumed) => assumption = Some(assumed),
            Proof::Held(found) => blockers.extend(found),
        }
    }
    let unwritten = if lacks_old_value(&Vec::from_iter(credential.keys_of(member)), following) {
        SyncEvidence::LacksOldValue
    } else {
        SyncEvidence::NoNewerValue
    };
    match assumption {
        _ if !blockers.is_empty() => Proof::Held(blockers),
        Some(assumption) => Proof::Assumed(assumption),
        None => Proof::Proven(weakest.unwrap_or(unwritten)),
    }
}

fn lacks_old_value(keys: &[HeldKey], following: &Following) -> bool {
    following.has_old_value_to_search && keys.iter().all(|key| key.shows_its_value() && !key.has_old_value())
}

/// One ExternalSecret, and one member that it writes.
struct Sync<'a> {
    writer: &'a ExternalSecret,
    member: &'a Member,
    credential: &'a Credential<'a>,
    siblings: &'a Siblings<'a>,
    following: &'a Following<'a>,
}

impl Sync<'_> {
    fn prove(&self) -> Proof<SyncEvidence> {
        let Self { writer, member, following, .. } = *self;
        if member.secret.stored.is_none() {
            return self.not_synced(format!("it has not made Secret {} yet", member.id.name));
        }
        // ESO writes the Secret before it reports a sync, and the report may be lost.
        let may_have_synced = writer.synced_at.is_none()
            && writer.spec_written.is_some()
            && member.last_change().map(Change::time) >= writer.spec_written;
        if writer.awaits_sync() && !may_have_synced {
            let when = if writer.synced_at.is_some() {
                "has not synced since it was last changed"
            } else {
                "has never synced"
            };
            return self.not_synced(format!("it {when}"));
        }
        let is_ours = |origin: &&Origin| origin.writer.id == writer.id;
        let keys: Vec<_> =
            self.credential.keys_of(member).filter(|key| key.origins.iter().any(|origin| is_ours(&origin))).collect();
        let mut assumption = (may_have_synced && !lacks_old_value(&keys, following))
            .then(|| format!("it wrote Secret {}, although it reports no sync", member.id.name));
        for key in &keys {
            for origin in key.origins.iter().filter(is_ours) {
                match self.compare_with_siblings(key, origin) {
                    Ok(assumed) => assumption = assumption.or(assumed),
                    Err(held) => return *held,
                }
            }
        }
        match (self.evidence(&keys), assumption) {
            (Proof::Proven(_), Some(message)) => Proof::Assumed(
                Assumption::new(
                    Link::Synced,
                    message,
                    if following.has_old_value_to_search { "fetch the newest version" } else { GIVE_OLD_VALUE },
                )
                .about(member.cluster, &writer.id),
            ),
            (proof, _) => proof,
        }
    }

    /// For keys that no sibling is ahead of.
    fn evidence(&self, keys: &[HeldKey]) -> Proof<SyncEvidence> {
        let Self { writer, member, following, .. } = *self;
        if !keys.is_empty() && lacks_old_value(keys, following) {
            return Proof::Proven(SyncEvidence::LacksOldValue);
        }
        let is_new = |key: &HeldKey| {
            following.since.is_some_and(|since| has_rotated(key, since)) || has_value_of(key, &self.siblings.rotated)
        };
        if keys.iter().any(is_new) {
            return Proof::Proven(SyncEvidence::HasNewValue);
        }
        let last_sync = writer.synced_at.unwrap_or_default();
        match following.since {
            // ESO reports a sync of an immutable Secret although it leaves the data as it is.
            Some(since)
                if member.secret.is_immutable()
                    && member.secret.stored.as_ref().and_then(|stored| stored.created) < Some(since) =>
            {
                self.not_synced(format!("Secret {} is immutable, and was made before {since}", member.id.name))
            }
            _ if writer.overdue_at().is_some_and(|time| time < following.now) && writer.failure.is_none() => {
                self.not_synced(format!("its refreshes are overdue, as it last synced at {last_sync}"))
            }
            // It got the value that the user asks about, whatever has gone wrong since.
            Some(since) if last_sync >= since => Proof::Proven(SyncEvidence::SyncedSince),
            Some(since) => self
                .not_synced(format!("it last synced at {last_sync}, and the old value was still current at {since}")),
            None if writer.failure.is_some() => self.not_synced(String::new()),
            None => Proof::Proven(SyncEvidence::NoNewerValue),
        }
    }

    /// Gives what must be assumed, if anything, or else what holds the verdict.
    fn compare_with_siblings(
        &self,
        key: &HeldKey,
        origin: &Origin,
    ) -> Result<Option<String>, Box<Proof<SyncEvidence>>> {
        let Self { writer, following, .. } = *self;
        let lacks_old = lacks_old_value(&[*key], following);
        let remote_key = match following.query {
            Some(SecretQuery::RemoteKey { key, .. }) if origin.fetch().is_some() => origin.remote_key().or(Some(key)),
            _ => origin.remote_key(),
        };
        let of_remote_key = remote_key.and_then(|remote_key| self.siblings.by_remote_key.get(remote_key));
        let mut has_newest = false;
        let is_sibling =
            |newest: &&Newest| origin.overlaps(newest.origin) && !std::ptr::eq(&*newest.origin.writer, writer);
        for newest in of_remote_key.into_iter().flatten().filter(is_sibling) {
            let is_comparable = is_plain(origin)
                && is_plain(newest.origin)
                && origin.is_same_credential(newest.origin)
                && origin.property == newest.origin.property;
            // A sync is dated by its start, which is just before the change that it makes.
            let has_synced_since = writer.synced_at.max(key.rotated_at()) >= newest.since
                || (!is_comparable && key.changed_by() >= newest.since);
            let is_current = match key.value.zip(newest.key.value) {
                Some((ours, theirs)) if ours == theirs || (!is_comparable && ours.contains(theirs)) => {
                    has_newest = true;
                    true
                }
                _ if origin.is_pinned() => lacks_old || !is_comparable,
                // A sync may report success and still give a cached value.
                _ if is_comparable => lacks_old && has_synced_since,
                _ => lacks_old || has_synced_since,
            };
            if !is_current {
                return Err(Box::new(self.behind(key, origin, newest, is_comparable)));
            }
        }
        match origin.fetch().filter(|_| origin.is_pinned() && !has_newest && !lacks_old) {
            None => Ok(None),
            Some(fetch) => {
                let has_moved =
                    key.rotated_at().is_some() && key.rotated_at() >= following.since && !key.has_old_value();
                let is_meant = following.since.is_some()
                    || key.has_old_value()
                    || matches!(following.query, Some(SecretQuery::RemoteKey { .. }));
                if is_meant && !has_moved {
                    return Err(Box::new(self.held(
                        format!("it fetches {fetch}, and nothing shows that to be the new value"),
                        Some(Fix::MovePin),
                    )));
                }
                Ok(Some(format!("it fetches {fetch}, which is not the value to revoke")))
            }
        }
    }

    fn behind(&self, key: &HeldKey, origin: &Origin, newest: &Newest, is_comparable: bool) -> Proof<SyncEvidence> {
        let other = newest.key.member;
        let context = self.credential.clusters[other.cluster].context;
        let place = if other.cluster == self.member.cluster { String::new() } else { format!(" in context {context}") };
        let message = if is_comparable {
            format!(
                "its {} differs from that of {}{place}, which fetches the same remote key and changed later",
                key.name, other.id
            )
        } else {
            let last_sync = self.writer.synced_at.unwrap_or_default();
            format!("it last synced at {last_sync}, before {}{place} got its value from the same remote key", other.id)
        };
        let mut held = self.held(message, origin.is_pinned().then_some(Fix::MovePin));
        if let Proof::Held(blockers) = &mut held {
            blockers[0].keys = vec![key.name.into()];
        }
        held
    }

    fn not_synced(&self, message: String) -> Proof<SyncEvidence> {
        self.held(message, None)
    }

    /// An ExternalSecret that is failing has that as its cause, whatever else is so.
    fn held(&self, message: String, edit: Option<Fix>) -> Proof<SyncEvidence> {
        let Self { writer, member, credential, following, .. } = *self;
        let (message, fix) = match (&writer.failure, edit) {
            (Some(reason), _) => (
                format!("it is not Ready ({reason})"),
                or_narrow(Fix::DescribeExternalSecret(writer.id.clone()), writer, credential, following),
            ),
            (None, Some(edit)) => (message, with_warning(edit, writer)),
            (None, None) => (message, force_sync(writer, member, credential, following)),
        };
        Proof::Held(vec![Blocker::new(
            member.cluster,
            &writer.id,
            BlockerState::NotSynced,
            &member.id.name,
            message,
            fix,
        )])
    }
}

/// How to make an ExternalSecret write its Secret again.
pub(super) fn force_sync(
    writer: &ExternalSecret,
    member: &Member,
    credential: &Credential,
    following: &Following,
) -> Fix {
    let never_rewrites = member.secret.is_immutable() || matches!(writer.refresh, Refresh::Never(_));
    let fix = if member.secret.stored.is_some() && never_rewrites {
        Fix::Recreate(member.id.clone())
    } else {
        let flags = credential.clusters[member.cluster].connection.to_owned();
        Fix::ForceSync { writer: writer.id.clone(), method: writer.force_method(), flags }
    };
    let fix = if writer.has_generator {
        Fix::Regenerates { writer: writer.id.clone(), edit: Box::new(fix), instead: None }
    } else {
        fix
    };
    or_narrow(fix, writer, credential, following)
}

/// A remote key may name another team's credential in another store, and a search there may not even have the key.
fn or_narrow(fix: Fix, writer: &ExternalSecret, credential: &Credential, following: &Following) -> Fix {
    let Some(query @ SecretQuery::RemoteKey { store: None, .. }) = following.query else { return fix };
    let is_its_own =
        |store: &str| writer.fetches.iter().any(|fetch| *fetch.store == *store && query.takes(Some(fetch)));
    let asked = credential.members.values().filter(|member| member.relation == Relation::Asked);
    let origins =
        asked.flat_map(|member| member.keys.values().flatten()).filter(|origin| origin.remote_key().is_some());
    match origins.filter_map(Origin::fetch).find(|fetch| !is_its_own(&fetch.store)) {
        Some(other) => Fix::OrNarrowTo { fix: Box::new(fix), store: other.store.clone() },
        None => fix,
    }
}
