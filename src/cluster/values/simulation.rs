//! Random histories of a leaked password in two clusters, in which the truth is known about what each object and
//! container has. Each look is a new run of `wait`, which knows of the earlier ones only by the stored record.
//!
//! Objects are read, and stamps are made, by the real code. ESO, Reflector and the kubelet are stand-ins.

use std::collections::BTreeMap;

use base64::Engine;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::model::answers::wait::fixture::Run;
use crate::model::answers::wait::record::Record;
use crate::model::answers::wait::{Verdict, WaitResult};
use crate::model::credential::search::Search;
use crate::model::credential::values::Values;
use crate::model::fixture::{Fixture, World, at, external_secret, pod, secret, seeded};
use crate::model::index::namespace::NameUse;
use crate::model::policy::Restarts;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::staleness::stamp::{self, Write};

const LEAKED: &str = "password-number-0";
const UNRELATED: &str = "another-credential";
/// One for each app, with its cluster. The first never leaves the credential.
const SOURCES: [(Source, usize); 9] = [
    (Source::Eso, 0),
    (Source::Eso, 0),
    (Source::Eso, 1),
    (Source::Template, 1),
    (Source::Mirror, 0),
    (Source::Hand, 0),
    (Source::ConfigMap, 0),
    (Source::ConfigMap, 1),
    (Source::Bystander, 0),
];
const BYSTANDER: usize = 8;
/// What the user may have saved. The first three stand for the password.
const FILES: [&str; 5] = [
    "password-number-0\r\n",
    "x://u:password-number-0@h",
    "PASSWORD=password-number-0",
    "pasword-number-0",
    "shop:password-number-0",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    Eso,
    /// ESO puts the password into a URL.
    Template,
    /// Of the first app's Secret.
    Mirror,
    /// Someone copies the password into a URL.
    Hand,
    /// Likewise, in a ConfigMap.
    ConfigMap,
    /// A ConfigMap that never has the password.
    Bystander,
    /// ESO now fetches another remote key.
    Elsewhere,
    /// The ExternalSecret is gone.
    Orphan,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Rotate,
    Sync(usize),
    /// ESO reports success, and writes the value before the provider's latest.
    CachedSync(usize),
    Rename {
        app: usize,
        deletes_old: bool,
    },
    Redirect(usize),
    Orphan(usize),
    ToggleWebhook,
    Restart(usize),
    /// The container starts again in its pod.
    Crash(usize),
    /// Its next pod fails on whatever value it gets.
    Break(usize),
    /// A key that has nothing to do with the password changes.
    EditOtherKey(usize),
    Delete(usize),
    /// It is deleted, and made again with the latest value.
    Recreate(usize),
}

struct Stored {
    cluster: usize,
    value: String,
    object: Fixture,
}

struct App {
    source: Source,
    /// The Secret that its source writes, and that its next pod will read.
    target: String,
    generation: u32,
    edited: i64,
    /// The generation, and the time.
    synced: (u32, i64),
    pod: Pod,
}

struct Pod {
    secret: String,
    holds: String,
    created: i64,
    started: i64,
    is_failing: bool,
}

struct Truth {
    now: i64,
    rotations: u32,
    has_webhook: bool,
    /// ConfigMaps too.
    secrets: BTreeMap<String, Stored>,
    apps: Vec<App>,
}

impl Truth {
    fn new(has_webhook: bool) -> Self {
        let mut truth = Self { now: -9000, rotations: 0, has_webhook, secrets: BTreeMap::new(), apps: Vec::new() };
        for (app, (source, _)) in SOURCES.into_iter().enumerate() {
            let pod = Pod { secret: String::new(), holds: String::new(), created: 0, started: 0, is_failing: false };
            truth.apps.push(App {
                source,
                target: format!("s{app}"),
                generation: 1,
                edited: -9000,
                synced: (0, 0),
                pod,
            });
            truth.take(Step::Sync(app), 1);
            truth.take(Step::Restart(app), 10);
        }
        truth.now = 0;
        // ESO has refreshed since, and found nothing new.
        truth.apps.iter_mut().for_each(|app| app.synced.1 = 0);
        truth
    }

