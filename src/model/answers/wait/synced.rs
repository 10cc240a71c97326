//! The second link: the new value has reached a Secret.
//!
//! Siblings are compared whatever `--since` says, so naming an early time makes nothing less safe.

use super::proof::{Assumption, Blocker, BlockerState, GIVE_OLD_VALUE, Gaps, Link, Proof};
use super::rotated::is_new;
use crate::model::credential::follow::{Credential, Member, Relation};
use crate::model::credential::key::{Key, Origin};
use crate::model::credential::lag::{Lag, LagCause, push_lag};
use crate::model::credential::secrets::SecretQuery;
use crate::model::credential::source::Sameness;
use crate::model::credential::status::Status;
use crate::model::findings::fix::Fix;
use crate::model::findings::generator::with_warning;
use crate::model::findings::{advice, lagging_secret};
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::external_secret::sync::SyncProblem;
use crate::model::resource::stamp::Change;
use serde::Serialize;
use std::collections::BTreeSet;
use std::sync::Arc;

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

/// `rotated` are the keys that are proven to have changed since `--since`.
pub(super) fn prove(member: &Member, credential: &Credential, rotated: &[&Arc<Key>]) -> Proof<SyncEvidence> {
    let graph = credential.graph();
    let lags = member.keys.iter().flat_map(|key| graph.lags(key, &key.origins));
    let lags =
        Vec::from_iter(lags.filter(|lag| lag.cause != LagCause::NotPushed && holds_the_verdict(lag, credential)));
    if let Some(lag) = lags.iter().min_by_key(|lag| !lag.is_certain) {
        let keys = BTreeSet::from_iter(lags.iter().map(|lag| lag.key.name.clone())).into_iter().collect();
        return Proof::Held(vec![Blocker { keys, ..of_lag(lag, credential) }]);
    }
    if let Relation::ReplacedBy(successor) = &member.relation {
        let values = graph.clusters[member.cluster].values.of(successor);
        let differing =
            member.keys.iter().filter(|key| graph.value(key) != values.and_then(|values| values.get(&key.name)));
        let keys = Vec::from_iter(differing.map(|key| key.name.clone()));
        if !keys.is_empty() {
            let message =
                format!("it is still in use, and its ExternalSecret now writes {successor}, which has other data");
            let fix = Fix::MoveConsumers(successor.clone());
            return Proof::Held(vec![Blocker {
                keys,
                ..Blocker::new(member.cluster, &member.id, BlockerState::LaggingCopy, &member.id.name, message, fix)
            }]);
        }
    }
    if member.copy_of(graph).is_some() && (member.relation != Relation::Asked || member.writers.is_empty()) {
        return Proof::Proven(SyncEvidence::SameAsSource);
    }
    let (mut evidence, mut assumption, mut blockers) = (Vec::new(), None, Vec::new());
    for writer in &member.writers {
        match (WriterOf { writer, member, credential, rotated }).prove() {
            Proof::Proven(found) => evidence.push(found),
            Proof::Assumed(assumed) => assumption = Some(assumed),
            Proof::Held(found) => blockers.extend(found),
        }
    }
    let lacks_old_value = member.keys.iter().all(|key| credential.lacks_old_value(key));
    let unwritten = if lacks_old_value { SyncEvidence::LacksOldValue } else { SyncEvidence::NoNewerValue };
    match assumption {
        _ if !blockers.is_empty() => Proof::Held(blockers),
        Some(assumption) => Proof::Assumed(assumption),
        None => Proof::Proven(evidence.into_iter().min().unwrap_or(unwritten)),
    }
}

/// Each remote key that a PushSecret writes is a copy too.
pub(super) fn prove_pushes(credential: &Credential, gaps: &mut Gaps) {
    for (member, key) in credential.keys() {
        for push in credential.graph().pushes_of(key) {
            gaps.blockers.extend(push_lag(&push).map(|lag| of_lag(&lag, credential)));
            if push.pusher.immutable {
                let message = format!(
                    "remote key {} lacks the old value, although updatePolicy: IfNotExists never rewrites it",
                    push.to.name
                );
                gaps.assumed.push(
                    Assumption::new(Link::Synced, message, "look at the provider")
                        .about(member.cluster, &push.pusher.id),
                );
            }
        }
    }
}

