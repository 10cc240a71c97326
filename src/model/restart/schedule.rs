//! Who restarts next. It goes by credential:
//!
//! 1. What is down goes at once. Under a halt, it must have been down for more than a moment.
//! 2. One first. A credential's server, or else the consumer with the least to lose, tries a new value.
//! 3. Soak. The others follow when it has stayed ready on that value.
//! 4. Cap. Then only so many roll at a time, and namespaces take turns.
//! 5. Halt. A consumer that fails on the value stops the others.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use strum::{IntoStaticStr, VariantNames};

use crate::model::credential::trials::{KeyVersion, Trials};
use crate::model::effect::risk::Risk;
use crate::model::resource::id::Id;
use crate::model::staleness::trial::TrialStatus;

/// Something that reads a credential, whether or not it needs a restart.
#[derive(Clone, Debug)]
pub struct Consumer {
    pub id: Id,
    pub risk: Risk,
    pub need: Need,
    pub holds_slot: bool,
    /// It serves its credentials to their other consumers.
    pub is_server: bool,
    /// Some pod of it fails, so it has less to lose than any that is well.
    pub is_broken: bool,
    /// It has been down for long enough that even a value which fails elsewhere can take nothing from it.
    pub is_in_outage: bool,
    /// The clients of its credentials are to wait for it.
    pub is_awaited: bool,
    /// We gave it a slot a short while ago, so its trial is one that we chose.
    pub has_had_turn: bool,
    /// Its Secrets change faster than a value can soak.
    pub skips_soak: bool,
    /// Since when its namespace has waited with no restart of any workload there.
    pub waiting_since: Timestamp,
    /// That has lasted longer than any one trial can.
    pub is_overdue: bool,
    /// What a restart would give its pods.
    pub brings: Vec<KeyVersion>,
    pub shows: Vec<(TrialStatus, KeyVersion)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    Nothing,
    /// It needs a restart, and is nobody's first while this holds it.
    Held(Hold),
    /// Its time has not come. It keeps its place in the order.
    Soon,
    Now,
    /// It is down.
    AtOnce,
}

pub struct Rules {
    pub cap: usize,
    /// Without a soak, nobody waits for the first.
    pub has_soak: bool,
    pub passes_halts: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Turn {
    /// With the consumers on which its new values have soaked.
    Go {
        witnesses: BTreeSet<Id>,
    },
    Wait(Hold),
}

/// The names are those of the metric.
#[derive(Clone, Debug, PartialEq, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Hold {
    /// This consumer fails on the new value.
    Halted(Id),
    /// This broken consumer gets the new value first.
    Mending(Id),
    /// This consumer tries the new value first.
    First(Id),
    /// This Secret of its own lacks a still newer value.
    Lagging(Id),
    NotDue,
    Window,
    Cap,
}

impl Hold {
    pub fn waits_for(&self) -> Option<&Id> {
        match self {
            Self::Halted(id) | Self::Mending(id) | Self::First(id) | Self::Lagging(id) => Some(id),
            Self::NotDue | Self::Window | Self::Cap => None,
        }
    }
}

/// The order in which consumers try a value.
pub fn order(is_server: bool, is_broken: bool, risk: Risk, id: &Id) -> impl Ord + use<'_> {
    (!is_server, !is_broken, risk, id)
}

/// A turn for each consumer that needs a restart. Those that may go are in the order in which they should.
pub fn turns<'a>(consumers: &'a [Consumer], rules: &Rules) -> Vec<(&'a Id, Turn)> {
    let mut in_order = Vec::from_iter(consumers);
    in_order.sort_by_key(|each| {
        (each.need != Need::AtOnce, !each.is_overdue, order(each.is_server, each.is_broken, each.risk, &each.id))
    });
    let mut queue = Queue {
        by_id: consumers.iter().map(|each| (&each.id, each)).collect(),
        trials: Trials::default(),
        firsts: Trials::default(),
    };
    for consumer in &in_order {
        for (status, version) in &consumer.shows {
            queue.trials.note(&consumer.id, consumer.is_server, version, *status);
            // One that is waiting for its restart is not trying the value for the others, whatever some pod of it does.
            let is_on_trial =
                *status == TrialStatus::OnTrial && matches!(consumer.need, Need::Nothing | Need::Held(Hold::NotDue));
            if is_on_trial || consumer.is_awaited {
                queue.firsts.note(&consumer.id, consumer.is_server, version, TrialStatus::OnTrial);
            }
        }
    }
    let (mut turns, mut ready) = (Vec::new(), Vec::new());
    for consumer in in_order.into_iter().filter(|consumer| consumer.need != Need::Nothing) {
        match (queue.admit(consumer, rules), &consumer.need) {
            (Err(hold), _) => turns.push((&consumer.id, Turn::Wait(hold))),
            (Ok(_), Need::Soon) => turns.push((&consumer.id, Turn::Wait(Hold::NotDue))),
            (Ok(witnesses), Need::AtOnce) => turns.push((&consumer.id, Turn::Go { witnesses })),
            (Ok(witnesses), _) => ready.push((consumer, witnesses)),
        }
    }
    turns.extend(give_out_slots(consumers, ready, rules.cap));
    turns
}

