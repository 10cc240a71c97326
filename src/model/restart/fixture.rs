//! Deployments that consume the Secret `db`, whose data changed at second 0.

use serde_json::json;

use super::observation::{Failure, Observation, Target};
use crate::model::fixture::{Fixture, World, at, deployment, pod, secret};
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::progress::Progress;
use crate::model::staleness::Freshness;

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
        let workload = deployment("", "", &["db"]).named(&self.name).with(json!({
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
        });
        let objects = std::iter::once(workload).chain(pods);
        objects.map(|object| object.with(json!({"metadata": {"namespace": self.namespace}}))).collect()
    }

    /// As it was planned while the workload was stale.
    pub fn target(&self) -> Target {
        let (world, workload) = (world(&[Self::stale(&self.name)], 0), self.objects()[0].workload());
        Target::of_stale(&workload, world.index.namespace("shop"), Freshness::Stale, &world.context())
    }

    pub fn observation(&self, second: i64) -> Observation {
        self.observation_after_change(0, second)
    }

    pub fn observation_after_change(&self, changed_at: i64, second: i64) -> Observation {
        let world = world(std::slice::from_ref(self), changed_at);
        Observation::Present(self.target().observe(world.index.namespace("shop"), at(second)).unwrap())
    }
}

/// The workloads, and their Secrets as they are after a change at this second.
pub fn world(apps: &[App], changed_at: i64) -> World {
    World::new(apps.iter().flat_map(|app| app.objects().into_iter().chain([db_changed_at(app.namespace, changed_at)])))
}

/// A 429 or a 500.
pub fn passing_failure() -> Failure {
    Failure { cause: "busy".to_owned(), may_pass: true }
}
