//! A cluster in which one remote key feeds three namespaces, and the truth is known about what each pod holds.
//! ESO, the Deployment controller and the kubelet are stand-ins.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::model::fixture::{self, Fixture, World, at, deployment, external_secret, pod, secret};
use crate::model::index::Index;
use crate::model::policy::{Policy, Restarts};
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::restart::fixture::passing_failure;
use crate::model::restart::observation::{Observation, Target};
use crate::model::restart::state::{PatchResult, Restart};

const NAMESPACES: [&str; 3] = ["east", "north", "west"];
const FAULTS_END: i64 = 260;
const REFRESH: i64 = 15;
const LATE_FAILURE: i64 = 12;

struct App {
    id: Id,
    /// Otherwise it reads a key that never changes.
    reads_password: bool,
    recreates: bool,
    /// It has no probe, and exits after a while on a bad value. Otherwise it never becomes ready on one.
    fails_late: bool,
    generation: i64,
    seen_generation: i64,
    restart: Option<Restart>,
    next_pod_at: Option<i64>,
    pods: Vec<Pod>,
    /// Since its Secret got the last value.
    restarts: usize,
}

struct Pod {
    generation: i64,
    created: i64,
    started: i64,
    /// A place in `Cluster::values`.
    value: usize,
    exits: u32,
    last_run: Option<i64>,
}

#[derive(Default)]
struct Store {
    value: usize,
    changed: i64,
    synced: i64,
}

pub struct Cluster {
    pub rng: Rng,
    pub second: i64,
    /// When the provider gets each value, and whether it is bad. The first and the last are good.
    values: Vec<(i64, bool)>,
    stores: [Store; 3],
    apps: Vec<App>,
    /// By value, the healthy workloads that we restarted onto it.
    tried_on: BTreeMap<usize, BTreeSet<Id>>,
    emitted: BTreeMap<Id, Fixture>,
    pub live: Index,
    /// As watches show it. Each kind lags by itself, so events of different kinds come in any order.
    pub cached: Index,
    events: BTreeMap<Kind, VecDeque<(i64, Id, Option<Object>)>>,
    lags: BTreeMap<Kind, i64>,
}

impl Pod {
    fn is_waiting(&self, now: i64) -> bool {
        self.started > now
    }
}

