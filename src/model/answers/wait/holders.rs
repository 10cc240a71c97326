//! The link that needs an old value: each object that has it or had it, and each container that read it there, is gone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::proof::{Blocker, BlockerState, Gaps};
use super::readers::{self, Loss, Source};
use super::record::{ClusterRecord, Holder};
use super::rotated::give_new_value;
use crate::model::credential::ClusterView;
use crate::model::credential::follow::Credential;
use crate::model::findings::fix::Fix;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::text::some_of;

/// An object in which some look found the old value, and what became of it.
#[derive(Clone, Serialize)]
pub struct HolderFate {
    #[serde(skip_serializing_if = "str::is_empty")]
    pub context: Box<str>,
    #[serde(flatten)]
    pub id: Id,
    /// Or the places in a spec.
    pub keys: Vec<Box<str>>,
    /// What was seen reading them while they had the value.
    pub readers: BTreeSet<String>,
    pub found_at: Timestamp,
    /// The latest that it can have lost the value.
    pub lost_at: Option<Timestamp>,
    pub fate: Fate,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    HasIt,
    Changed,
    Deleted,
    /// By `--assume`.
    Overruled,
}

/// `gaps` has what is known of the followed Secrets and their readers, which is not said again.
pub(super) fn prove(cluster: usize, credential: &Credential, record: &ClusterRecord, gaps: &mut Gaps) {
    let (view, now) = (&credential.graph().clusters[cluster], credential.graph().now);
    with_the_value(cluster, credential, gaps);

    let mut of_readers = Vec::new();
    for holder in &record.holders {
        let is_followed = view.values.of(&holder.id).is_some_and(|values| values.get(&holder.key).is_some());
        let has_readers = matches!(holder.id.kind, Kind::Secret | Kind::ConfigMap) && !is_followed;
        if let Some(at) = holder.lost_at.filter(|_| has_readers) {
            let loss = Loss { id: holder.id.clone(), key: holder.key.clone(), at };
            of_readers.extend(readers::of_loss(cluster, view, &loss, &format!("lost the old value ({at})"), now));
        }
    }
    let is_followed = |loss: &Loss| {
        let member = credential.members.get(&(cluster, loss.id.clone()));
        member.is_some_and(|member| member.secret.stored.is_some() && member.followed_keys().includes(&loss.key))
    };
    // The readers of what has the value now must wait until it is fixed.
    for loss in
        record.suspects.iter().filter(|loss| !is_followed(loss) && !view.values.sightings.contains_key(&loss.id))
    {
        let event = format!("was written ({}), which may have removed the old value before the first look", loss.at);
        of_readers.extend(readers::of_loss(cluster, view, loss, &event, now).into_iter().map(|blocker| {
            let or_assume = |fix| Fix::OrAssume { object: loss.id.clone(), fix: Box::new(fix) };
            Blocker { fix: if blocker.fix == Fix::Wait { Fix::Wait } else { or_assume(blocker.fix) }, ..blocker }
        }));
    }

    let failing = gaps.blockers.iter().find(|known| known.state == BlockerState::Failing).map(|known| known.id.clone());
    let with_secret =
        |known: &Blocker| (known.id.clone(), Some(Id::new(Kind::Secret, &known.id.namespace, &known.secret)));
    let mut said = BTreeSet::from_iter(gaps.blockers.iter().filter(|known| known.cluster == cluster).map(with_secret));
    for mut blocker in of_readers.into_iter().filter(|each| said.insert((each.id.clone(), each.source.clone()))) {
        if let Some(failing) = failing.clone().filter(|_| blocker.fix != Fix::Wait) {
            blocker.fix = Fix::HoldRestart(failing);
        }
        gaps.blockers.push(blocker);
    }
}

fn with_the_value(cluster: usize, credential: &Credential, gaps: &mut Gaps) {
    let sightings = &credential.graph().clusters[cluster].values.sightings;
    let mut pods_by_owner = BTreeMap::<&Id, Vec<Arc<str>>>::new();
    for (id, sighting) in sightings {
        let pods = pods_by_owner.entry(sighting.owner.as_ref().unwrap_or(id)).or_default();
        pods.extend((id.kind == Kind::Pod).then(|| id.name.clone()));
    }
    for (id, pods) in pods_by_owner {
        let places = Vec::from_iter(sightings.get(id).into_iter().flat_map(|found| found.places.keys()).cloned());
        let has_it = format!("it has the old value in {}", some_of(&places));
        let (message, keys, fix) = match credential.members.get(&(cluster, id.clone())) {
            Some(member) if gaps.holds(member) => continue,
            Some(member) if !member.writers.is_empty() => (has_it, places, give_new_value(member, credential)),
            _ if matches!(id.kind, Kind::Secret | Kind::ConfigMap) => (has_it, places, Fix::ReplaceValue),
            _ if !places.is_empty() => (has_it, Vec::new(), Fix::MoveToSecret),
            _ => (format!("the spec of {} has the old value", some_of(&pods)), places, Fix::LeaveToOwner(id.clone())),
        };
        let secret = if id.kind == Kind::Secret { id.name.clone() } else { Arc::default() };
        let blocker = Blocker::new(cluster, id, BlockerState::OldValue, &secret, message, fix);
        gaps.blockers.push(Blocker { keys, pods, ..blocker });
    }
}

pub(super) fn fates(view: &ClusterView, record: &ClusterRecord, now: Timestamp) -> Vec<HolderFate> {
    let fate = |keys: &[Holder]| {
        let (id, losses) = (&keys[0].id, Option::<Vec<_>>::from_iter(keys.iter().map(|key| key.lost_at)));
        let exists = view.index.get(id).is_some() || Source::find(view, id, now).is_some();
        HolderFate {
            context: view.context.into(),
            id: id.clone(),
            keys: keys.iter().map(|holder| holder.key.clone()).collect(),
            readers: keys.iter().flat_map(|holder| holder.readers.clone()).collect(),
            found_at: keys.iter().map(|holder| holder.found_at).fold(Timestamp::MAX, Ord::min),
            fate: match losses {
                None => Fate::HasIt,
                Some(_) if exists => Fate::Changed,
                Some(_) => Fate::Deleted,
            },
            lost_at: losses.into_iter().flatten().max(),
        }
    };
    record.holders.chunk_by(|a, b| a.id == b.id).map(fate).collect()
}
