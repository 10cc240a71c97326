//! A cluster in which one remote key feeds three namespaces, and the truth is known about what each pod holds.
//! ESO is a stand-in. The stamps are made by the real rule.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use fastrand::Rng;
use serde_json::json;

use super::workload::App;
use crate::model::fixture::{self, *};
use crate::model::index::Index;
use crate::model::index::namespace::NameUse;
use crate::model::policy::{Policy, Restarts};
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::restart::attempt::{Answer, Attempt};
use crate::model::restart::fixture::{passing_failure, read};
use crate::model::restart::round::Live;
use crate::model::restart::stage::Step;
use crate::model::staleness::stamp::{self, Write};

const NAMESPACES: [&str; 3] = ["east", "north", "west"];
/// It has a credential of its own, which it changes each minute, and on whose new values no pod becomes ready.
const HOSTILE: &str = "noisy";
const STEP: i64 = 3;
const START: i64 = -9000;
const FAULTS_END: i64 = 300;

struct Value {
    at: i64,
    is_bad: bool,
    /// The earlier values stop working at once.
    kills: bool,
}

struct Store {
    refresh: i64,
    value: usize,
    synced: i64,
    is_forced: bool,
    secret: Fixture,
}

pub struct Cluster {
    rng: Rng,
    pub second: i64,
    pub cap: usize,
    pub log: String,
    /// What the provider has. The first and the last are good.
    values: Vec<Value>,
    stores: BTreeMap<&'static str, Store>,
    apps: Vec<App>,
    /// By value, the well workloads that we restarted onto it.
    tried_on: BTreeMap<usize, BTreeSet<Id>>,
    patched_for_last_value: Vec<Id>,
    /// The workloads that were up when we last restarted them, since the record of attempts was last lost.
    given_slots: BTreeSet<Id>,
    keeps_attempts: bool,
    /// By workload or Secret, its state and its objects.
    emitted: BTreeMap<Id, (String, Vec<Object>)>,
    live: Index,
    /// As watches show it. Each kind lags by itself, so events of different kinds come in any order.
    pub cached: Index,
    events: BTreeMap<Kind, VecDeque<(i64, Id, Option<Object>)>>,
    lags: BTreeMap<Kind, i64>,
}

impl Cluster {
    /// Without `serve`, nothing forces a sync, so every Secret refreshes often, and no namespace competes for slots.
    pub fn new(seed: u64, has_serve: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (second_at, is_lethal) = (rng.i64(35..140), rng.bool());
        let mut value = |at, may_be_bad| Value { at, is_bad: may_be_bad && rng.bool(), kills: is_lethal && rng.bool() };
        let values = vec![
            value(START, false),
            value(0, true),
            value(second_at, true),
            value(second_at + 35 + seed as i64 % 120, false),
        ];
        let has_hostile = has_serve && rng.u8(..4) == 0;
        let namespaces = NAMESPACES.into_iter().chain(has_hostile.then_some(HOSTILE));
        let mut stores = BTreeMap::new();
        for namespace in namespaces {
            let refresh = if namespace == "east" || !has_serve || rng.u8(..3) == 0 { 15 } else { 3600 };
            let secret = secret("db", "eso").written(START).with(json!({"metadata": {"creationTimestamp": at(START)}}));
            stores.insert(namespace, Store { refresh, value: 0, synced: -rng.i64(1..15), is_forced: false, secret });
        }
        let mut apps = Vec::new();
        for n in 0..if has_hostile { 9 } else { 7 } {
            let kind = if n < 7 && rng.u8(..4) == 0 { Kind::StatefulSet } else { Kind::Deployment };
            let mut app = App {
                id: Id::new(kind, if n < 7 { NAMESPACES[n % 3] } else { HOSTILE }, &format!("app{n}")),
                key: if n == 6 { "token" } else { "password" },
                replicas: rng.usize(1..=2),
                recreates: n < 7 && kind == Kind::Deployment && rng.u8(..3) == 0,
                exits: n < 7 && rng.bool(),
                start_takes: if n >= 7 || rng.u8(..6) == 0 { 50 } else { 2 },
                generation: 1,
                seen_generation: 1,
                restart: None,
                pods: Vec::new(),
            };
            (1..6).for_each(|n| app.run(START + 60 * n, 0, |_| true));
            apps.push(app);
        }
        let (cap, (log, tried_on, patched_for_last_value, given_slots, emitted, events, lags)) =
            (rng.usize(1..=3), Default::default());
        let (live, cached, keeps_attempts) = (index(), index(), has_serve);
        Self {
            rng,
            second: -STEP,
            cap,
            log,
            values,
            stores,
            apps,
            tried_on,
            patched_for_last_value,
            given_slots,
            keeps_attempts,
            emitted,
            live,
            cached,
            events,
            lags,
        }
    }