impl Cluster {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let second_at = rng.i64(35..110);
        let values =
            vec![(-900, false), (0, rng.bool()), (second_at, rng.bool()), (second_at + rng.i64(35..130), false)];
        let app = |n: usize| App {
            id: Id::new(Kind::Deployment, NAMESPACES[n % 3], &format!("app-{n}")),
            reads_password: n < 6,
            recreates: rng.bool(),
            fails_late: rng.bool(),
            generation: 1,
            seen_generation: 1,
            restart: None,
            next_pod_at: None,
            pods: vec![Pod { generation: 1, created: -800, started: -800, value: 0, exits: 0, last_run: None }],
            restarts: 0,
        };
        let apps = (0..7).map(app).collect();
        let stores = [(); 3].map(|()| Store { value: 0, changed: -900, synced: -rng.i64(1..=REFRESH) });
        let (tried_on, emitted, events, lags) = Default::default();
        let mut cluster = Self {
            rng,
            second: 0,
            values,
            stores,
            apps,
            tried_on,
            emitted,
            live: index(),
            cached: index(),
            events,
            lags,
        };
        cluster.emit();
        cluster
    }

    /// True one time in `n`, until the faults end.
    pub fn fault(&mut self, n: u8) -> bool {
        self.second < FAULTS_END && self.rng.u8(..n) == 0
    }

    pub fn snapshot(&self) -> Index {
        let mut index = index();
        self.emitted.values().for_each(|object| index.load(object.object()));
        index
    }

    pub fn workloads(&self) -> BTreeSet<Id> {
        self.apps.iter().map(|app| app.id.clone()).collect()
    }

    fn store_of(&self, app: &App) -> &Store {
        &self.stores[NAMESPACES.iter().position(|name| *app.id.namespace == **name).unwrap()]
    }

    fn is_ready(&self, app: &App, pod: &Pod) -> bool {
        let is_bad = app.reads_password && self.values[pod.value].1;
        if app.fails_late { !pod.is_waiting(self.second) } else { !is_bad && self.second >= pod.started + 2 }
    }

    pub fn tick(&mut self) {
        self.second += 1;
        let now = self.second;
        let current = self.values.iter().rposition(|&(time, _)| time <= now).unwrap();
        for store in self.stores.iter_mut().filter(|store| now - store.synced >= REFRESH) {
            *store = Store {
                value: current,
                synced: now,
                changed: if store.value == current { store.changed } else { now },
            };
        }
        for place in 0..self.apps.len() {
            let mut app = self.apps.remove(place);
            self.run(&mut app);
            self.apps.insert(place, app);
        }
        for kind in [Kind::Deployment, Kind::Pod, Kind::Secret, Kind::ExternalSecret] {
            if self.fault(60) || now == FAULTS_END {
                self.lags.insert(kind, if now < FAULTS_END { self.rng.i64(0..40) } else { 0 });
            }
        }
        self.emit();
    }

    fn run(&mut self, app: &mut App) {
        let (now, value) = (self.second, self.store_of(app).value);
        let mut pods = std::mem::take(&mut app.pods);
        if app.seen_generation < app.generation {
            pods.retain(|pod| !app.recreates && self.is_ready(app, pod));
            (app.seen_generation, app.next_pod_at) = (app.generation, Some(now + self.rng.i64(1..6)));
        }
        if app.next_pod_at.take_if(|time| *time <= now).is_some() {
            pods.push(Pod { generation: app.generation, created: now, started: now, value, exits: 0, last_run: None });
        }
        for pod in &mut pods {
            if pod.started == now {
                pod.value = value;
            } else if app.fails_late
                && app.reads_password
                && self.values[pod.value].1
                && now == pod.started + LATE_FAILURE
            {
                (pod.last_run, pod.started, pod.exits) =
                    (Some(pod.started), now + (10 << pod.exits.min(5)), pod.exits + 1);
            }
        }
        if pods.iter().any(|pod| pod.generation == app.generation && self.is_ready(app, pod)) {
            pods.retain(|pod| pod.generation == app.generation);
        }
        app.pods = pods;
    }

    fn objects(&self) -> Vec<Fixture> {
        let mut objects = Vec::new();
        for (namespace, Store { changed, synced, .. }) in NAMESPACES.iter().zip(&self.stores) {
            let (time, home) = (at(*changed), json!({"metadata": {"namespace": namespace}}));
            let stamp = json!({"changedAt": time, "bound": time, "keys": {"password": time}, "otherKeys": {"noLaterThan": at(-900)}});
            objects.push(secret("db", "eso").written(*changed).stamped(Some(&stamp.to_string())).with(home.clone()));
            let data = ["password", "token"].map(|key| json!({"secretKey": key, "remoteRef": {"key": key}}));
            let spec = json!({"refreshInterval": format!("{REFRESH}s"), "secretStoreRef": {"kind": "ClusterSecretStore", "name": "vault"}, "data": data});
            objects.push(
                external_secret("db", "")
                    .with(home)
                    .with(json!({"spec": spec, "status": {"refreshTime": at(*synced)}})),
            );
        }
        for app in &self.apps {
            objects.extend(
                self.objects_of(app)
                    .into_iter()
                    .map(|object| object.with(json!({"metadata": {"namespace": app.id.namespace}}))),
            );
        }
        objects
    }

    fn objects_of(&self, app: &App) -> Vec<Fixture> {
        let source =
            json!({"secretKeyRef": {"name": "db", "key": if app.reads_password { "password" } else { "token" }}});
        let spec = json!({"containers": [{"name": "main", "env": [{"name": "KEY", "valueFrom": source}]}]});
        let ready = app.pods.iter().filter(|pod| self.is_ready(app, pod)).count();
        let unready_at = app.restart.filter(|restart| !restart.was_ready).map(|restart| restart.at);
        let restarted = json!({"annotations": {"secretwire.dev/restarted-at": app.restart.map(|restart| restart.at)}});
        let mut objects = vec![deployment("", "", &[]).named(&app.id.name).with(json!({
            "metadata": {"generation": app.generation, "annotations": {"secretwire.dev/restarted-unready-at": unready_at}},
            "spec": {"strategy": {"type": app.recreates.then_some("Recreate")}, "template": {"metadata": restarted, "spec": spec}},
            "status": {
                "observedGeneration": app.seen_generation, "replicas": app.pods.len(), "availableReplicas": ready, "readyReplicas": ready,
                "updatedReplicas": app.pods.iter().filter(|pod| pod.generation == app.seen_generation).count(),
            },
        }))];
        for each in &app.pods {
            let state = if each.is_waiting(self.second) {
                json!({"waiting": {"reason": "CrashLoopBackOff"}})
            } else {
                json!({"running": {"startedAt": at(each.started)}})
            };
            let last = each.last_run.map_or(
                Value::Null,
                |start| json!({"terminated": {"startedAt": at(start), "finishedAt": at(start + LATE_FAILURE)}}),
            );
            let status = json!({"name": "main", "ready": self.is_ready(app, each), "state": state, "lastState": last, "restartCount": each.exits});
            let owner = json!({"kind": "ReplicaSet", "name": format!("{}-1a", app.id.name), "controller": true});
            let metadata = json!({"name": format!("{}-{}", app.id.name, each.generation), "ownerReferences": [owner]});
            objects.push(
                pod(each.created, 0)
                    .with(json!({"metadata": metadata, "spec": spec, "status": {"containerStatuses": [status]}})),
            );
        }
        objects
    }

    fn emit(&mut self) {
        let id = |Fixture(kind, json): &Fixture| {
            Id::new(*kind, json["metadata"]["namespace"].as_str().unwrap(), json["metadata"]["name"].as_str().unwrap())
        };
        let objects = BTreeMap::from_iter(self.objects().into_iter().map(|object| (id(&object), object)));
        let gone = self.emitted.keys().filter(|id| !objects.contains_key(id)).map(|id| (id.clone(), None));
        let changed = objects.iter().filter(|(id, new)| self.emitted.get(id).is_none_or(|old| old.1 != new.1));
        for (id, object) in Vec::from_iter(changed.map(|(id, new)| (id.clone(), Some(new.object()))).chain(gone)) {
            apply(&mut self.live, &id, object.clone());
            let due = self.second + self.lags.get(&id.kind).unwrap_or(&0);
            self.events.entry(id.kind).or_default().push_back((due, id, object));
        }
        self.emitted = objects;
        for events in self.events.values_mut() {
            while let Some((_, id, object)) = events.pop_front_if(|(due, ..)| *due <= self.second) {
                apply(&mut self.cached, &id, object);
            }
        }
    }

    pub fn observe(&mut self, target: &Target) -> Observation {
        if self.fault(8) {
            return Observation::Unreadable(passing_failure());
        }
        Observation::Present(target.observe(self.live.namespace(&target.id.namespace), at(self.second)).unwrap())
    }

    pub fn patch(&mut self, id: &Id, restart: Restart) -> PatchResult {
        if self.fault(8) {
            return if self.rng.bool() { PatchResult::Conflict } else { PatchResult::Failed(passing_failure()) };
        }
        let place = self.apps.iter().position(|app| app.id == *id).unwrap();
        let app = &self.apps[place];
        let (value, is_healthy) = (self.store_of(app).value, app.pods.iter().all(|pod| !self.values[pod.value].1));
        assert!(app.reads_password && app.generation == restart.generation, "{id} was restarted for nothing");
        if is_healthy {
            self.tried_on.entry(value).or_default().insert(id.clone());
        }
        let app = &mut self.apps[place];
        (app.generation, app.restart) = (app.generation + 1, Some(restart));
        app.restarts += usize::from(value + 1 == self.values.len());
        self.emit();
        // The patch was applied, and the answer may be lost.
        if self.fault(8) { PatchResult::Failed(passing_failure()) } else { PatchResult::Accepted }
    }

    /// Names the promise that is broken, if one is.
    pub fn broken_promise(&self, cap: usize) -> Option<String> {
        let is_on_its_way = |app: &&App| {
            let is_starting = |pod: &Pod| {
                pod.generation == app.generation
                    && pod.exits == 0
                    && !self.values[pod.value].1
                    && !self.is_ready(app, pod)
            };
            app.seen_generation < app.generation || app.next_pod_at.is_some() || app.pods.iter().any(is_starting)
        };
        if self.apps.iter().filter(is_on_its_way).count() > cap {
            return Some("more rollouts than the cap".to_owned());
        }
        if let Some(app) = self.apps.iter().find(|app| app.restarts > 1) {
            return Some(format!("{} was restarted twice for the last value", app.id));
        }
        let (_, victims) = self.tried_on.iter().find(|&(&value, victims)| self.values[value].1 && victims.len() > 1)?;
        Some(format!("one bad value was given to {victims:?}"))
    }

    pub fn has_finished(&self) -> bool {
        let is_done =
            |app: &App| matches!(&app.pods[..], [pod] if pod.value + 1 == self.values.len() && self.is_ready(app, pod));
        self.apps.iter().filter(|app| app.reads_password).all(is_done)
    }
}

fn index() -> Index {
    World::under(Policy { restarts: Some(Restarts::Secretwire), ..fixture::policy() }, []).index
}

fn apply(index: &mut Index, id: &Id, object: Option<Object>) {
    match object {
        Some(object) => index.insert(object),
        None => index.remove(id),
    };
}