/// No namespace gets another slot while one with fewer is ready, nor the last of all while another is about to be.
fn give_out_slots<'a>(
    all: &'a [Consumer],
    ready: Vec<(&'a Consumer, BTreeSet<Id>)>,
    cap: usize,
) -> Vec<(&'a Id, Turn)> {
    let mut held = BTreeMap::<&str, usize>::new();
    for consumer in all.iter().filter(|consumer| consumer.holds_slot) {
        *held.entry(&consumer.id.namespace).or_default() += 1;
    }
    let mut free = cap.saturating_sub(held.values().sum());
    let mut in_turns = Vec::new();
    for (consumer, witnesses) in ready {
        let slots = held.entry(&consumer.id.namespace).or_default();
        *slots += 1;
        in_turns.push((*slots, consumer, witnesses));
    }
    in_turns.sort_by_key(|&(slots, consumer, _)| (slots, consumer.waiting_since));
    let soon = BTreeSet::from_iter(all.iter().filter(|each| each.need == Need::Soon).map(|each| &each.id.namespace));
    let mut turns = Vec::new();
    for (slots, consumer, witnesses) in in_turns {
        let would_crowd_out = slots == cap && cap > 1 && soon.iter().any(|&other| *other != consumer.id.namespace);
        let has_slot = free > 0 && !would_crowd_out;
        free -= usize::from(has_slot);
        turns.push((&consumer.id, if has_slot { Turn::Go { witnesses } } else { Turn::Wait(Hold::Cap) }));
    }
    turns
}

struct Queue<'a> {
    by_id: BTreeMap<&'a Id, &'a Consumer>,
    trials: Trials,
    /// Those that the others wait for: on trial already, or untried and chosen in this round.
    firsts: Trials,
}

impl Queue<'_> {
    /// Gives the witnesses if every value that the consumer would get lets it go. It is then the first for the
    /// values that have none.
    fn admit(&mut self, consumer: &Consumer, rules: &Rules) -> Result<BTreeSet<Id>, Hold> {
        let is_down = consumer.need == Need::AtOnce;
        if let Need::Held(hold @ Hold::Lagging(_)) = &consumer.need {
            return Err(hold.clone());
        }
        let halts = consumer.brings.iter().filter_map(|version| self.trials.halt(version, consumer.is_server));
        if let Some(failing) = halts.min().filter(|_| !consumer.is_in_outage && !rules.passes_halts) {
            return Err(Hold::Halted(failing.clone()));
        }
        if let Need::Held(hold) = &consumer.need {
            return Err(hold.clone());
        }
        let with_witness =
            Vec::from_iter(consumer.brings.iter().map(|version| (version, self.trials.witness(version).cloned())));
        for (version, witness) in with_witness.iter().filter(|_| !is_down) {
            let must_soak = witness.is_none() && rules.has_soak && !consumer.skips_soak;
            let goes_before = |first: &&Consumer| {
                let is_in_order = if first.is_awaited { !consumer.is_server && !rules.passes_halts } else { must_soak };
                // A trial in another namespace may never end, unless it is one that we time.
                let is_timed =
                    first.has_had_turn || first.id.namespace == consumer.id.namespace || !consumer.is_overdue;
                let is_server_too = first.is_server || !consumer.is_server;
                first.id != consumer.id && is_in_order && is_timed && is_server_too
            };
            let mut firsts =
                self.firsts.those(version, TrialStatus::OnTrial).map(|showing| self.by_id[&showing.consumer]);
            let chosen = self.firsts.those(version, TrialStatus::Untried).map(|showing| self.by_id[&showing.consumer]);
            let mut chosen = chosen.filter(|first| must_soak && (first.need != Need::AtOnce || !consumer.is_overdue));
            if let Some(first) = firsts.find(goes_before).or_else(|| chosen.next()) {
                let id = first.id.clone();
                return Err(if first.is_broken { Hold::Mending(id) } else { Hold::First(id) });
            }
        }
        for (version, _) in with_witness.iter().filter(|(_, witness)| witness.is_none()) {
            self.firsts.note(&consumer.id, consumer.is_server, version, TrialStatus::Untried);
        }
        Ok(with_witness.into_iter().filter_map(|(_, witness)| witness).collect())
    }
}

#[cfg(test)]
mod tests;