fn holds_the_verdict(lag: &Lag, credential: &Credential) -> bool {
    let is_about_it = credential.status.judge_key(&lag.key).is_some()
        || credential.members.contains_key(&(lag.ahead.cluster, lag.ahead.secret.clone()));
    // A key that lacks the old value may still have one that was replaced, until it has synced again.
    let is_excused = match lag.cause {
        LagCause::NotSynced => credential.lacks_old_value(&lag.key),
        LagCause::Differs => credential.lacks_old_value(&lag.key) && lag.key.current_at() >= lag.ahead.changed_by(),
        LagCause::NotCopied | LagCause::NotPushed => false,
    };
    is_about_it && !is_excused
}

fn of_lag(lag: &Lag, credential: &Credential) -> Blocker {
    let mut blocker = Blocker::of_lag(credential.status, lag);
    if let Some(writer) = &lag.writer {
        blocker.fix = or_narrow(blocker.fix, writer, credential);
    }
    blocker
}

impl Blocker {
    pub fn of_lag(status: &Status, lag: &Lag) -> Self {
        let (subject, state) = match lag.cause {
            LagCause::NotCopied => (&lag.key.secret, BlockerState::LaggingCopy),
            LagCause::NotSynced | LagCause::Differs | LagCause::NotPushed => (lag.subject(), BlockerState::NotSynced),
        };
        let mut message = lagging_secret::describe(lag);
        if lag.ahead.cluster != lag.key.cluster {
            message += &format!(", in context {}", status.graph.clusters[lag.ahead.cluster].context);
        }
        if let Some(SyncProblem::Failing(reason)) =
            lag.writer.as_ref().and_then(|writer| writer.sync_problem(status.graph.now))
        {
            message += &format!("; it is not Ready ({reason})");
        }
        Self::new(lag.key.cluster, subject, state, &lag.key.secret.name, message, advice::for_lag(status, lag))
    }
}

/// One ExternalSecret, and one member that it writes and that is behind no other.
struct WriterOf<'a> {
    writer: &'a ExternalSecret,
    member: &'a Member,
    credential: &'a Credential<'a>,
    rotated: &'a [&'a Arc<Key>],
}

