//! Deployments that consume the Secret `db`, whose data changed at second 0.

use serde_json::json;

use super::observation::{Observation, ObservedWorkload, Target};
use crate::model::fixture::{Fixture, World, at, deployment, pod, secret};
use crate::model::resource::progress::Progress;
use crate::model::staleness::Freshness;

#[derive(Clone)]
pub struct App {
    pub name: String,
    pub generation: i64,
    pub progress: Progress,
    pub restarted_at: Option<i64>,
    pub paused: bool,
    /// The second at which each pod started.
    pub pods: Vec<i64>,
}

pub fn secret_changed_at(name: &str, second: i64) -> Fixture {
    let stamp = json!({"changedAt": at(second), "bound": at(second)}).to_string();
    secret(name, "eso").written(second).stamped(Some(&stamp))
}

impl App {
    pub fn stale(name: &str) -> Self {
        let (name, progress) = (name.to_owned(), Progress::Settled);
        Self { name, generation: 1, progress, restarted_at: None, paused: false, pods: vec![-100] }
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
        let workload = deployment("", "", &["db"]).named(&self.name).with(json!({
            "metadata": {"generation": self.generation},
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
        std::iter::once(workload).chain(pods).collect()
    }

    pub fn world(&self) -> World {
        World::new(self.objects().into_iter().chain([secret_changed_at("db", 0)]))
    }

    pub fn target(&self) -> Target {
        let (world, workload) = (Self::stale(&self.name).world(), self.objects()[0].workload());
        Target::of_stale(&workload, world.index.namespace("shop"), Freshness::Stale, &world.context())
    }

    pub fn observed(&self) -> ObservedWorkload {
        let workload = self.objects()[0].workload();
        self.target().observe(&workload, self.world().index.namespace("shop").pods_of(&workload))
    }

    pub fn observation(&self) -> Observation {
        Observation::Present(self.observed())
    }
}
