//! Ends a contest between replicas that know different keys, where one wires an object and the other withdraws that.
//!
//! The other replica may be of a release that knows nothing of this, so each keeps count by itself. One that finds its
//! change undone pauses for longer and longer, which outlasts a rolling upgrade, and then stops. Withdrawing gets more
//! turns than wiring, so an opt-out has the last word.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::Plan;
use crate::model::resource::id::Id;

const FREE_WIRINGS: u32 = 3;
const FREE_WITHDRAWALS: u32 = 6;
const FIRST_PAUSE: SignedDuration = SignedDuration::from_mins(1);
/// The pauses double, so these take about two hours.
const PAUSED_TURNS: u32 = 7;
/// A change that stood for this long was not contested.
const SETTLED: SignedDuration = SignedDuration::from_mins(10);
const GIVEN_UP_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);

struct Turns {
    version: u64,
    count: u32,
    last: Timestamp,
}

#[derive(Default)]
pub struct Contests {
    by_object: HashMap<Id, Turns>,
    swept: Timestamp,
}

impl Contests {
    /// `version` differs whenever the object's owner has written to it, or our keys have changed.
    pub fn allows(&self, id: &Id, version: u64, plan: &Plan, now: Timestamp) -> bool {
        let Some(turns) = self.by_object.get(id).filter(|turns| turns.version == version) else { return true };
        let free = if matches!(plan, Plan::Withdraw { .. }) { FREE_WITHDRAWALS } else { FREE_WIRINGS };
        match turns.count.checked_sub(free) {
            None => true,
            Some(PAUSED_TURNS..) => false,
            Some(paused) => now.duration_since(turns.last) >= FIRST_PAUSE * (1 << paused),
        }
    }

    pub fn note_change(&mut self, id: &Id, version: u64, now: Timestamp) {
        if now.duration_since(self.swept) > FIRST_PAUSE {
            self.swept = now;
            self.by_object.retain(|_, turns| {
                now.duration_since(turns.last) < if turns.count < FREE_WIRINGS { SETTLED } else { GIVEN_UP_FOR }
            });
        }
        let before = self.by_object.get(id).filter(|turns| turns.version == version).map_or(0, |turns| turns.count);
        self.by_object.insert(id.clone(), Turns { version, count: before + 1, last: now });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixture::at;
    use crate::model::resource::annotations::Annotation;
    use crate::model::resource::kind::Kind;

    #[test]
    fn a_contest_ends_with_the_opt_out_and_even_against_a_replica_that_never_tires() {
        let id = Id::new(Kind::Deployment, "shop", "app");
        let wire = Plan::Wire { pair_key: Annotation::Search, secrets: Vec::new() };
        let withdraw = Plan::Withdraw { pair_key: Some(Annotation::Search), reason: "" };
        for (tireless, ends_wired) in [(None, false), (Some(0), true), (Some(1), false)] {
            let mut replicas = [Contests::default(), Contests::default()];
            let (mut is_wired, mut last_write) = (false, 0);
            for second in (0..86_400).step_by(20) {
                let turn = usize::from(is_wired);
                if tireless == Some(turn) || replicas[turn].allows(&id, 1, [&wire, &withdraw][turn], at(second)) {
                    replicas[turn].note_change(&id, 1, at(second));
                    (is_wired, last_write) = (!is_wired, second);
                }
            }
            assert_eq!(is_wired, ends_wired, "{tireless:?}");
            assert!((3600..3 * 3600).contains(&last_write), "{tireless:?}: {last_write}");
            assert!(replicas[0].allows(&id, 2, &wire, at(last_write)));
        }
    }
}
