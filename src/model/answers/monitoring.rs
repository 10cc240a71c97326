//! What `serve` holds to be true of each object, from one look to the next. Its Events, log lines, metrics and report
//! objects are all made from this.

pub mod cause;
pub mod policy_report;
pub mod progress;
pub mod rotation;
pub mod series;
pub mod unchecked;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use self::cause::DoubtCause;
use self::unchecked::UncheckedPods;
use crate::model::credential::graph::Reached;
use crate::model::credential::status::Status;
use crate::model::effect::{Effect, Outcome};
use crate::model::findings::acceptance::Evaluation;
use crate::model::findings::case::Case;
use crate::model::findings::code::Code;
use crate::model::findings::evaluate;
use crate::model::findings::finding::Finding;
use crate::model::findings::fix::Fix;
use crate::model::findings::lagging_secret;
use crate::model::findings::{expiring, sync_overdue};
use crate::model::index::pods::PodGroup;
use crate::model::resource::id::Id;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::staleness::Freshness;
use crate::model::staleness::pods::PodStaleness;
use std::collections::BTreeSet;

/// Every rotation leaves its consumers stale until Reloader has rolled them, which is no news. So staleness is
/// reported this long after the change, or the second time while a rollout is under way or delivery has it in hand.
const REACTION: SignedDuration = SignedDuration::from_secs(5);
const ROLLOUT: SignedDuration = SignedDuration::from_mins(10);
/// A count of recent changes is looked at again this often, as the changes age.
const RECOUNT: SignedDuration = SignedDuration::from_mins(1);
const RECHECK_HEALTH: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ObjectState {
    pub uid: Box<str>,
    pub evaluation: Evaluation,
    /// One for each finding about old data, accepted or not.
    pub old_data: Vec<OldData>,
    pub unchecked: Vec<UncheckedPods>,
    /// By Secret, since when its pods have been behind while that was not worth reporting yet.
    behind_since: Vec<(Arc<str>, Timestamp)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OldData {
    pub secret: Arc<str>,
    pub code: Code,
    /// The first change that we saw its pods to lack.
    pub since: Timestamp,
    pub cause: Option<DoubtCause>,
}

/// What a workload's pods have come to hold of one Secret.
#[derive(Debug, PartialEq)]
pub struct Transition {
    pub secret: Arc<str>,
    pub to: Freshness,
    /// When they fell behind, whether they still are or not.
    pub since: Timestamp,
}

pub struct Look {
    pub state: ObjectState,
    pub transitions: Vec<Transition>,
    /// When the state may change with nothing but time.
    pub look_again: Option<Timestamp>,
}

impl ObjectState {
    pub fn is_empty(&self) -> bool {
        self.evaluation.all().next().is_none() && self.unchecked.is_empty() && self.behind_since.is_empty()
    }

    /// Those that are not accepted, and were not there before.
    pub fn new_findings<'a>(&'a self, before: &'a Self) -> impl Iterator<Item = &'a Finding> {
        self.evaluation.findings.iter().filter(|finding| {
            let is_same = |old: &Finding| old.code == finding.code && old.distinguisher() == finding.distinguisher();
            !before.evaluation.findings.iter().any(is_same)
        })
    }

    fn old_data_of(&self, secret: &str) -> Option<&OldData> {
        self.old_data.iter().find(|old| *old.secret == *secret)
    }
}

/// `before` is empty for an object that had no findings.
pub fn look(case: &Case, before: &ObjectState) -> Look {
    let now = case.cx.now;
    let mut state = ObjectState {
        uid: case.object.uid().into(),
        evaluation: evaluate(case),
        old_data: Vec::new(),
        unchecked: Vec::new(),
        behind_since: Vec::new(),
    };
    let mut times = Vec::new();
    for staleness in &case.staleness_by_secret {
        let name = &staleness.secret.name;
        let was_in_doubt =
            before.old_data_of(name).is_some() || before.unchecked.iter().any(|each| each.secret == *name);
        state.unchecked.extend(UncheckedPods::of(staleness, was_in_doubt));
        let is_about_it = |finding: &Finding| finding.code.is_about_old_data() && finding.secret.as_ref() == Some(name);
        let Some(code) = state.evaluation.all().find(|finding| is_about_it(finding)).map(|finding| finding.code) else {
            continue;
        };
        let earlier = before.old_data_of(name);
        let behind_since = before.behind_since.iter().find(|(secret, _)| secret == name).map_or(now, |&(_, time)| time);
        let is_urgent = state.evaluation.all().any(|finding| is_about_it(finding) && finding.is_urgent);
        let ends = end_of_patience(case, staleness, behind_since, is_urgent);
        if ends.is_none() || earlier.is_some_and(|earlier| earlier.code == code) {
            state.old_data.push(OldData::of(code, staleness, earlier, case));
            continue;
        }
        // Until the news is due, what was said before stands.
        times.extend(ends);
        state.behind_since.push((name.clone(), behind_since));
        let (evaluation, earlier_evaluation) = (&mut state.evaluation, &before.evaluation);
        evaluation.findings.retain(|finding| !is_about_it(finding));
        evaluation.findings.extend(earlier_evaluation.findings.iter().filter(|finding| is_about_it(finding)).cloned());
        evaluation.accepted.retain(|each| !is_about_it(&each.finding));
        evaluation
            .accepted
            .extend(earlier_evaluation.accepted.iter().filter(|each| is_about_it(&each.finding)).cloned());
        state.old_data.extend(earlier.cloned());
    }

    // Secrets that refresh together lag behind each other for a moment, which is no news either.
    if state.evaluation.findings.iter().any(|finding| finding.code == Code::LaggingSecret && !finding.is_urgent) {
        let lagging_since = lagging_secret::old_keys(case).iter().map(|old| old.lag.ahead.changed_by()).min();
        let was_told = before.evaluation.findings.iter().any(|finding| finding.code == Code::LaggingSecret);
        if let Some(due) = lagging_since.map(|time| time + REACTION).filter(|&due| now < due && !was_told) {
            state.evaluation.findings.retain(|finding| finding.code != Code::LaggingSecret);
            times.push(due);
        }
    }
    times.extend(state.evaluation.accepted.iter().filter_map(|accepted| accepted.until));
    if case.workload().and_then(|workload| workload.blocked(now)).is_some_and(|blocked| blocked.ends_by_itself) {
        times.push(now);
    }
    times.extend(
        case.writer().and_then(|(writer, _)| sync_overdue::due_at(writer, case.audience)).filter(|&time| time > now),
    );
    times.extend(expiring::next_change(case));
    // A pod that is starting or recovering becomes failing or well with nothing but time.
    let is_on_trial = |group: &PodGroup| group.pods.iter().any(|pod| pod.health.may_change_with_time(now));
    if !case.staleness_by_secret.is_empty() && case.pod_group.as_ref().is_some_and(is_on_trial) {
        times.extend(now.checked_add(RECHECK_HEALTH).ok());
    }
    let ages = |finding: &Finding| finding.fix == Fix::FindWhatChangesIt || finding.code == Code::FailingAfterRotation;
    if state.evaluation.all().any(ages) {
        times.extend(now.checked_add(RECOUNT).ok());
    }
    Look {
        transitions: transitions(before, &state, &case.staleness_by_secret),
        state,
        look_again: times.into_iter().min(),
    }
}

/// `None` once the pods' staleness is worth reporting.
fn end_of_patience(
    case: &Case,
    staleness: &PodStaleness,
    behind_since: Timestamp,
    is_urgent: bool,
) -> Option<Timestamp> {
    let is_rolling =
        case.workload().is_some_and(|workload| workload.progress.is_rolling() && workload.rollout_block.is_none());
    let is_delivered =
        |workload| Effect::of(workload, &staleness.secret, case.cx).outcome == Outcome::SecretwireRestarts;
    let patience =
        if !is_urgent && (is_rolling || case.workload().is_some_and(is_delivered)) { ROLLOUT } else { REACTION };
    let changed_at = staleness.staying().filter_map(|judged| judged.evidence.change_time()).max()?;
    // A Secret that keeps changing does not renew the patience.
    let end = changed_at.min(behind_since).checked_add(patience).ok()?;
    (case.cx.now < end && changed_at.duration_since(case.cx.now) < patience).then_some(end)
}

impl OldData {
    fn of(code: Code, staleness: &PodStaleness, earlier: Option<&Self>, case: &Case) -> Self {
        let worst = staleness.worst();
        let behind = staleness.staying().filter(|judged| judged.freshness() == worst);
        let first_lacked = behind.filter_map(|judged| judged.evidence.change_time()).min();
        let since =
            first_lacked.or(staleness.change.as_ref().map(|change| change.latest().time())).unwrap_or(case.cx.now);
        let earlier = earlier.filter(|earlier| earlier.code == code);
        let cause = match code {
            Code::PossiblyStale => cause::of(staleness, case, earlier.and_then(|earlier| earlier.cause)),
            _ => None,
        };
        let since = earlier.map_or(since, |earlier| earlier.since.min(since));
        Self { secret: staleness.secret.name.clone(), code, since, cause }
    }
}

fn transitions(before: &ObjectState, after: &ObjectState, staleness_by_secret: &[PodStaleness]) -> Vec<Transition> {
    let mut transitions = Vec::new();
    for OldData { secret, code, since, .. } in &after.old_data {
        if before.old_data_of(secret).is_none_or(|earlier| earlier.code != *code) {
            let to = if *code == Code::Stale { Freshness::Stale } else { Freshness::PossiblyStale };
            transitions.push(Transition { secret: secret.clone(), to, since: *since });
        }
    }
    for OldData { secret, since, .. } in before.old_data.iter().filter(|old| after.old_data_of(&old.secret).is_none()) {
        // A finding also ends when its Secret is deleted or its check is disabled, and that makes nobody fresh.
        let to = match staleness_by_secret
            .iter()
            .find(|staleness| staleness.secret.name == *secret)
            .map(PodStaleness::worst)
        {
            None | Some(Freshness::Fresh) => Freshness::Fresh,
            Some(Freshness::Refreshing) => Freshness::Refreshing,
            Some(_) => Freshness::Unchecked,
        };
        transitions.push(Transition { secret: secret.clone(), to, since: *since });
    }
    transitions
}

/// What may lag behind this Secret, or have stopped lagging, now that it has changed.
pub fn related_to(secret: &Id, status: &Status) -> BTreeSet<Id> {
    let graph = &status.graph;
    let keys = graph.keys(0, secret, &KeysRead::All);
    let sources =
        keys.iter().flat_map(|key| graph.ancestors(key, &key.origins)).map(|above| (above.source, secret.clone()));
    let mut related =
        BTreeSet::from_iter(keys.iter().flat_map(|key| graph.pushes_of(key)).map(|push| push.pusher.id.clone()));
    for Reached { key, origin, .. } in graph.downstream(sources).into_iter().filter(|below| below.key.secret != *secret)
    {
        related.insert(origin.writer.map_or(key.secret.clone(), |writer| writer.id.clone()));
    }
    related
}

#[cfg(test)]
mod tests;
