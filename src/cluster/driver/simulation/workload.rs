//! Stand-ins for the controllers of Deployments and StatefulSets, and for the kubelet.

use serde_json::{Value, json};

use crate::model::fixture::*;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::restart::attempt::Attempt;

/// How long a program that has no probe runs on a value that does not work.
const LATE_FAILURE: i64 = 12;

pub struct App {
    pub id: Id,
    /// The key of Secret `db` that it reads.
    pub key: &'static str,
    pub replicas: usize,
    pub recreates: bool,
    /// It has no probe, and exits on a value that does not work. Otherwise it is not ready on one.
    pub exits: bool,
    pub start_takes: i64,
    pub generation: i64,
    pub seen_generation: i64,
    pub restart: Option<Attempt>,
    pub pods: Vec<Pod>,
}

pub struct Pod {
    pub name: String,
    pub generation: i64,
    pub created: i64,
    /// In the future while it backs off.
    pub started: i64,
    /// A place in the provider's list of values.
    pub value: usize,
    pub is_ready: bool,
    since: i64,
    exits: u32,
    last_run: Option<(i64, i64)>,
}

impl App {
    /// `value` is what its Secret has now.
    pub fn run(&mut self, now: i64, value: usize, works: impl Fn(usize) -> bool) {
        for pod in &mut self.pods {
            if pod.started > pod.since && pod.started <= now {
                (pod.value, pod.started, pod.since) = (value, now, now);
            }
            if self.exits && !works(pod.value) && now >= pod.started + LATE_FAILURE {
                (pod.last_run, pod.since) = (Some((pod.started, now)), now);
                (pod.started, pod.exits) = (now + (10 << pod.exits.min(5)), pod.exits + 1);
            }
            let is_ready =
                if self.exits { pod.started <= now } else { works(pod.value) && now >= pod.started + self.start_takes };
            if is_ready != pod.is_ready {
                (pod.is_ready, pod.since) = (is_ready, now);
            }
        }
        self.seen_generation = self.generation;
        let names = if self.id.kind == Kind::StatefulSet { self.roll_in_order() } else { self.roll(now) };
        for name in names {
            self.pods.push(Pod {
                name,
                generation: self.generation,
                created: now,
                started: now,
                value,
                is_ready: false,
                since: now,
                exits: 0,
                last_run: None,
            });
        }
    }

    /// Deletes pods, and names those to make.
    fn roll(&mut self, now: i64) -> Vec<String> {
        let (generation, recreates) = (self.generation, self.recreates);
        self.pods.retain(|pod| pod.generation == generation || (pod.is_ready && !recreates));
        while self.pods.iter().filter(|pod| pod.is_ready).count() > self.replicas
            && let Some(old) = self.pods.iter().position(|pod| pod.generation < generation)
        {
            self.pods.remove(old);
        }
        let new = self.pods.iter().filter(|pod| pod.generation == generation).count();
        let room = (self.replicas - new).min(self.replicas + 1 - self.pods.len());
        (0..room).map(|n| format!("{}-{now}-{n}", self.id.name)).collect()
    }

    fn roll_in_order(&mut self) -> Vec<String> {
        for name in (0..self.replicas).map(|n| format!("{}-{n}", self.id.name)) {
            match self.pods.iter().find(|pod| pod.name == name) {
                None => return vec![name],
                Some(pod) if !pod.is_ready => return Vec::new(),
                Some(_) => {}
            }
        }
        let last_old =
            self.pods.iter().filter(|pod| pod.generation < self.generation).map(|pod| pod.name.clone()).max();
        self.pods.retain(|pod| Some(&pod.name) != last_old.as_ref());
        Vec::new()
    }

    /// Equal for equal objects, so that they need not be made anew each time.
    pub fn state(&self, now: i64) -> String {
        let pods =
            self.pods.iter().map(|pod| format!(" {} {} {} {}", pod.name, pod.since, pod.is_ready, pod.started > now));
        format!("{} {}{}", self.generation, self.seen_generation, String::from_iter(pods))
    }

    pub fn objects(&self, now: i64) -> Vec<Fixture> {
        let variable = json!({"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "db", "key": self.key}}});
        let probe = (self.start_takes > 20).then(|| json!({"periodSeconds": 10, "failureThreshold": 9}));
        let spec = json!({"containers": [{"name": "main", "env": [variable], "startupProbe": probe}]});
        let ready = self.pods.iter().filter(|pod| pod.is_ready).count();
        let restarted_at = self.restart.as_ref().map(|attempt| attempt.made_at);
        let unready_at = restarted_at.filter(|_| self.restart.as_ref().is_some_and(|attempt| !attempt.was_ready));
        let template =
            json!({"metadata": {"annotations": {"secretwire.dev/restarted-at": restarted_at}}, "spec": spec});
        let mut objects = vec![Fixture(self.id.kind, deployment("", "", &[]).named(&self.id.name).1).with(json!({
            "metadata": {"generation": self.generation, "annotations": {"secretwire.dev/restarted-unready-at": unready_at}},
            "spec": {"replicas": self.replicas, "strategy": {"type": self.recreates.then_some("Recreate")}, "template": template},
            "status": {
                "observedGeneration": self.seen_generation, "replicas": self.pods.len(), "availableReplicas": ready, "readyReplicas": ready,
                "updatedReplicas": self.pods.iter().filter(|pod| pod.generation == self.seen_generation).count(),
            },
        }))];
        let owner = match self.id.kind {
            Kind::StatefulSet => json!({"kind": "StatefulSet", "name": self.id.name, "controller": true}),
            _ => json!({"kind": "ReplicaSet", "name": format!("{}-1a", self.id.name), "controller": true}),
        };
        for each in &self.pods {
            let state = if each.started > now {
                json!({"waiting": {"reason": "CrashLoopBackOff"}})
            } else {
                json!({"running": {"startedAt": at(each.started)}})
            };
            let last = each.last_run.map_or(
                Value::Null,
                |(start, end)| json!({"terminated": {"startedAt": at(start), "finishedAt": at(end), "exitCode": 1}}),
            );
            let container = json!({"name": "main", "ready": each.is_ready, "state": state, "lastState": last, "restartCount": each.exits});
            let ready = json!({"type": "Ready", "status": if each.is_ready { "True" } else { "False" }, "lastTransitionTime": at(each.since)});
            let (metadata, status) = (
                json!({"name": each.name, "ownerReferences": [owner]}),
                json!({"containerStatuses": [container], "conditions": [ready]}),
            );
            objects.push(pod(each.created, 0).with(json!({"metadata": metadata, "spec": spec, "status": status})));
        }
        objects
    }
}