impl WriterOf<'_> {
    fn prove(&self) -> Proof<SyncEvidence> {
        let Self { writer, member, credential, .. } = *self;
        if member.secret.stored.is_none() {
            return self.held(format!("it has not made Secret {} yet", member.id.name), None);
        }
        // ESO writes the Secret before it reports a sync, and the report may be lost.
        let may_have_synced = writer.synced_at.is_none()
            && writer.spec_written.is_some()
            && credential.last_change(member).map(Change::time) >= writer.spec_written;
        if writer.awaits_sync() && !may_have_synced {
            let when = if writer.synced_at.is_some() {
                "has not synced since it was last changed"
            } else {
                "has never synced"
            };
            return self.held(format!("it {when}"), None);
        }
        let keys = Vec::from_iter(member.keys.iter().filter(|key| key.writers().any(|other| other.id == writer.id)));
        let lacks_old_value = !keys.is_empty() && keys.iter().all(|key| credential.lacks_old_value(key));
        let mut assumption = (may_have_synced && !lacks_old_value)
            .then(|| format!("it wrote Secret {}, although it reports no sync", member.id.name));
        for key in keys.iter().filter(|key| !credential.lacks_old_value(key)) {
            let Some(fetch) = key.origins.iter().filter_map(Origin::fetch).find(|fetch| fetch.pinned_version.is_some())
            else {
                continue;
            };
            match self.judge_pin(key) {
                Pin::HasNewest => {}
                Pin::IsBehind => {
                    return self.held(
                        format!("it fetches {fetch}, and nothing shows that to be the new value"),
                        Some(Fix::MovePin.where_it_lasts(writer)),
                    );
                }
                Pin::MayBeMeant => assumption = Some(format!("it fetches {fetch}, which is not the old value")),
            }
        }
        match (
            if lacks_old_value { Proof::Proven(SyncEvidence::LacksOldValue) } else { self.by_times(&keys) },
            assumption,
        ) {
            (Proof::Proven(_), Some(message)) => {
                let proof = if credential.following.has_old_value_to_search {
                    "fetch the newest version"
                } else {
                    GIVE_OLD_VALUE
                };
                Proof::Assumed(Assumption::new(Link::Synced, message, proof).about(member.cluster, &writer.id))
            }
            (proof, _) => proof,
        }
    }

    fn judge_pin(&self, key: &Key) -> Pin {
        let (credential, graph, following) = (self.credential, self.credential.graph(), self.credential.following);
        let is_alike = |theirs: &Origin| {
            let mut ours = key.origins.iter().filter(|ours| ours.is_plain()).filter_map(|ours| ours.source.as_ref());
            theirs.is_plain()
                && !theirs.is_pinned()
                && theirs.source.as_ref().is_some_and(|source| ours.any(|ours| ours.compare(source) == Sameness::Same))
        };
        let unpinned = credential.keys().filter(|(_, other)| other.origins.iter().any(is_alike));
        let newest = unpinned.max_by_key(|(_, other)| other.changed_by()).and_then(|(_, other)| graph.value(other));
        let rotated_at = credential.rotated_at(self.member, key);
        let has_moved = rotated_at.is_some() && rotated_at >= following.since && !credential.has_old_value(key);
        let is_asked_about = following.since.is_some()
            || credential.has_old_value(key)
            || following.query.is_some_and(|query| query.remote_key().is_some());
        match newest {
            Some(newest) if graph.value(key) == Some(newest) => Pin::HasNewest,
            Some(_) => Pin::IsBehind,
            None if is_asked_about && !has_moved => Pin::IsBehind,
            None => Pin::MayBeMeant,
        }
    }

    fn by_times(&self, keys: &[&Arc<Key>]) -> Proof<SyncEvidence> {
        let Self { writer, member, credential, rotated } = *self;
        if keys.iter().any(|key| is_new(key, rotated, credential)) {
            return Proof::Proven(SyncEvidence::HasNewValue);
        }
        let (last_sync, created) =
            (writer.synced_at.unwrap_or_default(), member.secret.stored.as_ref().and_then(|stored| stored.created));
        match (credential.following.since, writer.sync_problem(credential.graph().now)) {
            // ESO reports a sync of an immutable Secret although it leaves the data as it is.
            (Some(since), _) if member.secret.is_immutable() && created < Some(since) => {
                self.held(format!("Secret {} is immutable, and was made before {since}", member.id.name), None)
            }
            (_, Some(SyncProblem::Overdue(_))) => {
                self.held(format!("its refreshes are overdue, as it last synced at {last_sync}"), None)
            }
            // It got the value that the user asks about, whatever has gone wrong since.
            (Some(since), _) if writer.has_synced_since(since) => Proof::Proven(SyncEvidence::SyncedSince),
            (Some(since), _) => self
                .held(format!("it last synced at {last_sync}, and the old value was still current at {since}"), None),
            (None, Some(SyncProblem::Failing(_))) => self.held(String::new(), None),
            (None, _) => Proof::Proven(SyncEvidence::NoNewerValue),
        }
    }

    /// An ExternalSecret that is failing has that as its cause, whatever else is so.
    fn held(&self, message: String, edit: Option<Fix>) -> Proof<SyncEvidence> {
        let Self { writer, member, credential, .. } = *self;
        let (message, fix) = match (writer.sync_problem(credential.graph().now), edit) {
            (Some(SyncProblem::Failing(reason)), _) => {
                (format!("it is not Ready ({reason})"), force_sync(writer, member, credential))
            }
            (_, Some(edit)) => (message, with_warning(edit, writer)),
            (_, None) => (message, force_sync(writer, member, credential)),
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

/// What is known of a key that asks for one version of its remote key.
enum Pin {
    HasNewest,
    IsBehind,
    MayBeMeant,
}

pub(super) fn force_sync(writer: &ExternalSecret, member: &Member, credential: &Credential) -> Fix {
    let policy = &credential.graph().clusters[member.cluster].index.policy;
    or_narrow(advice::to_sync(writer, &member.secret, policy), writer, credential)
}

/// A remote key may name another team's credential in another store, and a search there may not even have the key.
fn or_narrow(fix: Fix, writer: &ExternalSecret, credential: &Credential) -> Fix {
    let Some(query @ SecretQuery::RemoteKey { store: None, .. }) = credential.following.query else { return fix };
    let is_its_own =
        |store: &str| writer.fetches.iter().any(|fetch| *fetch.store == *store && query.takes(Some(fetch)));
    let origins =
        credential.keys().filter(|(member, _)| member.relation == Relation::Asked).flat_map(|(_, key)| &key.origins);
    match origins
        .filter_map(Origin::fetch)
        .find(|fetch| fetch.remote_key() == query.remote_key() && !is_its_own(&fetch.store))
    {
        Some(other) if query.takes_writer(writer) => Fix::OrNarrowTo { fix: Box::new(fix), store: other.store.clone() },
        _ => fix,
    }
}