    /// True one time in `n`, until the faults end.
    pub fn fault(&mut self, n: u8) -> bool {
        self.second < FAULTS_END && self.rng.u8(..n) == 0
    }

    /// With the Lease goes the record of what a lagging index does not show yet, so the two faults never come together.
    pub fn loses_lease(&mut self) -> bool {
        let is_lost = self.events.values().all(VecDeque::is_empty) && self.rng.u8(..100) == 0;
        if is_lost {
            self.given_slots.clear();
            self.log += &format!("{} the Lease is lost\n", self.second);
        }
        is_lost
    }

    fn works(&self, app: &App, value: usize) -> bool {
        let is_dead = || self.values[value + 1..].iter().any(|later| later.kills && later.at <= self.second);
        if *app.id.namespace == *HOSTILE {
            value == 0
        } else {
            app.key == "token" || !(self.values[value].is_bad || is_dead())
        }
    }

    pub fn tick(&mut self) {
        self.second += STEP;
        let now = self.second;
        let current = self.values.iter().rposition(|value| value.at <= now).unwrap();
        for (&namespace, store) in &mut self.stores {
            let value = if namespace == HOSTILE { 1 + now as usize / 60 } else { current };
            if namespace == HOSTILE || store.is_forced || now - store.synced >= store.refresh {
                (store.synced, store.is_forced) = (if namespace == HOSTILE { now - now % 60 } else { now }, false);
                if std::mem::replace(&mut store.value, value) != value {
                    store.secret = rewritten(&store.secret, now);
                    self.log += &format!(
                        "{now} {namespace} gets value {value}, bad: {:?}\n",
                        self.values.get(value).map(|value| (value.is_bad, value.kills))
                    );
                }
            }
        }
        for place in 0..self.apps.len() {
            let mut app = self.apps.remove(place);
            let works = Vec::from_iter((0..self.values.len()).map(|value| self.works(&app, value)));
            app.run(now, self.stores[&*app.id.namespace].value, |value| works.get(value) == Some(&true));
            self.apps.insert(place, app);
        }
        for kind in [Kind::Deployment, Kind::StatefulSet, Kind::Pod, Kind::Secret, Kind::ExternalSecret] {
            if self.fault(30) || now >= FAULTS_END {
                self.lags.insert(kind, if now < FAULTS_END { self.rng.i64(-40..40).max(0) } else { 0 });
            }
        }
        self.emit();
    }

    fn emit(&mut self) {
        let (now, mut changed) = (self.second, Vec::new());
        let is_new = |id: &Id, state: &str| self.emitted.get(id).is_none_or(|(old, _)| old != state);
        for (&namespace, store) in &self.stores {
            let (id, state) = (Id::new(Kind::Secret, namespace, "db"), store.synced.to_string());
            if is_new(&id, &state) {
                let remote = |key| if namespace == HOSTILE { format!("own/{key}") } else { format!("prod/{key}") };
                let data =
                    ["password", "token"].map(|key| json!({"secretKey": key, "remoteRef": {"key": remote(key)}}));
                let spec = json!({"refreshInterval": format!("{}s", store.refresh), "secretStoreRef": {"kind": "ClusterSecretStore", "name": "vault"}, "data": data});
                let writer =
                    external_secret("db", "").with(json!({"spec": spec, "status": {"refreshTime": at(store.synced)}}));
                changed.push((id, state, vec![store.secret.clone(), writer]));
            }
        }
        for app in self.apps.iter().filter(|app| is_new(&app.id, &app.state(now))) {
            changed.push((app.id.clone(), app.state(now), app.objects(now)));
        }
        for (id, state, fixtures) in changed {
            let objects = Vec::from_iter(
                fixtures.into_iter().map(|each| each.with(json!({"metadata": {"namespace": id.namespace}})).object()),
            );
            let before = self.emitted.insert(id, (state, objects.clone())).unwrap_or_default().1;
            let gone = before
                .iter()
                .map(Object::id)
                .filter(|&id| objects.iter().all(|object| object.id() != id))
                .map(|id| (id.clone(), None));
            for (id, object) in
                Vec::from_iter(objects.iter().map(|object| (object.id().clone(), Some(object.clone()))).chain(gone))
            {
                apply(&mut self.live, &id, object.clone());
                let due = now + if now > 0 { *self.lags.get(&id.kind).unwrap_or(&0) } else { 0 };
                self.events.entry(id.kind).or_default().push_back((due, id, object));
            }
        }
        self.deliver_events(now);
    }

