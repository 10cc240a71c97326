//! When delivery was on in each namespace. A switch of mode takes a while, and a rotation that falls into it, or was
//! still waiting for its turn, is delivered all the same. Older staleness is no reason for a switch to restart anything.
//!
//! The Lease has this as a JSON object by namespace, in which `*` stands for every namespace that is not named.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::model::index::Index;

const OTHERS: &str = "*";
/// Time for the backfill to change the annotations of a large cluster.
const SWITCH: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Periods(BTreeMap<Box<str>, Option<Period>>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Period {
    since: Timestamp,
    pub until: Option<Timestamp>,
}

impl Period {
    pub fn covers(self, change: Timestamp) -> bool {
        self.since.duration_since(change) <= SWITCH
            && self.until.is_none_or(|until| change.duration_since(until) <= SWITCH)
    }
}

impl Periods {
    pub fn of(&self, namespace: &str) -> Option<Period> {
        *self.0.get(namespace).or(self.0.get(OTHERS))?
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// With each namespace's present mode. One that has only just got delivery has had it since `begun`.
    pub fn updated(&self, index: &Index, begun: Timestamp, now: Timestamp) -> Self {
        let next = |name: &str| {
            let delivers = index.context_for_report(name, now).delivers();
            match self.of(name) {
                Some(period) if delivers && period.covers(now) => Some(Period { until: None, ..period }),
                _ if delivers => Some(Period { since: begun, until: None }),
                period => period.map(|period| Period { until: period.until.or(Some(now)), ..period }),
            }
        };
        let others = next(OTHERS);
        let names = BTreeSet::from_iter(index.namespace_names().into_iter().filter(|name| !name.is_empty()));
        let exceptions =
            names.iter().map(|name| (Box::from(&**name), next(name))).filter(|(_, period)| *period != others);
        Self(exceptions.chain(others.map(|period| (OTHERS.into(), Some(period)))).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixture::{World, at, namespace};

    #[test]
    fn a_period_outlasts_its_switch_at_both_ends() {
        let step = |periods: &Periods, modes, second| {
            periods.updated(&World::new([namespace(modes)]).index, at(second), at(second))
        };
        assert!(step(&Periods::default(), "", 0).is_empty());
        let on = step(&Periods::default(), "restarts=secretwire", 1000);
        assert_eq!(step(&on, "restarts=secretwire", 1500), on);
        let off = step(&on, "", 2000);
        assert_eq!(step(&off, "", 9000), off);
        let stored = r#"{"shop":{"since":"2030-01-01T12:16:40Z","until":"2030-01-01T12:33:20Z"}}"#;
        assert_eq!(serde_json::to_string(&off).unwrap(), stored);
        let covered = [399, 400, 2600, 2601].map(|second| off.of("shop").unwrap().covers(at(second)));
        assert_eq!((covered, off.of("other")), ([false, true, true, false], None));
    }
}
