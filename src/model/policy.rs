//! What the user asked us to cover, and in which modes.

pub mod pace;

use std::str::FromStr;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use strum::{Display, EnumString, IntoStaticStr, VariantNames};

use crate::model::policy::pace::Pace;
use crate::model::reloader::version::Version;
use crate::model::reloader::{Declared, Reloader};
use crate::model::resource::annotations::{Annotation, AnnotationKeys};
use crate::model::resource::certificate::Validity;
use crate::model::resource::kind::Kind;
use crate::model::resource::producer::Producers;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::selector::{Labels, Selector};
use crate::model::resource::workload::Workload;

pub const INJECT_LABEL: &str = "secretwire.dev/inject";
pub const VALIDATE_LABEL: &str = "secretwire.dev/validate";
pub const RESTARTS_LABEL: &str = "secretwire.dev/restarts";

#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Inject {
    On,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Validate {
    Off,
    Warn,
    Deny,
}

/// Who restarts the consumers of managed Secrets.
#[derive(Clone, Copy, Debug, PartialEq, EnumString, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Restarts {
    Reloader,
    Secretwire,
}

/// `None` when the namespace lacks the label, or its value is no mode.
fn mode<Mode: FromStr>(labels: &Labels, label: &str) -> Option<Mode> {
    labels.get(label)?.parse().ok()
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub producers: Producers,
    pub workloads: Vec<Kind>,
    pub skip_owned: bool,
    pub excluded_namespaces: Vec<String>,
    pub namespace_selector: Selector,
    pub inject: Inject,
    pub validate: Validate,
    /// `None` where nobody has said.
    pub restarts: Option<Restarts>,
    /// Present in the policy of `serve`, be it this process or the installed one.
    pub pace: Option<Pace>,
    pub rotation_check: bool,
    /// How long before its end a certificate is reported.
    pub expiry_warning: SignedDuration,
    pub reloader: Declared,
    /// What the installed webhook was asked for, where that is known.
    pub webhook: Option<Arc<Policy>>,
    /// The flags that make a suggested command talk to the same cluster, with a space before each.
    pub connection: Arc<str>,
    /// What a suggested command needs in order to cover the same objects, likewise.
    pub flags: String,
    /// Those among them that a command about one named workload needs.
    pub flags_by_name: String,
}

/// How far a kind of workload is ours to look after.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coverage {
    /// We wire it, judge its pods and restart it.
    Full,
    /// Nobody chose to leave it out, so we judge its pods, as with a Job or a Rollout that `--workloads` does not name.
    ReportOnly,
    /// `--workloads` or `--skip-owned` leaves it out.
    LeftOut,
}

impl Policy {
    /// A namespace whose labels are unknown is out of scope when the scope depends on them.
    pub fn in_scope(&self, namespace: &str, labels: Option<&Labels>) -> bool {
        !self.excluded_namespaces.iter().any(|name| name == namespace)
            && labels.map_or(self.namespace_selector.is_empty(), |labels| self.namespace_selector.matches(labels))
    }

    /// `is_owned` says that a controller owns the workload.
    pub fn coverage(&self, kind: Kind, is_owned: bool) -> Coverage {
        if self.skip_owned && is_owned && kind.is_wirable() {
            Coverage::LeftOut
        } else if self.workloads.contains(&kind) {
            Coverage::Full
        } else if kind.is_covered_by_default() {
            Coverage::LeftOut
        } else {
            Coverage::ReportOnly
        }
    }

    /// That of `serve`, as far as it is known.
    pub fn pace_of_serve(&self) -> &Pace {
        static DEFAULT: Pace = Pace::DEFAULT;
        self.webhook.as_deref().unwrap_or(self).pace.as_ref().unwrap_or(&DEFAULT)
    }

    pub fn covers(&self, workload: &Workload) -> bool {
        self.coverage(workload.id.kind, workload.owner.is_some()) == Coverage::Full
    }

    /// Whether it takes in some Secret or kind of workload that the other leaves out.
    pub fn covers_more_than(&self, other: &Self) -> bool {
        let is_left_out = |producer| !other.producers.covers([producer].into_iter().collect());
        self.producers.iter().any(is_left_out) || self.workloads.iter().any(|kind| !other.workloads.contains(kind))
    }

    /// A namespace label with a value that is no mode leaves the cluster's mode in force.
    pub fn inject_in(&self, labels: &Labels) -> Inject {
        mode(labels, INJECT_LABEL).unwrap_or(self.inject)
    }

    pub fn validate_in(&self, labels: &Labels) -> Validate {
        mode(labels, VALIDATE_LABEL).unwrap_or(self.validate)
    }
}

