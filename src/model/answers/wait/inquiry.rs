//! One question, asked again at each look, with all that must outlast a look.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::holders::{self, Fate};
use super::proof::{Blocker, BlockerState, Link, Unseen};
use super::record::{ClusterRecord, Record};
use super::successors::Successors;
use super::{Proves, Verdict, WaitRequest, WaitResult};
use crate::model::credential::ClusterView;
use crate::model::credential::follow::{Credential, Following, Remembered};
use crate::model::credential::search::{Search, is_common};
use crate::model::credential::secrets::SecretQuery;
use crate::model::credential::status::Status;
use crate::model::findings::command::{Action, Command};
use crate::model::findings::fix::Fix;
use crate::model::resource::id::Id;
use crate::model::resource::namespaces::Namespaces;
use crate::model::text::some_of;

#[derive(Default)]
pub struct Inquiry {
    pub proves: Proves,
    /// `None` to follow only what has the old value.
    pub query: Option<SecretQuery>,
    /// Where the query's Secrets are, in each cluster.
    pub asked_in: Vec<Namespaces>,
    pub since: Option<Timestamp>,
    /// How long containers must have been ready on the new value.
    pub soak: SignedDuration,
    /// The old values. `rotate` searches one namespace for them even where it only proves delivery.
    pub search: Arc<Search>,
    /// `rotate` took the values from the Secrets and saw them change, so neither is in doubt.
    pub is_from_secrets: bool,
    pub record: Record,
    /// From before the value's file was last written. It becomes the record if the cluster shows it to be of the same value.
    pub earlier_record: Option<Record>,
    /// Each as `Id::path` spells it.
    pub assumed: BTreeSet<String>,
    /// Some look found a pod or a workload that refers to the Secrets.
    pub had_reader: bool,
}

/// How much of one cluster a look saw.
pub struct Sight {
    pub namespaces: Namespaces,
    /// What it missed there.
    pub unseen: Vec<Unseen>,
}

impl Inquiry {
    /// Learns of new values that have the old one inside. If there is one, the clusters must be searched again.
    pub fn note_successors(&mut self, clusters: &[ClusterView]) -> bool {
        let mut has_news = false;
        for view in clusters {
            let holders = self.record.clusters.get(view.address).into_iter().flat_map(|record| &record.holders);
            for holder in holders.filter(|holder| holder.was_exactly_it) {
                if let Some(new) = view.values.of(&holder.id).and_then(|values| values.get(&holder.key)) {
                    has_news |= new.has_old && Arc::make_mut(&mut self.search).note_successor(new.bytes());
                }
            }
        }
        has_news
    }

    pub fn answer(&mut self, status: &Status, sights: Vec<Sight>) -> WaitResult {
        let (clusters, now) = (&status.graph.clusters, status.graph.now);
        let is_of_this_value = |earlier: &mut Record| {
            let is_confirmed =
                |view| earlier.of_cluster(view).is_some_and(|record| record.is_confirmed(view, &self.search));
            clusters.iter().any(is_confirmed)
        };
        if let Some(earlier) = self.earlier_record.take_if(is_of_this_value) {
            self.record = earlier;
        }
        let wrong_value = self.contradiction(clusters);
        if wrong_value.is_none() && !self.search.is_empty() {
            clusters.iter().zip(&sights).for_each(|(view, sight)| self.note(view, sight, now));
        }
        let had_old_value = self.secrets_that_had_it(clusters);
        let following = Following {
            query: self.query.as_ref(),
            asked_in: &self.asked_in,
            had_old_value: &had_old_value,
            has_old_value_to_search: self.proves == Proves::Revocation,
            since: self.since,
        };
        let namespaces = Vec::from_iter(sights.iter().map(|sight| &sight.namespaces));
        let request = WaitRequest { status, namespaces: &namespaces, following, soak: self.soak };
        let credential = Credential::follow(status, following);
        let mut result = WaitResult { proves: self.proves, ..WaitResult::with_credential(&request, &credential) };
        for (cluster, view) in clusters.iter().enumerate() {
            let Some(record) = self.record.of_cluster(view) else { continue };
            holders::prove(cluster, &credential, record, &mut result.gaps);
            Successors { cluster, view, soak: self.soak, now }.prove(record, &mut result);
            result.holders.extend(holders::fates(view, record, now));
            result.proof_begins = result.proof_begins.max(record.begins);
        }

        let is_in_sight = sights.iter().flat_map(|sight| &sight.unseen).all(|unseen| unseen.is_final);
        let mut causes = Vec::from_iter(wrong_value);
        if self.proves == Proves::Revocation {
            require_working_value(clusters, &mut result);
            if !self.is_from_secrets && causes.is_empty() {
                causes.extend(self.larger_than_a_key(&credential).or(self.never_seen().filter(|_| is_in_sight)));
            }
        }
        if self.is_from_secrets {
            result.gaps.assumed.retain(|assumption| assumption.link != Link::Rotated);
        }
        self.overrule(&mut result);
        result.gaps.unseen.extend(sights.into_iter().flat_map(|sight| sight.unseen));
        self.had_reader |= self.is_from_secrets || (!result.secrets.is_empty() && !result.has_no_reader);
        let has_nothing_to_show = result.has_no_reader && !self.had_reader && result.verdict() == Verdict::Clear;
        if self.proves == Proves::Delivery && has_nothing_to_show {
            causes.push("whatever reads these Secrets: no pod or workload refers to them, and a program that reads them through the Kubernetes API cannot be seen".to_owned());
        }
        result.gaps.unseen.extend(causes.into_iter().map(|cause| Unseen { cluster: 0, cause, is_final: true }));
        result.gaps.finish(clusters);
        self.record.had_match |= result.has_match;
        result
    }

