//! Builders for unit tests. Annotations are written in short: `"search auto=false"`, where a bare name means `true`.

use std::sync::Arc;

use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::model::credential::status::Status;
use crate::model::findings::case::{Audience, Case};
use crate::model::findings::evaluate;
use crate::model::findings::finding::Finding;
use crate::model::index::Index;
use crate::model::policy::{Context, Inject, Policy, Validate};
use crate::model::reloader::access::{Access, AccessQuestion};
use crate::model::resource::annotations::Annotation;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::{DecodeOptions, Object};
use crate::model::resource::producer::Producer;
use crate::model::resource::workload::Workload;
use crate::model::wiring::{self, Plan};

pub const NOW: &str = "2030-01-01T12:00:00Z";

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(20), failure_persistence: None, ..Config::default() }
}

pub fn annotations(short: &str) -> Value {
    let pair = |word: &str| {
        let (name, value) = word.split_once('=').unwrap_or((word, "true"));
        let annotation = match name {
            "search" => Annotation::Search,
            "auto" => Annotation::Auto,
            "secret-auto" => Annotation::SecretAuto,
            "reload" => Annotation::SecretReload,
            "exclude" => Annotation::SecretExclude,
            "cm-auto" => Annotation::ConfigMapAuto,
            "cm-reload" => Annotation::ConfigMapReload,
            "cm-exclude" => Annotation::ConfigMapExclude,
            "spc-exclude" => Annotation::ProviderExclude,
            "strategy" => Annotation::RolloutStrategy,
            "spc-auto" => Annotation::ProviderAuto,
            "match" => Annotation::Match,
            "ignore" => Annotation::Ignore,
            "pause-period" => Annotation::PausePeriod,
            "paused-at" => Annotation::PausedAt,
            "wired" => Annotation::Wired,
            "opt-out" => Annotation::OptOut,
            "eso" => return ("reconcile.external-secrets.io/data-hash".to_owned(), json!("0")),
            other => return (other.to_owned(), json!(value)),
        };
        (annotation.usual_key().to_owned(), json!(value))
    };
    Value::Object(short.split_whitespace().map(pair).collect())
}

#[derive(Clone, Debug)]
pub struct Fixture(pub Kind, pub Value);

impl Fixture {
    fn new(kind: Kind, name: &str, short: &str) -> Self {
        Self(kind, json!({"metadata": {"namespace": "shop", "name": name, "annotations": annotations(short)}}))
    }

    pub fn with(mut self, fields: Value) -> Self {
        json_patch::merge(&mut self.1, &fields);
        self
    }

    pub fn named(self, name: &str) -> Self {
        self.with(json!({"metadata": {"name": name}}))
    }

    /// For a Secret: its data's owner last wrote at this second.
    pub fn written(self, second: i64) -> Self {
        let owner = json!({"time": at(second), "fieldsV1": {"f:data": {"f:password": {}}}});
        self.with(json!({"metadata": {"managedFields": [owner, {"time": at(999), "fieldsV1": {"f:metadata": {}}}]}}))
    }

    pub fn stamped(self, stamp: Option<&str>) -> Self {
        self.with(json!({"metadata": {"annotations": {"secretwire.dev/rotation": stamp}}}))
    }

    pub fn object(&self) -> Object {
        Object::decode(self.0, &self.1, &DecodeOptions::default()).unwrap()
    }

    pub fn workload(&self) -> Arc<Workload> {
        let Object::Workload(workload) = self.object() else { panic!("not a workload") };
        workload
    }
}

pub fn deployment(metadata: &str, template: &str, secrets: &[&str]) -> Fixture {
    let env_from: Vec<_> = secrets.iter().map(|name| json!({"secretRef": {"name": name}})).collect();
    let template = json!({
        "metadata": {"annotations": annotations(template)},
        "spec": {"containers": [{"name": "main", "envFrom": env_from}]},
    });
    Fixture::new(Kind::Deployment, "app", metadata).with(json!({"spec": {"template": template}}))
}

pub fn reloader(args: &[&str]) -> Fixture {
    let spec = json!({"containers": [{"image": "stakater/reloader", "args": args}]});
    Fixture::new(Kind::Deployment, "reloader", "")
        .with(json!({"spec": {"template": {"spec": spec}}, "status": {"readyReplicas": 1}}))
}

