//! Who restarts next. `restart`, `rotate`, healing and delivery all ask here, and it goes by credential:
//!
//! 1. One first. Of a credential's consumers, the one with the least to lose tries a new value.
//! 2. Soak. The others follow when it has stayed ready on that value.
//! 3. Cap. Then only so many roll at a time.
//! 4. Halt. A consumer that fails stops the credential, and a corrected value goes to the broken ones first.

use std::collections::{BTreeMap, BTreeSet};

use super::trial_status::{CredentialUse, TrialStatus};
use crate::model::credential::share::{Home, Share};
use crate::model::effect::risk::Risk;
use crate::model::resource::id::Id;

/// Something that reads a credential, whether or not it needs a restart.
#[derive(Clone, Debug)]
pub struct Consumer {
    pub id: Id,
    pub risk: Risk,
    pub need: Need,
    /// A rollout of ours is not known to have ended.
    pub holds_slot: bool,
    /// An earlier restart of ours has left it unready.
    pub is_broken: bool,
    pub uses: Vec<CredentialUse>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    Nothing,
    /// It needs a restart, and its time has not come. It keeps its place in the order.
    Later,
    Now,
}

pub struct Rules<'a> {
    pub cap: usize,
    /// Without a soak, nobody waits for the first.
    pub has_soak: bool,
    pub is_window_open: bool,
    pub passes_halts: bool,
    /// Namespaces take turns at the slots, from the one after this.
    pub last_served: &'a str,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Turn {
    /// With the consumers on which its new values have soaked.
    Go {
        witnesses: BTreeSet<Id>,
    },
    Wait(Hold),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    /// This consumer fails on the new value.
    Halted(Id),
    /// This broken consumer gets the new value first.
    Mending(Id),
    /// This consumer tries the new value first.
    First(Id),
    NotDue,
    Window,
    Cap,
}

impl Hold {
    pub const NAMES: [&str; 6] = ["halted", "mending", "first", "not-due", "window", "cap"];

    pub fn name(&self) -> &'static str {
        match self {
            Self::Halted(_) => "halted",
            Self::Mending(_) => "mending",
            Self::First(_) => "first",
            Self::NotDue => "not-due",
            Self::Window => "window",
            Self::Cap => "cap",
        }
    }
}

/// What is known of each credential, by its home. Only a verified share counts.
#[derive(Default)]
struct Evidence<'a> {
    tried: BTreeMap<&'a Home, Vec<(&'a Id, &'a Share, TrialStatus)>>,
    mending: BTreeMap<&'a Home, Vec<(&'a Id, &'a Share)>>,
}

/// A turn for each consumer that needs a restart. Those that may go are in the order in which they should.
pub fn turns<'a>(consumers: impl IntoIterator<Item = &'a Consumer>, rules: &Rules) -> Vec<(&'a Id, Turn)> {
    let mut consumers = Vec::from_iter(consumers);
    consumers.sort_by_key(|&consumer| (!consumer.is_broken, consumer.risk, &consumer.id));
    let mut evidence = Evidence::default();
    for consumer in &consumers {
        for used in &consumer.uses {
            evidence.note(&consumer.id, &used.share, used.status);
        }
        if consumer.is_broken && consumer.holds_slot {
            evidence.note_mending(consumer);
        }
    }

    let (mut turns, mut ready) = (Vec::new(), Vec::new());
    for consumer in consumers.iter().copied().filter(|consumer| consumer.need != Need::Nothing) {
        match evidence.admit(consumer, rules) {
            Err(hold) => turns.push((&consumer.id, Turn::Wait(hold))),
            Ok(_) if consumer.need == Need::Later => turns.push((&consumer.id, Turn::Wait(Hold::NotDue))),
            Ok(_) if !rules.is_window_open => turns.push((&consumer.id, Turn::Wait(Hold::Window))),
            Ok(witnesses) => ready.push((consumer, witnesses)),
        }
    }

    let rolling = Vec::from_iter(consumers.iter().filter(|consumer| consumer.holds_slot));
    let mut free_slots = rules.cap.saturating_sub(rolling.len());
    // No namespace gets another slot while one with fewer is waiting.
    let mut slots = BTreeMap::<&str, usize>::new();
    let mut next_slot =
        |consumer: &'a Consumer| *slots.entry(&consumer.id.namespace).and_modify(|n| *n += 1).or_default();
    for consumer in rolling {
        next_slot(consumer);
    }
    let mut in_turns = Vec::new();
    for (consumer, witnesses) in ready {
        let has_had_its_turn = *consumer.id.namespace <= *rules.last_served;
        in_turns.push(((!consumer.is_broken, next_slot(consumer), has_had_its_turn), consumer, witnesses));
    }
    in_turns.sort_by_key(|&(order, ..)| order);
    for (_, consumer, witnesses) in in_turns {
        let has_slot = consumer.holds_slot || free_slots > 0;
        free_slots -= usize::from(has_slot && !consumer.holds_slot);
        turns.push((&consumer.id, if has_slot { Turn::Go { witnesses } } else { Turn::Wait(Hold::Cap) }));
    }
    turns
}

