//! Random histories of a leaked password, in which the truth is known about what each Secret and container has.
//!
//! Stamps are made by the real rule. ESO, Reflector and the kubelet are stand-ins.

use std::collections::BTreeMap;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::fixture::Run;
use super::{Verdict, WaitResult};
use crate::model::fixture::{Fixture, at, external_secret, pod, secret, seeded};
use crate::model::index::namespace::NameUse;
use crate::model::policy::Restarts;
use crate::model::resource::object::Object;
use crate::model::staleness::stamp::{self, Write};

const LEAKED: &str = "password-number-0";
const UNRELATED: &str = "another-credential";
/// One for each app. The first never leaves the credential.
const SOURCES: [Source; 6] = [Source::Eso, Source::Eso, Source::Eso, Source::Template, Source::Mirror, Source::Hand];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    Eso,
    /// ESO puts the password into a URL.
    Template,
    /// Of the first app's Secret.
    Mirror,
    /// Someone copies the password into a URL.
    Hand,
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
}

struct Stored {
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
}

struct Truth {
    now: i64,
    rotations: u32,
    has_webhook: bool,
    secrets: BTreeMap<String, Stored>,
    apps: Vec<App>,
}

impl Truth {
    fn new(has_webhook: bool) -> Self {
        let mut truth = Self { now: 0, rotations: 0, has_webhook, secrets: BTreeMap::new(), apps: Vec::new() };
        for (app, source) in SOURCES.into_iter().enumerate() {
            let pod = Pod { secret: String::new(), holds: String::new(), created: 0, started: 0 };
            truth.apps.push(App { source, target: format!("s{app}"), generation: 1, edited: 0, synced: (0, 0), pod });
            truth.take(Step::Sync(app), 1);
            truth.take(Step::Restart(app), 10);
        }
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
            Step::ToggleWebhook => self.has_webhook = !self.has_webhook,
            Step::Restart(app) => {
                let app = &mut self.apps[app];
                if let Some(stored) = self.secrets.get(&app.target) {
                    app.pod =
                        Pod { secret: app.target.clone(), holds: stored.value.clone(), created: now, started: now };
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
        let (object, value) = match app.source {
            Source::Eso => (by_eso, password),
            Source::Template => (by_eso, format!("x://u:{password}@h")),
            Source::Elsewhere => (by_eso, UNRELATED.to_owned()),
            Source::Hand | Source::Orphan => (secret(&app.target, ""), format!("x://u:{password}@h")),
            Source::Mirror => (
                secret(&app.target, "reflector.v1.k8s.emberstack.com/reflects=shop/s0"),
                self.secrets["s0"].value.clone(),
            ),
        };
        let (name, is_stamped) = (app.target.clone(), self.has_webhook && app.source != Source::Hand);
        let old = self.secrets.get(&name);
        if old.is_some_and(|old| old.value == value) {
            return;
        }
        let object = old.map_or(object, |old| old.object.clone());
        let mut object = object.written(self.now).with(json!({"stringData": {"password": value}}));
        if is_stamped {
            let view = |fixture: &Fixture| match fixture.object() {
                Object::Secret(secret) => secret,
                _ => unreachable!(),
            };
            let (old, write) = (old.map(|old| view(&old.object)), Write::Data(vec!["password".into()]));
            let stamp = stamp::next(
                &view(&object),
                old.as_deref().map(|old| (old, &write)),
                NameUse::InUse,
                Restarts::Reloader,
                at(self.now),
            );
            object = object.stamped(stamp.as_deref());
        }
        self.secrets.insert(name, Stored { value, object });
    }

    fn objects(&self) -> Vec<Fixture> {
        let mut objects: Vec<_> = self.secrets.values().map(|stored| stored.object.clone()).collect();
        for (place, app) in self.apps.iter().enumerate() {
            let container = json!({"name": "main", "envFrom": [{"secretRef": {"name": app.pod.secret}}]});
            let own = json!({"metadata": {"ownerReferences": Value::Null}, "spec": {"containers": [container]}});
            objects.push(pod(app.pod.created, app.pod.started).named(&format!("p{place}")).with(own));
            let (key, template) = match app.source {
                Source::Eso => ("prod/db", Value::Null),
                Source::Template => ("prod/db", json!({"data": {"password": "x://u:{{ .password }}@h"}})),
                Source::Elsewhere => ("prod/other", Value::Null),
                Source::Mirror | Source::Hand | Source::Orphan => continue,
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

    fn has_leaked_value(&self) -> bool {
        let mut values =
            self.secrets.values().map(|stored| &stored.value).chain(self.apps.iter().map(|app| &app.pod.holds));
        values.any(|value| value.contains(LEAKED))
    }

    /// What a careful team does: rotates, syncs everything, restarts everything, and deletes what is left over.
    fn put_right(&mut self) {
        self.take(Step::Rotate, 1);
        (0..SOURCES.len()).for_each(|app| self.take(Step::Sync(app), 3));
        (0..SOURCES.len()).for_each(|app| self.take(Step::Restart(app), 10));
        self.secrets.retain(|name, _| self.apps.iter().any(|app| app.target == *name));
    }
}

fn passes_strictly(result: &WaitResult) -> bool {
    result.has_match && result.verdict() == Verdict::Clear && result.assumed().is_empty()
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
    ]
}

/// The steps of a whole rotation, with a few left out and others put in, since only a near miss can pass for Clear.
fn history() -> impl Strategy<Value = Vec<(Step, i64)>> {
    let apps = || 0..SOURCES.len();
    let whole: Vec<_> =
        [Step::Rotate].into_iter().chain(apps().map(Step::Sync)).chain(apps().map(Step::Restart)).collect();
    let seconds = || prop_oneof![0..3i64, 10..60i64];
    let around = (prop::option::weighted(0.3, (step(), seconds())), prop::bool::weighted(0.93), seconds());
    prop::collection::vec(around, whole.len()).prop_map(move |changes| {
        let with_changes = |(&step, (other, is_taken, seconds)): (&Step, (Option<_>, bool, _))| {
            other.into_iter().chain(is_taken.then_some((step, seconds)))
        };
        whole.iter().zip(changes).flat_map(with_changes).collect()
    })
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn strict_passes_only_when_the_old_value_is_gone_and_always_once_all_is_well(
        steps in history(),
        has_webhook: bool,
        question in 0..4,
        first_look in 0..20usize,
    ) {
        let mut truth = Truth::new(has_webhook);
        let run = || match question {
            0 => Run::about_key("prod/db"),
            1 => Run::about_key("prod/db").since(0),
            2 => Run::about_secret("s0"),
            _ => Run::default(),
        }.with_old(LEAKED);
        let mut waiting = run();
        for (place, &(step, seconds)) in steps.iter().enumerate() {
            truth.take(step, seconds);
            if place == first_look || place + 1 == steps.len() {
                let result = waiting.look(&[&truth.objects()], truth.now + 1);
                prop_assert!(!passes_strictly(&result) || !truth.has_leaked_value(), "after step {}", place);
            }
        }
        truth.put_right();
        let result = waiting.look(&[&truth.objects()], truth.now + 1);
        // With no name, there is nothing to follow if the value was gone at the first look.
        prop_assert!(passes_strictly(&result) || !result.has_match, "{}", serde_json::to_string(&result.gaps).unwrap());
        prop_assert!(result.has_match || waiting.query.is_none());
    }
}
