//! Deployments that consume the Secret `db`, whose data changed at second 0.

use super::attempt::{Answer, Attempts, Failure, note_answer};
use super::observation::Observed;
use super::round::{Live, Played, Round};
use super::stage::Step;
use crate::model::fixture::*;
use crate::model::index::Index;
use crate::model::index::namespace::Namespace;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::progress::Progress;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone)]
pub struct App {
    pub namespace: &'static str,
    pub name: String,
    pub generation: i64,
    pub progress: Progress,
    pub restarted_at: Option<i64>,
    /// It was not ready before that restart.
    pub restarted_unready: bool,
    pub paused: bool,
    /// In short.
    pub annotations: &'static str,
    /// The status of the container in each pod that started after second 0. The others are well.
    pub new_pods: Value,
    /// The second at which each pod started.
    pub pods: Vec<i64>,
}

pub fn db_changed_at(namespace: &str, second: i64) -> Fixture {
    let stamp = json!({"changedAt": at(second), "bound": at(second)}).to_string();
    secret("db", "eso").written(second).stamped(Some(&stamp)).with(json!({"metadata": {"namespace": namespace}}))
}

impl App {
    pub fn stale(name: &str) -> Self {
        Self {
            namespace: "shop",
            name: name.to_owned(),
            generation: 1,
            progress: Progress::Settled,
            restarted_at: None,
            restarted_unready: false,
            paused: false,
            annotations: "",
            new_pods: json!({}),
            pods: vec![-100],
        }
    }

    pub fn id(&self) -> Id {
        Id::new(Kind::Deployment, self.namespace, &self.name)
    }

    /// As it is when our restart of that second has come this far.
    pub fn restarted(&self, second: i64, progress: Progress) -> Self {
        let mut pods = if progress.is_rolling() { self.pods.clone() } else { Vec::new() };
        pods.push(second + 1);
        Self { generation: self.generation + 1, progress, restarted_at: Some(second), pods, ..self.clone() }
    }

    pub fn objects(&self) -> Vec<Fixture> {
        let (replicas, available) = match self.progress {
            Progress::Replacing | Progress::Failed => (2, 1),
            Progress::Unready => (1, 0),
            Progress::Settled => (1, 1),
        };
        let reason = if self.progress == Progress::Failed { "ProgressDeadlineExceeded" } else { "" };
        let annotations = json!({"secretwire.dev/restarted-at": self.restarted_at.map(at)});
        let unready_at = if self.restarted_unready { self.restarted_at.map(at) } else { None };
        let workload = deployment(self.annotations, "", &["db"]).named(&self.name).with(json!({
            "metadata": {"generation": self.generation, "annotations": {"secretwire.dev/restarted-unready-at": unready_at}},
            "spec": {"paused": self.paused, "template": {"metadata": {"annotations": annotations}}},
            "status": {
                "observedGeneration": self.generation, "replicas": replicas, "updatedReplicas": 1,
                "availableReplicas": available, "conditions": [{"reason": reason}],
            },
        }));
        let owners = json!([{"kind": "ReplicaSet", "name": format!("{}-1a", self.name), "controller": true}]);
        let pods = self.pods.iter().map(|&second| {
            pod(second, second)
                .with(json!({"metadata": {"name": format!("{}-{second}", self.name), "ownerReferences": owners}}))
                .with(if second > 0 { container(second, self.new_pods.clone()) } else { json!({}) })
        });
        let objects = std::iter::once(workload).chain(pods);
        objects.map(|object| object.with(json!({"metadata": {"namespace": self.namespace}}))).collect()
    }

    /// Its new pods have this fault: `starting`, or the reason for which their container waits.
    pub fn with_new_pods(self, fault: &str) -> Self {
        Self { new_pods: self::fault(fault), ..self }
    }
}

pub fn fault(name: &str) -> Value {
    match name {
        "starting" => json!({"ready": false}),
        reason => json!({"ready": false, "state": {"running": null, "waiting": {"reason": reason}}}),
    }
}

/// The fields of a pod whose one container started at this second, and has this status besides.
pub fn container(started: i64, status: Value) -> Value {
    let mut whole = json!({"name": "main", "ready": true, "state": {"running": {"startedAt": at(started)}}});
    json_patch::merge(&mut whole, &status);
    json!({"status": {"containerStatuses": [whole]}})
}

/// The fields of a pod that was ready from its start at second -100 until this one.
pub fn unready_since(second: i64) -> Value {
    let mut fields = container(-100, json!({"ready": false}));
    fields["status"]["conditions"] = json!([{"type": "Ready", "status": "False", "lastTransitionTime": at(second)}]);
    fields
}

/// Reads what a round asks for from an index that is current.
pub fn read(index: &Index, wanted: &BTreeMap<Id, Vec<Arc<str>>>) -> Live {
    let copy = |id: &Id| {
        let mut copy = Namespace::default();
        index.namespace(&id.namespace).objects().for_each(|object| copy.insert(object.clone()));
        (id.clone(), Ok(Arc::new(copy)))
    };
    wanted.keys().map(copy).collect()
}

/// One round against a current index, whose restarts all get this answer.
pub fn play(index: &Index, attempts: &Attempts, answer: &Answer, decide: impl Fn(&Live) -> Round) -> Played {
    let (mut live, mut round) = (Live::new(), decide(&Live::new()));
    while !round.to_read.is_empty() {
        live.extend(read(index, &round.to_read));
        round = decide(&live);
    }
    let answers = BTreeMap::from_iter(
        round.to_restart.iter().map(|(observed, _)| (observed.subject.id().clone(), answer.clone())),
    );
    answers.keys().for_each(|id| note_answer(&mut round.attempts, attempts, id, answer));
    Played { round, live, answers }
}

/// The names of the workloads that a round patches, and of the pods that it evicts.
pub fn restarted(round: &Round) -> String {
    let name = |(observed, step): &(Observed, Step)| match step {
        Step::Patch => observed.subject.id().name.to_string(),
        Step::Evict(pod) => format!("evict {}", pod.id.name),
    };
    round.to_restart.iter().map(name).collect()
}

/// The workloads, and their Secrets as they are after a change at this second.
pub fn world(apps: &[App], changed_at: i64) -> World {
    World::new(apps.iter().flat_map(|app| app.objects().into_iter().chain([db_changed_at(app.namespace, changed_at)])))
}

/// A 429 or a 500.
pub fn passing_failure() -> Failure {
    Failure { cause: "busy".to_owned(), may_pass: true }
}
