//! Ends a contest between replicas that know different keys, where one wires an object and the other withdraws that.
//!
//! That happens while a change of flags rolls out. Each replica keeps count by itself, and leaves an object alone for a
//! while once its change has been undone a few times. Withdrawing gets more turns than wiring, so an opt-out has the
//! last word.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::Plan;
use crate::model::resource::id::Id;

const MAX_WIRINGS: u32 = 3;
const MAX_WITHDRAWALS: u32 = 6;
/// The counts start afresh this often, as the other replica may have gone.
const PERIOD: SignedDuration = SignedDuration::from_mins(10);

#[derive(Default)]
pub struct Contests {
    /// By object and version, which differs whenever the object's owner has written to it, or our keys have changed.
    changes: HashMap<(Id, u64), u32>,
    since: Timestamp,
}

impl Contests {
    pub fn allows(&mut self, id: &Id, version: u64, plan: &Plan, now: Timestamp) -> bool {
        if now.duration_since(self.since) >= PERIOD {
            *self = Self { changes: HashMap::new(), since: now };
        }
        let limit = if matches!(plan, Plan::Withdraw { .. }) { MAX_WITHDRAWALS } else { MAX_WIRINGS };
        self.changes.get(&(id.clone(), version)).is_none_or(|&count| count < limit)
    }

    pub fn note_change(&mut self, id: &Id, version: u64) {
        *self.changes.entry((id.clone(), version)).or_default() += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixture::at;
    use crate::model::resource::annotations::Annotation;
    use crate::model::resource::kind::Kind;

    #[test]
    fn a_contest_rests_with_the_opt_out_until_the_next_period_or_another_version() {
        let id = Id::new(Kind::Deployment, "shop", "app");
        let wire = Plan::Wire { pair_key: Annotation::Search, secrets: Vec::new() };
        let withdraw = Plan::Withdraw { pair_key: Some(Annotation::Search), reason: "" };
        let mut replicas = [Contests::default(), Contests::default()];
        let (mut is_wired, mut writes) = (false, Vec::new());
        for second in 0..1200 {
            let turn = usize::from(is_wired);
            if replicas[turn].allows(&id, 1, [&wire, &withdraw][turn], at(second)) {
                replicas[turn].note_change(&id, 1);
                is_wired = !is_wired;
                writes.push(second);
            }
        }
        assert_eq!((is_wired, writes), (false, vec![0, 1, 2, 3, 4, 5, 600, 601, 602, 603, 604, 605]));
        assert!(replicas[0].allows(&id, 2, &wire, at(1199)));
    }
}
