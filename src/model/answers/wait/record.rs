//! What the looks have seen of an old value so far: objects, keys and times. It has no value, and no digest of one.
//!
//! Once an object is fixed, nothing in the cluster shows that it had the value. Its readers may still have it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::readers::{self, Loss, Source};
use crate::model::credential::ClusterView;
use crate::model::credential::search::Search;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::resource::stamp::Change;
use crate::model::staleness::stamp::whole_second;

/// What was written this long before the first look may have been cleaned in haste.
const LOOK_BACK: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Some look found what was asked about by name, which may be deleted since.
    pub had_match: bool,
    /// By the API server's address.
    pub clusters: BTreeMap<String, ClusterRecord>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterRecord {
    /// `None` until a look has seen the whole cluster.
    pub first_look: Option<Timestamp>,
    /// Earlier writes lie outside the proof.
    pub begins: Option<Timestamp>,
    pub holders: Vec<Holder>,
    /// The writes between `begins` and the first look that some container was older than.
    pub suspects: BTreeSet<Loss>,
}

/// One key, or one place in a spec, that has had an old value.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    #[serde(flatten)]
    pub id: Id,
    pub key: Box<str>,
    /// The numbers of the values.
    pub values: BTreeSet<usize>,
    /// It is a Secret's key that was the value and no more.
    pub was_exactly_it: bool,
    /// In words, each workload or pod that was seen reading it while it had the value.
    pub readers: BTreeSet<String>,
    pub found_at: Timestamp,
    /// From the last look that found the value there.
    resource_version: Box<str>,
    /// Its last write, as of the last look.
    written_at: Option<Timestamp>,
    /// The latest start among its readers, as of the last look since it lost the value.
    last_start: Option<Timestamp>,
    /// The latest that it can have lost the value. `None` while it has it.
    pub lost_at: Option<Timestamp>,
}

impl Record {
    pub fn of(addresses: &BTreeSet<String>) -> Self {
        let clusters = addresses.iter().map(|address| (address.clone(), ClusterRecord::default())).collect();
        Self { had_match: false, clusters }
    }

    pub fn of_cluster(&self, view: &ClusterView) -> Option<&ClusterRecord> {
        self.clusters.get(view.address)
    }

    pub fn has_seen_a_value(&self) -> bool {
        self.clusters.values().any(|cluster| !cluster.holders.is_empty())
    }

    /// Forgets what had only other values.
    pub fn keep_only(&mut self, numbers: &BTreeSet<usize>) {
        for cluster in self.clusters.values_mut() {
            cluster.holders.iter_mut().for_each(|holder| holder.values.retain(|number| numbers.contains(number)));
            cluster.holders.retain(|holder| !holder.values.is_empty());
        }
    }

    /// Rewrites every name in it, as one may equal a value.
    pub fn rename(&mut self, rename: impl Fn(&str) -> String) {
        let rename_id = |id: &Id| Id::new(id.kind, &rename(&id.namespace), &rename(&id.name));
        for ClusterRecord { holders, suspects, .. } in self.clusters.values_mut() {
            for holder in holders {
                (holder.id, holder.key) = (rename_id(&holder.id), rename(&holder.key).into());
                holder.readers = holder.readers.iter().map(|reader| rename(reader)).collect();
            }
            let renamed = |loss: &Loss| Loss { id: rename_id(&loss.id), key: rename(&loss.key).into(), ..*loss };
            *suspects = suspects.iter().map(renamed).collect();
        }
    }
}