    fn take(&mut self, step: Step, seconds: i64) {
        self.now += seconds;
        let (now, latest) = (self.now, self.rotations);
        let is_fetched = |app: &App| matches!(app.source, Source::Eso | Source::Template);
        match step {
            Step::Rotate => self.rotations += 1,
            Step::Sync(app) => self.sync(app, latest),
            Step::CachedSync(app) => self.sync(app, latest.saturating_sub(1)),
            Step::Rename { app, deletes_old } if app > 0 && is_fetched(&self.apps[app]) => {
                let old = std::mem::replace(&mut self.apps[app].target, format!("s{app}-{now}"));
                self.edit(app);
                self.secrets.retain(|name, _| !deletes_old || *name != old);
            }
            Step::Redirect(app) if app > 0 && is_fetched(&self.apps[app]) => {
                self.apps[app].source = Source::Elsewhere;
                self.edit(app);
            }
            Step::Orphan(app) if app > 0 && is_fetched(&self.apps[app]) => self.apps[app].source = Source::Orphan,
            Step::Rename { .. } | Step::Redirect(_) | Step::Orphan(_) => {}
            Step::EditOtherKey(app) => {
                // The mirror and its source must stay alike in that key.
                let is_free = app > 0 && self.apps[app].source != Source::Mirror;
                if let Some(stored) = self.secrets.get(&self.apps[app].target).filter(|_| is_free) {
                    self.write(app, stored.object.clone(), "user", format!("user-{now}"));
                }
            }
            Step::Delete(app) | Step::Recreate(app) => {
                if app > 0 {
                    self.secrets.remove(&self.apps[app].target);
                }
                if matches!(step, Step::Recreate(_)) {
                    self.sync(app, latest);
                }
            }
            Step::ToggleWebhook => self.has_webhook = !self.has_webhook,
            Step::Restart(app) | Step::Break(app) => {
                let app = &mut self.apps[app];
                if let Some(stored) = self.secrets.get(&app.target) {
                    app.pod = Pod {
                        secret: app.target.clone(),
                        holds: stored.value.clone(),
                        created: now,
                        started: now,
                        is_failing: matches!(step, Step::Break(_)),
                    };
                }
            }
            Step::Crash(app) => {
                let pod = &mut self.apps[app].pod;
                if let Some(stored) = self.secrets.get(&pod.secret) {
                    (pod.holds, pod.started) = (stored.value.clone(), now);
                }
            }
        }
    }

    fn edit(&mut self, app: usize) {
        self.apps[app].generation += 1;
        self.apps[app].edited = self.now;
    }

    fn sync(&mut self, place: usize, rotation: u32) {
        let (app, password) = (&mut self.apps[place], format!("password-number-{rotation}"));
        app.synced = (app.generation, self.now);
        let owner = json!({"kind": "ExternalSecret", "name": format!("e{place}"), "controller": true});
        let by_eso = secret(&app.target, "eso").with(json!({"metadata": {"ownerReferences": [owner]}}));
        let config_map = Fixture(Kind::ConfigMap, secret(&app.target, "").1);
        let (object, value) = match app.source {
            Source::Eso => (by_eso, password),
            Source::Template => (by_eso, format!("x://u:{password}@h")),
            Source::Elsewhere => (by_eso, UNRELATED.to_owned()),
            Source::Hand | Source::Orphan => (secret(&app.target, ""), format!("x://u:{password}@h")),
            Source::ConfigMap => (config_map, format!("db:\n  url: x://u:{password}@h")),
            Source::Bystander => (config_map, UNRELATED.to_owned()),
            Source::Mirror => (
                secret(&app.target, "reflector.v1.k8s.emberstack.com/reflects=shop/s0"),
                self.secrets["s0"].value.clone(),
            ),
        };
        match self.secrets.get(&app.target) {
            Some(old) if old.value == value => {}
            Some(old) => self.write(place, old.object.clone(), "password", value),
            None => {
                let created = json!({"metadata": {"creationTimestamp": at(self.now)}, "stringData": {"user": "shop"}});
                self.write(place, object.with(created), "password", value)
            }
        }
    }

    fn write(&mut self, place: usize, object: Fixture, key: &str, value: String) {
        let app = &self.apps[place];
        let is_stamped = self.has_webhook && object.0 == Kind::Secret && app.source != Source::Hand;
        let (name, old) = (app.target.clone(), self.secrets.get(&app.target));
        let owner = json!({"time": at(self.now), "fieldsV1": {"f:data": {"f:password": {}, "f:user": {}}}});
        let metadata = json!({"managedFields": [owner], "resourceVersion": format!("{}-{key}-{value}", self.now)});
        let mut object = object.with(json!({"metadata": metadata, "stringData": {key: value}}));
        if is_stamped {
            let view = |fixture: &Fixture| match fixture.object() {
                Object::Secret(secret) => secret,
                _ => unreachable!(),
            };
            let (old, write) = (old.map(|old| view(&old.object)), Write::Data(vec![key.into()]));
            let stamp = stamp::next(
                &view(&object),
                old.as_deref().map(|old| (old, &write)),
                NameUse::InUse,
                Restarts::Reloader,
                at(self.now),
            );
            object = object.stamped(stamp.as_deref());
        }
        let value = object.1["stringData"]["password"].as_str().unwrap().to_owned();
        self.secrets.insert(name, Stored { cluster: SOURCES[place].1, value, object });
    }