    fn deliver_events(&mut self, until: i64) {
        for events in self.events.values_mut() {
            while let Some((_, id, object)) = events.pop_front_if(|(due, ..)| *due <= until) {
                apply(&mut self.cached, &id, object);
            }
        }
    }

    pub fn relist(&mut self) {
        self.deliver_events(i64::MAX);
    }

    pub fn read(&mut self, wanted: &BTreeMap<Id, Vec<Arc<str>>>) -> Live {
        let live = read(&self.live, wanted).into_iter();
        live.map(|(id, found)| (id, if self.fault(8) { Err(passing_failure()) } else { found })).collect()
    }

    pub fn force(&mut self, writer: &Id) {
        self.stores.get_mut(&*writer.namespace).unwrap().is_forced = true;
    }

    pub fn restart(&mut self, attempt: &Attempt, step: &Step) -> Answer {
        if self.fault(8) {
            return if self.rng.bool() { Answer::Conflict } else { Answer::Failed(passing_failure()) };
        }
        let (id, place) = (&attempt.workload, self.apps.iter().position(|app| app.id == attempt.workload).unwrap());
        let (app, value) = (&self.apps[place], self.stores[&*id.namespace].value);
        let is_well = app.pods.iter().all(|pod| pod.is_ready && self.works(app, pod.value));
        self.log += &format!(
            "{} {id} is restarted onto {value}; well: {is_well}, urgent: {}, patch: {}\n",
            self.second,
            attempt.is_urgent,
            *step == Step::Patch
        );
        assert!(app.key == "password", "{id} was restarted for nothing");
        if *id.namespace != *HOSTILE {
            self.tried_on.entry(value).or_default().extend(is_well.then(|| id.clone()));
            self.patched_for_last_value
                .extend((value + 1 == self.values.len() && *step == Step::Patch).then(|| id.clone()));
        }
        if attempt.is_urgent || !self.keeps_attempts {
            self.given_slots.remove(id);
        } else {
            self.given_slots.insert(id.clone());
        }
        let app = &mut self.apps[place];
        match step {
            Step::Patch => (app.generation, app.restart) = (app.generation + 1, Some(attempt.clone())),
            Step::Evict(evicted) => {
                assert!(
                    !evicted.health.is_ready() && id.kind == Kind::StatefulSet,
                    "{} was evicted unasked",
                    evicted.id
                );
                app.pods.retain(|pod| *pod.name != *evicted.id.name);
            }
        }
        self.emit();
        // It was applied, and the answer may be lost.
        if self.fault(8) { Answer::Failed(passing_failure()) } else { Answer::Accepted }
    }

    /// Names the promise that is broken, if one is.
    pub fn broken_promise(&self) -> Option<String> {
        let is_on_its_way = |app: &&App| {
            let is_new = |generation| generation == app.generation;
            let has_trouble = app.pods.iter().any(|pod| !self.works(app, pod.value) || pod.started > pod.created);
            let is_starting = app.seen_generation < app.generation
                || app.pods.iter().any(|pod| is_new(pod.generation) && !pod.is_ready);
            self.given_slots.contains(&app.id) && is_starting && !has_trouble
        };
        if self.apps.iter().filter(is_on_its_way).count() > self.cap {
            return Some("more rollouts than the cap".to_owned());
        }
        if BTreeSet::from_iter(&self.patched_for_last_value).len() < self.patched_for_last_value.len() {
            return Some("a workload was restarted twice for the last value".to_owned());
        }
        let (_, victims) =
            self.tried_on.iter().find(|&(&value, victims)| self.values[value].is_bad && victims.len() > 1)?;
        Some(format!("one bad value was given to {victims:?}"))
    }

    pub fn has_finished(&self) -> bool {
        let is_done = |app: &App| {
            app.pods.len() == app.replicas
                && app.pods.iter().all(|pod| pod.value + 1 == self.values.len() && pod.is_ready)
        };
        self.apps.iter().filter(|app| app.key == "password" && *app.id.namespace != *HOSTILE).all(is_done)
    }
}

/// With a new password, as the webhook lets it through.
fn rewritten(old: &Fixture, now: i64) -> Fixture {
    let new = old.clone().written(now);
    let (Object::Secret(before), Object::Secret(after)) = (old.object(), new.object()) else { unreachable!() };
    let write = Write::Data(vec!["password".into()]);
    new.stamped(stamp::next(&after, Some((&before, &write)), NameUse::InUse, Restarts::Secretwire, at(now)).as_deref())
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
