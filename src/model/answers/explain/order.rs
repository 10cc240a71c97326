//! The order in which `serve` would restart a credential's consumers, and where a rotation stands.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;

use super::Explained;
use crate::model::effect::risk::Risk;
use crate::model::index::Index;
use crate::model::pairing::Pairing;
use crate::model::policy::pace::Pace;
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::model::restart::delivery_periods::Periods;
use crate::model::restart::round::Situation;
use crate::model::restart::schedule::{Hold, Turn};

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
pub fn add(secrets: &mut [Explained], index: &Index, now: Timestamp) {
    let consumers = || secrets.iter().flat_map(|secret| &secret.consumers);
    let mut delivered = BTreeSet::new();
    for consumer in consumers().filter(|consumer| consumer.pairing == Pairing::Delivered && consumer.restarts) {
        if let Some(Object::Workload(workload)) = index.get(&consumer.id) {
            delivered.insert((Risk::of(workload), consumer.id.clone()));
        }
    }
    let order = BTreeMap::from_iter(delivered.into_iter().zip(1..).map(|((_, id), place)| (id, place)));

    let installed = index.policy.webhook.as_ref().and_then(|installed| installed.pace.clone());
    let round = Situation {
        index,
        pace: &installed.unwrap_or(Pace::DEFAULT),
        behind: &consumers().map(|consumer| consumer.id.clone()).collect(),
        attempts: &BTreeMap::new(),
        periods: &Periods::default().updated(index, Timestamp::MIN, now),
        live: &BTreeMap::new(),
        memory: &Default::default(),
        now,
    }
    .round();
    let turns = BTreeMap::from_iter(round.turns);
    for consumer in secrets.iter_mut().flat_map(|secret| &mut secret.consumers) {
        consumer.order = order.get(&consumer.id).copied();
        consumer.waiting = turns.get(&consumer.id).map(Waiting::of);
    }
}

impl Waiting {
    fn of(turn: &Turn) -> Self {
        let Turn::Wait(hold) = turn else { return Self { reason: "next", waits_for: None, hold: None } };
        let waits_for = match hold {
            Hold::Halted(id) | Hold::Mending(id) | Hold::First(id) => Some(id.clone()),
            Hold::NotDue | Hold::Window | Hold::Cap => None,
        };
        Self { reason: hold.name(), waits_for, hold: Some(hold.clone()) }
    }
}