impl<'a> Evidence<'a> {
    fn note(&mut self, consumer: &'a Id, share: &'a Share, status: TrialStatus) {
        if share.is_verified && status != TrialStatus::Untried {
            self.tried.entry(&share.home).or_default().push((consumer, share, status));
        }
    }

    fn note_mending(&mut self, consumer: &'a Consumer) {
        for CredentialUse { share, .. } in consumer.uses.iter().filter(|used| used.share.is_verified) {
            self.mending.entry(&share.home).or_default().push((&consumer.id, share));
        }
    }

    /// The consumers of the same credential that have this status.
    fn those(&self, share: &Share, wanted: TrialStatus) -> impl Iterator<Item = (&'a Id, &'a Share)> {
        let tried = self.tried.get(&share.home).into_iter().flatten();
        tried
            .filter(move |&&(_, other, status)| status == wanted && other.is_same_credential(share))
            .map(|&(id, other, _)| (id, other))
    }

    /// Gives the witnesses if every credential that the consumer lacks lets it go. It is then the first for the
    /// values that have none.
    fn admit(&mut self, consumer: &'a Consumer, rules: &Rules) -> Result<BTreeSet<Id>, Hold> {
        let behind_on = || consumer.uses.iter().filter(|used| used.is_behind).map(|used| &used.share);
        let witness = |share| self.those(share, TrialStatus::Soaked).find(|(_, other)| other.is_same_value(share));
        let with_witness = Vec::from_iter(behind_on().map(|share| (share, witness(share).map(|(id, _)| id))));
        for &(share, witness) in with_witness.iter().filter(|_| !rules.passes_halts) {
            if let Some(failing) = self.halt(consumer, share, witness.is_some()) {
                return Err(Hold::Halted(failing.clone()));
            }
        }
        for &(share, witness) in with_witness.iter().filter(|_| !consumer.is_broken) {
            let mut mending = self.mending.get(&share.home).into_iter().flatten();
            if let Some(&(broken, _)) = mending.find(|(_, other)| other.is_same_credential(share)) {
                return Err(Hold::Mending(broken.clone()));
            }
            let first = self.those(share, TrialStatus::OnTrial).find(|&(id, _)| *id != consumer.id);
            if let (Some((first, _)), None, true) = (first, witness, rules.has_soak) {
                return Err(Hold::First(first.clone()));
            }
        }
        if consumer.is_broken {
            self.note_mending(consumer);
        }
        for &(share, _) in with_witness.iter().filter(|(_, witness)| witness.is_none()) {
            self.note(&consumer.id, share, TrialStatus::OnTrial);
        }
        Ok(with_witness.into_iter().filter_map(|(_, witness)| witness.cloned()).collect())
    }

    /// The failing consumer that stops this one.
    fn halt(&self, consumer: &Consumer, share: &Share, has_soaked: bool) -> Option<&'a Id> {
        // What is broken already has nothing to lose by trying another value.
        let counts = |&(_, other): &(&Id, &Share)| !consumer.is_broken || other.is_same_value(share);
        let failing = Vec::from_iter(self.those(share, TrialStatus::Failing).filter(counts));
        let &(first, _) = failing.first()?;
        let beside_it = failing.iter().find(|(_, other)| other.secret == share.secret).map(|&(id, _)| id);
        let halts_everywhere = !has_soaked || failing.iter().any(|&(id, _)| id != first);
        beside_it.or(halts_everywhere.then_some(first))
    }
}

#[cfg(test)]
mod tests;
