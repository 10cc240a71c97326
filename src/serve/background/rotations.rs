//! Records each rotation of a managed Secret, and follows it until its last old container is gone.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use super::queue::Queue;
use crate::cluster::event::Event;
use crate::model::answers::monitoring::progress::{self, RotationProgress};
use crate::model::answers::monitoring::rotation::{self, Proof, Rotation};
use crate::model::credential::status::Status;
use crate::model::index::Index;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::secret::Secret;
use crate::model::staleness::stamp::{self, Change};
use crate::model::text::{count, printable, some_of, span};
use crate::serve::metrics::Metrics;
use crate::serve::record;

pub struct Rotations {
    queue: Arc<Queue>,
    metrics: Arc<Metrics>,
    last_versions: HashMap<Id, Arc<Secret>>,
    /// By Secret, the time of the earliest change that some container may lack.
    unfinished: BTreeMap<Id, Timestamp>,
    /// The namespaces in which one may have finished, each with when an object in it last changed.
    last_activity: HashMap<Arc<str>, Timestamp>,
}

impl Rotations {
    pub fn new(queue: Arc<Queue>, metrics: Arc<Metrics>) -> Self {
        Self {
            queue,
            metrics,
            last_versions: HashMap::new(),
            unfinished: BTreeMap::new(),
            last_activity: HashMap::new(),
        }
    }

    /// For an object that was there at the start. A rotation that began before us is followed, and not recorded again.
    pub fn adopt(&mut self, id: &Id, status: &Status) {
        let (index, now) = (status.graph.clusters[0].index, status.graph.now);
        let Some(secret) = checked_secret(id, index, now) else { return };
        if let Some(Change::At(time)) = stamp::last_change(&secret, now)
            && !matches!(progress::of(id, status), RotationProgress::Finished(_))
        {
            self.unfinished.insert(id.clone(), time);
            self.last_activity.insert(id.namespace.clone(), now);
        }
        self.last_versions.insert(id.clone(), secret);
    }

    /// For any object that may have changed. It says whether that is a Secret which may have new data.
    pub fn notice(&mut self, id: &Id, index: &Index, now: Timestamp) -> bool {
        self.last_activity.insert(id.namespace.clone(), now);
        let Some(new) = checked_secret(id, index, now) else {
            self.last_versions.remove(id);
            self.unfinished.remove(id);
            return id.kind == Kind::Secret;
        };
        let old = self.last_versions.insert(id.clone(), new.clone());
        let Some(found) = rotation::between(old.as_deref(), &new, index.namespace(&id.namespace), now) else {
            return old.is_none();
        };
        record::rotation(id, &found);
        if let Some(message) = describe(&found) {
            self.queue.report(Event::normal(&Object::Secret(new), "Rotated", &message, &format!("{found:?}")));
            self.unfinished.entry(id.clone()).or_insert(found.at);
        }
        true
    }

    pub fn finish(&mut self, status: &Status) {
        let (index, now) = (status.graph.clusters[0].index, status.graph.now);
        let last_activity = std::mem::take(&mut self.last_activity);
        let mut finished = Vec::new();
        for id in self.unfinished.keys() {
            let Some(&when) = last_activity.get(&id.namespace) else { continue };
            match progress::of(id, status) {
                RotationProgress::Finished(pods) => finished.push((id.clone(), when, pods)),
                RotationProgress::Unsettled => drop(self.last_activity.insert(id.namespace.clone(), now)),
                RotationProgress::Waiting => {}
            }
        }
        for (id, when, pods) in finished {
            let (Some(changed_at), Some(secret)) = (self.unfinished.remove(&id), index.get(&id)) else { continue };
            let took = when.max(changed_at).duration_since(changed_at);
            record::rotation_finished(&id, changed_at, took.as_secs(), pods);
            // A Secret that no pod reads would only fill the lowest bucket.
            if pods > 0 {
                self.metrics.rotation_duration.observe(took.as_secs_f64());
            }
            let message = format!(
                "no container in this namespace holds its older data, {} after the change ({} checked)",
                span(took),
                count(pods, "pod")
            );
            self.queue.report(Event::normal(secret, "RotationFinished", &message, &changed_at.to_string()));
        }
    }
}

/// The Secret with this ID, if it is one whose pods are judged.
fn checked_secret(id: &Id, index: &Index, now: Timestamp) -> Option<Arc<Secret>> {
    let Object::Secret(stored) = index.get(id)? else { return None };
    let cx = index.context(&id.namespace, now)?;
    stamp::is_checked(stored, &index.namespace(&id.namespace).secret(&id.name), &cx).then(|| stored.clone())
}

/// `None` for a write that may have rotated nothing.
fn describe(Rotation { at, proof, manager }: &Rotation) -> Option<String> {
    let what = match proof {
        Proof::Keys(keys) if keys.is_empty() => "its data changed".to_owned(),
        Proof::Keys(keys) => format!("{} changed", some_of(keys)),
        Proof::Recreated => "it was made again under running pods".to_owned(),
        Proof::Written => return None,
    };
    let by = if manager.is_empty() { String::new() } else { format!(", written by {manager}") };
    Some(printable(&format!("{what} at {at}{by}")))
}