/// Names a mode label whose value is no mode.
pub fn bad_mode_label(labels: &Labels) -> Option<String> {
    let checks = [
        (INJECT_LABEL, mode::<Inject>(labels, INJECT_LABEL).is_some(), "on or off"),
        (VALIDATE_LABEL, mode::<Validate>(labels, VALIDATE_LABEL).is_some(), "off, warn or deny"),
        (RESTARTS_LABEL, mode::<Restarts>(labels, RESTARTS_LABEL).is_some(), "reloader or secretwire"),
    ];
    let (key, _, values) = checks.into_iter().find(|&(key, valid, _)| !valid && labels.contains_key(key))?;
    Some(format!("namespace label {key}={} is ignored: use {values}", labels[key]))
}

/// What the index is known to hold. What is missing from it for want of access is unknown, and not absent.
#[derive(Clone, Copy, Debug)]
pub struct Visibility {
    pub secrets: bool,
    pub pods: bool,
    pub reloader: ReloaderSearch,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReloaderSearch {
    /// Every Deployment in the cluster was seen, so finding no Reloader means that there is none.
    Complete,
    Partial,
    /// Manifests are not expected to include Reloader.
    NotExpected,
}

impl Visibility {
    pub const FULL: Self = Self { secrets: true, pods: true, reloader: ReloaderSearch::Complete };
    pub const MANIFESTS: Self = Self { secrets: true, pods: false, reloader: ReloaderSearch::NotExpected };
}

/// All that a decision in one namespace depends on, besides the objects.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub policy: &'a Policy,
    pub reloader: &'a Reloader,
    pub namespace: &'a str,
    pub labels: Option<&'a Labels>,
    /// Injection is, or is taken to be, at work.
    pub inject: bool,
    pub visibility: Visibility,
    pub now: Timestamp,
}

impl Context<'_> {
    pub fn key(&self, annotation: Annotation) -> &str {
        self.keys().of(annotation)
    }

    pub fn keys(&self) -> &AnnotationKeys {
        self.reloader.keys_in(self.namespace)
    }

    pub fn reloader_version(&self) -> Version {
        self.reloader.version_in(self.namespace, self.labels)
    }

    /// The context in which the installed webhook decides on a write in this namespace. `None` where it injects nothing.
    pub fn of_webhook(&self) -> Option<Self> {
        let cx = Self { policy: self.policy.webhook.as_deref()?, inject: true, ..*self };
        (cx.inject_mode() == Inject::On && cx.policy.in_scope(self.namespace, self.labels)).then_some(cx)
    }

    /// The context in which `serve` decides, as far as its policy is known. `None` outside its scope.
    pub fn of_serve(&self) -> Option<Self> {
        let cx = Self { policy: self.policy.webhook.as_deref().unwrap_or(self.policy), ..*self };
        cx.policy.in_scope(self.namespace, self.labels).then_some(cx)
    }

    /// Whether `serve` restarts the consumers of managed Secrets here, in place of Reloader.
    pub fn delivers(&self) -> bool {
        self.asks_for_delivery() && self.obstacle_to_delivery().is_none()
    }

    pub fn asks_for_delivery(&self) -> bool {
        let of_installation = self.policy.webhook.as_ref().and_then(|installed| installed.restarts);
        // A preview's own flag speaks of afterwards.
        let is_before_preview = self.policy.pace.is_none() && self.policy.inject == Inject::On && !self.inject;
        let of_cluster = self.policy.restarts.filter(|_| !is_before_preview).or(of_installation);
        self.labels.and_then(|labels| mode(labels, RESTARTS_LABEL)).or(of_cluster) == Some(Restarts::Secretwire)
    }

    /// What delivery needs here, and lacks.
    pub fn obstacle_to_delivery(&self) -> Option<&'static str> {
        let Some(serve) = self.of_serve() else { return Some("this namespace in its scope") };
        let is_preview = self.policy.pace.is_none() && self.inject;
        let inject = match &serve.policy.pace {
            Some(Pace { lacks: Some(value), .. }) => return Some(value),
            Some(_) => serve.inject_mode(),
            None => self.labels.and_then(|labels| mode(labels, INJECT_LABEL)).unwrap_or(Inject::On),
        };
        (inject == Inject::Off && !is_preview).then_some("injection")
    }

    /// Delivery goes by the stamp, so a Secret that gets none stays with Reloader.
    pub fn delivers_secret(&self, secret: &SecretWithWriters) -> bool {
        self.delivers()
            && self.of_serve().is_some_and(|serve| serve.is_managed(secret))
            && !secret.annotations().disables_rotation_check()
    }

    /// The namespace's own mode, whatever `inject` takes it to be.
    pub fn inject_mode(&self) -> Inject {
        self.labels.map_or(self.policy.inject, |labels| self.policy.inject_in(labels))
    }

    pub fn is_expiring(&self, validity: Validity) -> bool {
        validity.warn_at(self.policy.expiry_warning) <= self.now
    }

    /// Whether the Secret may exist although the index lacks it.
    pub fn is_hidden(&self, secret: &SecretWithWriters) -> bool {
        secret.stored.is_none() && !self.visibility.secrets
    }

    pub fn is_managed(&self, secret: &SecretWithWriters) -> bool {
        secret.is_managed(self.policy.producers)
    }
}