    fn note(&mut self, view: &ClusterView, sight: &Sight, now: Timestamp) {
        let record = self.record.clusters.entry(view.address.to_owned()).or_default();
        let is_complete = sight.unseen.is_empty();
        record.note(view, &self.search, is_complete, now);
        if is_complete && self.proves == Proves::Revocation {
            record.note_suspects(view, self.since, now);
        }
    }

    fn records<'a>(&'a self, clusters: &'a [ClusterView]) -> impl Iterator<Item = (usize, &'a ClusterRecord)> {
        let record = |(cluster, view): (usize, &ClusterView)| Some((cluster, self.record.of_cluster(view)?));
        clusters.iter().enumerate().filter_map(record)
    }

    fn secrets_that_had_it(&self, clusters: &[ClusterView]) -> Remembered {
        let mut had = Remembered::new();
        for (cluster, record) in self.records(clusters) {
            for holder in record.holders.iter().filter(|holder| clusters[cluster].values.of(&holder.id).is_some()) {
                had.entry((cluster, holder.id.clone())).or_default().push(holder.key.clone());
            }
        }
        had
    }

    fn contradiction(&self, clusters: &[ClusterView]) -> Option<String> {
        let holder = self
            .records(clusters)
            .find_map(|(cluster, record)| record.contradiction(&clusters[cluster], &self.search))?;
        Some(format!(
            "the value is not the one in the record: {} had that in {}, and has not changed since. Check the value, or name another --record",
            holder.id, holder.key
        ))
    }

    /// Otherwise a typo would look like success.
    fn never_seen(&self) -> Option<String> {
        let holders = self.record.clusters.values().flat_map(|record| &record.holders);
        let only =
            if holders.clone().any(|holder| self.is_assumed(&holder.id)) { " outside what you overruled" } else { "" };
        let seen = holders.filter(|holder| !self.is_assumed(&holder.id)).flat_map(|holder| holder.values.clone());
        let numbers = self.search.numbers();
        let number = numbers.difference(&seen.collect()).next().copied()?;
        let file = if numbers.len() == 1 { String::new() } else { format!(" number {}", number + 1) };
        Some(format!(
            "the value in --old-value-file{file} was not found{only}, now or by an earlier run. Check that the file has the exact value. If every copy was replaced before the first run, nothing can show who still has it"
        ))
    }

    /// A search for the whole of such a value would miss each copy of its secret part.
    fn larger_than_a_key(&self, credential: &Credential) -> Option<String> {
        let mut parts = BTreeSet::new();
        for (cluster, view) in credential.graph().clusters.iter().enumerate() {
            for (id, values) in view.values.secrets.iter().filter(|(id, _)| !self.is_assumed(id)) {
                let is_followed = credential.members.contains_key(&(cluster, id.clone()));
                let counts = |part: &[u8]| is_followed || !is_common(part);
                let inside = values.iter().filter(|(_, value)| self.search.has_as_part(value.bytes()));
                let inside = inside.filter(|(_, value)| counts(value.bytes()));
                parts.extend(inside.map(|(key, _)| format!("key {key} of {id}")));
            }
            for (id, config_map) in view.values.config_maps.iter().filter(|(id, _)| !self.is_assumed(id)) {
                parts.extend(config_map.parts.iter().map(|key| format!("key {key} of {id}")));
            }
        }
        (!parts.is_empty()).then(|| {
            format!("the file has more than the value of {}, so the search would miss copies of the password alone. Save only the password in the file", some_of(parts))
        })
    }

    fn is_assumed(&self, id: &Id) -> bool {
        !self.assumed.is_empty() && self.assumed.contains(&id.path())
    }

    fn overrule(&self, result: &mut WaitResult) {
        let WaitResult { gaps, holders, overruled, .. } = result;
        let is_assumed = |blocker: &mut Blocker| blocker.objects().iter().any(|id| self.is_assumed(id));
        for Blocker { id, message, .. } in gaps.blockers.extract_if(.., is_assumed) {
            overruled.insert(format!("{id}: {message}"));
        }
        for assumption in gaps.assumed.extract_if(.., |each| each.subject.iter().any(|id| self.is_assumed(id))) {
            overruled.extend(assumption.subject.map(|id| format!("{id}: {}", assumption.message)));
        }
        for holder in holders.iter_mut().filter(|holder| holder.fate == Fate::HasIt && self.is_assumed(&holder.id)) {
            holder.fate = Fate::Overruled;
        }
    }
}

/// A workload that was failing before is no evidence against the new value. But something must be evidence for it.
fn require_working_value(clusters: &[ClusterView], result: &mut WaitResult) {
    for (id, &cluster) in result.failing_before.iter().filter(|_| !result.has_working_pod) {
        let message = "it was failing before the change, and no other pod shows that the new value works".to_owned();
        let fix = Fix::Describe(Command::new(Action::Describe(id.clone()), &clusters[cluster].index.policy));
        result.gaps.blockers.push(Blocker::new(cluster, id, BlockerState::NotReady, &Arc::default(), message, fix));
    }
}