    fn objects(&self, cluster: usize) -> Vec<Fixture> {
        let stored = self.secrets.values().filter(|stored| stored.cluster == cluster);
        let mut objects: Vec<_> = stored.map(|stored| stored.object.clone()).collect();
        let vault = json!({"spec": {"provider": {"vault": {"server": "https://vault.example.org"}}}});
        objects.push(Fixture(Kind::SecretStore, secret("vault", "").with(vault).1));
        for (place, app) in self.apps.iter().enumerate().filter(|(place, _)| SOURCES[*place].1 == cluster) {
            let field =
                if matches!(app.source, Source::ConfigMap | Source::Bystander) { "configMapRef" } else { "secretRef" };
            let container = json!({"name": "main", "envFrom": [{field: {"name": app.pod.secret}}]});
            let own = json!({"metadata": {"ownerReferences": Value::Null}, "spec": {"containers": [container]}});
            let mut running = pod(app.pod.created, app.pod.started).named(&format!("p{place}")).with(own);
            if app.pod.is_failing {
                let exit = json!({"startedAt": at(app.pod.started), "finishedAt": at(app.pod.started), "exitCode": 1});
                let state = json!({"waiting": {"reason": "CrashLoopBackOff"}});
                let status =
                    json!({"name": "main", "state": state, "lastState": {"terminated": exit}, "restartCount": 1});
                running = running.with(json!({"status": {"containerStatuses": [status]}}));
            }
            objects.push(running);
            let (key, template) = match app.source {
                Source::Eso => ("prod/db", Value::Null),
                Source::Template => {
                    ("prod/db", json!({"mergePolicy": "Merge", "data": {"password": "x://u:{{ .password }}@h"}}))
                }
                Source::Elsewhere => ("prod/other", Value::Null),
                _ => continue,
            };
            let edit = json!({"time": at(app.edited), "fieldsV1": {"f:spec": {"f:data": {}}}});
            objects.push(external_secret(&format!("e{place}"), "").with(json!({
                "metadata": {"generation": app.generation, "managedFields": [edit]},
                "spec": {
                    "secretStoreRef": {"name": "vault"},
                    "target": {"name": app.target, "template": template},
                    "data": [{"secretKey": "password", "remoteRef": {"key": key}}],
                },
                "status": {"refreshTime": at(app.synced.1), "syncedResourceVersion": format!("{}-x", app.synced.0)},
            })));
        }
        objects
    }

    fn has(&self, password: &str) -> bool {
        let mut values =
            self.secrets.values().map(|stored| &stored.value).chain(self.apps.iter().map(|app| &app.pod.holds));
        values.any(|value| value.contains(password))
    }

    /// What a careful team does: rotates, syncs everything, restarts its readers, and deletes what is left over.
    fn put_right(&mut self) {
        self.take(Step::Rotate, 1);
        (0..SOURCES.len()).for_each(|app| self.take(Step::Sync(app), 3));
        (0..BYSTANDER).for_each(|app| self.take(Step::Restart(app), 10));
        self.secrets.retain(|name, _| self.apps.iter().any(|app| app.target == *name));
    }

    /// One run, with no flag but its question and its file.
    fn look(&mut self, question: usize, file: &str, record: &mut String) -> WaitResult {
        let mut run = match question {
            0 => Run::about_key("prod/db"),
            1 => Run::about_key("prod/db").since(0),
            2 => Run::about_secret("s0"),
            _ => Run::default(),
        }
        .with_old(file);
        run.0.record = serde_json::from_str(record).unwrap();
        self.now += 1;
        let result = run.look_with(read, &[&self.objects(0), &self.objects(1)], self.now);
        *record = serde_json::to_string(&run.0.record).unwrap();
        result
    }
}