impl ClusterRecord {
    /// Adds what has the value now. Only a look that missed nothing can tell what has lost it.
    pub fn note(&mut self, view: &ClusterView, search: &Search, is_complete: bool, now: Timestamp) {
        let now = whole_second(now);
        let mut earlier =
            BTreeMap::from_iter(self.holders.drain(..).map(|had| ((had.id.clone(), had.key.clone()), had)));
        let mut present = BTreeMap::new();
        for (id, sighting) in &view.values.sightings {
            // Pods come and go, so they are recorded under their owner, if that is of a kind that we know.
            let owner = sighting.owner.as_ref().filter(|owner| !matches!(owner.kind, Kind::Other(_))).unwrap_or(id);
            for (key, values) in &sighting.places {
                let (place, value) = ((owner.clone(), key.clone()), view.values.of(id).and_then(|all| all.get(key)));
                let known = earlier.remove(&place);
                present.entry(place).or_insert(Holder {
                    id: owner.clone(),
                    key: key.clone(),
                    values: known.iter().flat_map(|known| &known.values).chain(values).copied().collect(),
                    was_exactly_it: value.is_some_and(|value| search.is_exactly(value.bytes())),
                    readers: known
                        .iter()
                        .flat_map(|known| known.readers.clone())
                        .chain(readers::of_key(view, id, key).map(|(pod, _)| pod.subject().to_string()))
                        .chain(sighting.owner.iter().filter(|other| *other != owner).map(Id::to_string))
                        .collect(),
                    found_at: known.map_or(now, |known| known.found_at),
                    resource_version: sighting.resource_version.clone(),
                    written_at: last_write(view, id, key, now),
                    last_start: None,
                    lost_at: None,
                });
            }
        }
        earlier.values_mut().filter(|_| is_complete).for_each(|holder| holder.note_without_value(view, now));
        self.holders = earlier.into_iter().chain(present).collect::<BTreeMap<_, _>>().into_values().collect();
    }

    /// For a look that missed nothing. The first one fixes the suspects, and only an earlier `since` adds to them.
    pub fn note_suspects(&mut self, view: &ClusterView, since: Option<Timestamp>, now: Timestamp) {
        let first_look = *self.first_look.get_or_insert(whole_second(now));
        let begins = since.unwrap_or(first_look).min(first_look - LOOK_BACK);
        if self.begins.is_none_or(|earlier| begins < earlier) {
            self.begins = Some(begins);
            let losses = readers::possible_losses(view, begins, now).into_iter();
            self.suspects.extend(losses.map(|loss| Loss { at: loss.at.min(first_look), ..loss }));
        }
    }

    /// Whether an object that has not been written since it had the record's value has the one that is sought now.
    pub fn is_confirmed(&self, view: &ClusterView, search: &Search) -> bool {
        let is_unchanged =
            |holder: &Holder| view.values.resource_version(&holder.id) == Some(&*holder.resource_version);
        self.holders.iter().any(is_unchanged) && self.contradiction(view, search).is_none()
    }

    /// An object that had the record's value, has not been written since, and lacks the one that is sought now.
    pub fn contradiction(&self, view: &ClusterView, search: &Search) -> Option<&Holder> {
        self.holders.iter().filter(|holder| holder.was_exactly_it || !search.has_successors()).find(|holder| {
            let has_it = |id| view.values.sightings.get(id).is_some_and(|found| found.places.contains_key(&holder.key));
            view.values.resource_version(&holder.id) == Some(&*holder.resource_version) && !has_it(&holder.id)
        })
    }
}

impl Holder {
    fn note_without_value(&mut self, view: &ClusterView, now: Timestamp) {
        let write = last_write(view, &self.id, &self.key, now).filter(|&time| Some(time) > self.written_at);
        let starts = Vec::from_iter(readers::of_key(view, &self.id, &self.key).filter_map(|(_, used)| used.started));
        // It may have had the value again for a while, as after a GitOps sync. That matters if a container started then.
        let is_in_doubt = |&start: &Timestamp| Some(start) > self.last_start.max(self.lost_at) && Some(start) <= write;
        if self.lost_at.is_none() || starts.iter().any(is_in_doubt) {
            // No time in an object moves when a key is only removed, unless the webhook stamps it.
            self.lost_at = Some(write.unwrap_or(now));
        }
        self.written_at = self.written_at.max(write);
        self.last_start = self.last_start.max(starts.into_iter().max());
    }
}

/// `None` when nothing tells, as for a key that is gone.
fn last_write(view: &ClusterView, id: &Id, key: &str, now: Timestamp) -> Option<Timestamp> {
    let source = Source::find(view, id, now)?;
    let history = source.history.as_ref().filter(|history| source.has(key) || history.keys.contains_key(key))?;
    history.last_change_of(&KeysRead::named([key])).map(Change::time)
}