/// So many seconds after `NOW`.
pub fn at(second: i64) -> jiff::Timestamp {
    NOW.parse::<jiff::Timestamp>().unwrap() + jiff::SignedDuration::from_secs(second)
}

/// In PEM, and valid between these seconds.
pub fn certificate(from: i64, until: i64) -> String {
    let mut parameters = rcgen::CertificateParams::default();
    [parameters.not_before, parameters.not_after] =
        [from, until].map(|second| std::time::SystemTime::from(at(second)).into());
    parameters.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem()
}

/// A pod of the Deployment `app`, with the Secret `db` in its environment.
pub fn pod(created: i64, started: i64) -> Fixture {
    Fixture::new(Kind::Pod, "app-1a-x", "").with(json!({
        "metadata": {
            "creationTimestamp": at(created), "labels": {"pod-template-hash": "1a"},
            "ownerReferences": [{"kind": "ReplicaSet", "name": "app-1a", "controller": true}],
        },
        "spec": {"containers": [{"name": "main", "envFrom": [{"secretRef": {"name": "db"}}]}]},
        "status": {"phase": "Running", "containerStatuses": [{"name": "main", "ready": true, "state": {"running": {"startedAt": at(started)}}}]},
    }))
}

/// The namespace `shop`, with modes in short: `"validate=deny"`.
pub fn namespace(modes: &str) -> Fixture {
    let modes = modes.split_whitespace().filter_map(|mode| mode.split_once('='));
    let labels: Value = modes.map(|(mode, value)| (format!("secretwire.dev/{mode}"), value)).collect();
    Fixture(Kind::Namespace, json!({"metadata": {"name": "shop", "labels": labels}}))
}

pub fn secret(name: &str, short: &str) -> Fixture {
    Fixture::new(Kind::Secret, name, short)
}

pub fn external_secret(name: &str, short: &str) -> Fixture {
    Fixture::new(Kind::ExternalSecret, name, short)
}

pub fn policy() -> Policy {
    Policy {
        producers: [Producer::Eso].into_iter().collect(),
        workloads: vec![Kind::Deployment, Kind::StatefulSet],
        skip_owned: false,
        excluded_namespaces: Vec::new(),
        namespace_selector: Default::default(),
        inject: Inject::On,
        validate: Validate::Warn,
        restarts: None,
        pace: None,
        rotation_check: true,
        expiry_warning: jiff::SignedDuration::from_hours(14 * 24),
        flags_by_name: String::new(),
        connection: Arc::default(),
        webhook: None,
        flags: String::new(),
        reloader: Default::default(),
    }
}

pub struct World {
    pub index: Index,
}

impl World {
    pub fn new(objects: impl IntoIterator<Item = Fixture>) -> Self {
        Self::under(policy(), objects)
    }

    pub fn under(policy: Policy, objects: impl IntoIterator<Item = Fixture>) -> Self {
        let mut index = Index::new(Arc::new(policy));
        objects.into_iter().for_each(|fixture| drop(index.insert(fixture.object())));
        Self { index }.with_access(|_| Access::Allowed)
    }

    /// Answers each question about the rights of a Reloader.
    pub fn with_access(mut self, answer: impl Fn(&AccessQuestion) -> Access) -> Self {
        let questions = self.index.access_questions();
        self.index.set_access(questions.iter().map(|question| (question.clone(), answer(question))).collect());
        self
    }

    pub fn with(mut self, fixture: Fixture) -> Self {
        self.index.insert(fixture.object());
        self
    }

    pub fn status(&self, second: i64) -> Status<'_> {
        Status::of(&self.index, at(second))
    }

    pub fn context(&self) -> Context<'_> {
        self.index.context("shop", NOW.parse().unwrap()).unwrap()
    }

    pub fn plan(&self, fixture: &Fixture) -> Option<Plan> {
        let object = fixture.object();
        wiring::plan(&object, &self.index.namespace("shop").secrets_of(&object), &self.context())
    }

    pub fn findings(&self) -> Vec<Finding> {
        let (namespace, cx) = (self.index.namespace("shop"), self.context());
        let status = self.status(0);
        let judge = |object| {
            evaluate(
                &Case::new(object, &namespace.secrets_of(object), namespace, Audience::Reconciler, &cx)
                    .knowing(&status),
            )
            .findings
        };
        namespace.subjects().flat_map(judge).collect()
    }
}