fn read(objects: &[Fixture], old: &Search) -> (World, Values) {
    let mut values = Values::default();
    for fixture @ Fixture(kind, json) in objects {
        let encode = |text: &Value| match kind {
            Kind::Secret => base64::engine::general_purpose::STANDARD.encode(text.as_str().unwrap()).into(),
            _ => text.clone(),
        };
        let data = json["stringData"].as_object().into_iter().flatten().map(|(key, text)| (key.clone(), encode(text)));
        let json = fixture.clone().with(json!({"data": Value::from_iter(data)})).1.to_string();
        match kind {
            Kind::ConfigMap => drop(super::read_config_map(&mut values, json.as_bytes(), old).unwrap()),
            _ => super::read_view(&mut values, &fixture.object(), json.as_bytes(), old).unwrap(),
        }
    }
    (World::new(objects.iter().filter(|object| object.0 != Kind::ConfigMap).cloned()), values)
}

fn exits_0(result: &WaitResult) -> bool {
    result.verdict() == Verdict::Clear && result.assumed().is_empty()
}

fn step() -> impl Strategy<Value = Step> {
    let app = || 0..SOURCES.len();
    prop_oneof![
        1 => Just(Step::Rotate),
        4 => app().prop_map(Step::Sync),
        2 => app().prop_map(Step::CachedSync),
        2 => (app(), any::<bool>()).prop_map(|(app, deletes_old)| Step::Rename { app, deletes_old }),
        1 => app().prop_map(Step::Redirect),
        1 => app().prop_map(Step::Orphan),
        1 => Just(Step::ToggleWebhook),
        3 => app().prop_map(Step::Restart),
        1 => app().prop_map(Step::Crash),
        1 => (0..BYSTANDER).prop_map(Step::Break),
        3 => app().prop_map(Step::EditOtherKey),
        2 => Just(Step::EditOtherKey(BYSTANDER)),
        1 => (0..BYSTANDER).prop_map(Step::Delete),
        2 => (0..BYSTANDER).prop_map(Step::Recreate),
    ]
}

/// The steps of a whole rotation, with a few left out and others put in, since only a near miss can pass for Clear.
fn history() -> impl Strategy<Value = Vec<(Step, i64)>> {
    let apps = || 0..BYSTANDER;
    let whole: Vec<_> =
        [Step::Rotate].into_iter().chain(apps().map(Step::Sync)).chain(apps().map(Step::Restart)).collect();
    let seconds = || prop_oneof![1 => 0..3i64, 4 => 10..60i64];
    let around = (prop::option::weighted(0.2, (step(), seconds())), prop::bool::weighted(0.96), seconds());
    prop::collection::vec(around, whole.len()).prop_map(move |changes| {
        let with_changes = |(&step, (other, is_taken, seconds)): (&Step, (Option<_>, bool, _))| {
            other.into_iter().chain(is_taken.then_some((step, seconds)))
        };
        whole.iter().zip(changes).flat_map(with_changes).collect()
    })
}

proptest! {
    #![proptest_config(seeded(250))]

    #[test]
    fn it_exits_0_only_when_the_old_value_is_gone_and_always_once_all_is_well(
        steps in history(),
        has_webhook: bool,
        question in 0..4usize,
        file in prop_oneof![4 => 0..3usize, 1 => 3..FILES.len()],
        first_look in 0..12usize,
        second_look in 0..24usize,
    ) {
        let (mut truth, mut record) = (Truth::new(has_webhook), serde_json::to_string(&Record::default()).unwrap());
        let (mut was_there, mut is_suspect) = (false, false);
        for (place, &(step, seconds)) in steps.iter().enumerate() {
            let is_last = place + 1 == steps.len();
            if place == first_look || (place == second_look && place > first_look) {
                was_there |= truth.secrets.values().any(|stored| stored.value.contains(LEAKED));
                let result = truth.look(question, FILES[file], &mut record);
                prop_assert!(!exits_0(&result) || !truth.has(LEAKED), "before step {}", place);
            }
            is_suspect |= place < first_look && matches!(step, Step::EditOtherKey(BYSTANDER));
            truth.take(step, seconds);
            if is_last && exits_0(&truth.look(question, FILES[file], &mut record)) {
                prop_assert!(!truth.has(LEAKED) && !truth.apps[0].pod.is_failing && file < 3);
            }
        }
        truth.put_right();
        if is_suspect {
            truth.take(Step::Restart(BYSTANDER), 10);
        }
        let result = truth.look(question, FILES[file], &mut record);
        prop_assert_eq!(exits_0(&result), file < 3 && was_there, "{}", serde_json::to_string(&result.gaps).unwrap());
    }
}
