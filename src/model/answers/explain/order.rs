//! The order in which `serve` would restart a credential's consumers, and where a rotation stands.

use super::Explained;
use crate::model::credential::status::Status;
use crate::model::effect::risk::Risk;
use crate::model::pairing::Pairing;
use crate::model::resource::id::Id;
use crate::model::restart::delivery_periods::Periods;
use crate::model::restart::owed::Duties;
use crate::model::restart::schedule::{self, Hold, Turn};
use jiff::Timestamp;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// A consumer that is owed a restart.
#[derive(Serialize)]
pub struct Waiting {
    /// `next`, or what holds it, as the metric names that.
    pub reason: &'static str,
    /// The workload that it waits for.
    pub waits_for: Option<Id>,
    #[serde(skip)]
    pub hold: Option<Hold>,
}

/// The Lease is not read, so the slots that other credentials hold are not counted.
pub fn add(secrets: &mut [Explained], status: &Status) {
    let (index, now) = (status.graph.clusters[0].index, status.graph.now);
    let consumers = || secrets.iter().flat_map(|secret| &secret.consumers);
    let delivered = BTreeSet::from_iter(
        consumers().filter(|each| each.pairing == Pairing::Delivered && each.restarts).map(|each| &each.id),
    );
    let mut groups = Vec::from_iter(
        delivered.into_iter().filter_map(|id| index.namespace(&id.namespace).pod_group(index.subject(id)?)),
    );
    groups.sort_by_key(|group| {
        schedule::order(group.restart_options().is_first, group.has_failing_pod(now), Risk::of_group(group), group.id)
    });
    let order = BTreeMap::from_iter(groups.iter().map(|group| group.id.clone()).zip(1..));
    let duties = Duties {
        pace: index.policy.pace_of_serve(),
        periods: &Periods::default().updated(index, Timestamp::MIN, now),
        behind: &consumers().map(|consumer| consumer.id.clone()).collect(),
        memory: &Default::default(),
    };
    let standings = duties.round(status, &BTreeMap::new(), &BTreeMap::new()).standings;
    for consumer in secrets.iter_mut().flat_map(|secret| &mut secret.consumers) {
        consumer.order = order.get(&consumer.id).copied();
        consumer.waiting = standings.get(&consumer.id).and_then(|standing| standing.turn.as_ref()).map(Waiting::of);
    }
}

impl Waiting {
    fn of(turn: &Turn) -> Self {
        let Turn::Wait(hold) = turn else { return Self { reason: "next", waits_for: None, hold: None } };
        Self { reason: hold.into(), waits_for: hold.waits_for().cloned(), hold: Some(hold.clone()) }
    }
}
