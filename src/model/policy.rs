//! What the user asked us to cover, and in which modes.

use clap::ValueEnum;
use jiff::Timestamp;

use super::marks::Mark;
use super::object::Kind;
use super::producer::Producers;
use super::reloader::{Declared, Reloader, Trigger};
use super::secret::{Sources, opts_out};
use super::selector::{Labels, Selector};
use super::workload::Workload;

pub const INJECT_LABEL: &str = "secretwire.dev/inject";
pub const VALIDATE_LABEL: &str = "secretwire.dev/validate";

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Inject {
    On,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Validate {
    Off,
    Warn,
    Deny,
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
    pub rotation_check: bool,
    pub reloader: Declared,
    /// What a suggested command needs in order to cover the same cluster and objects, with a space before each flag.
    pub flags: String,
}

impl Policy {
    /// A namespace whose labels are unknown is out of scope when the scope depends on them.
    pub fn in_scope(&self, namespace: &str, labels: Option<&Labels>) -> bool {
        !self.excluded_namespaces.iter().any(|name| name == namespace)
            && labels.map_or(self.namespace_selector.is_empty(), |labels| self.namespace_selector.matches(labels))
    }

    pub fn covers(&self, workload: &Workload) -> bool {
        self.workloads.contains(&workload.id.kind) && !(self.skip_owned && workload.owner.is_some())
    }

    /// The modes in a namespace. A label with a value that is no mode leaves the cluster's in force.
    pub fn modes(&self, labels: &Labels) -> (Inject, Validate) {
        (mode(labels, INJECT_LABEL).unwrap_or(self.inject), mode(labels, VALIDATE_LABEL).unwrap_or(self.validate))
    }
}

fn mode<M: ValueEnum>(labels: &Labels, key: &str) -> Option<M> {
    M::from_str(labels.get(key)?, true).ok()
}

/// Names a mode label whose value is no mode.
pub fn bad_mode_label(labels: &Labels) -> Option<String> {
    let checks = [
        (INJECT_LABEL, mode::<Inject>(labels, INJECT_LABEL).is_some(), "on or off"),
        (VALIDATE_LABEL, mode::<Validate>(labels, VALIDATE_LABEL).is_some(), "off, warn or deny"),
    ];
    let (key, _, values) = checks.into_iter().find(|&(key, valid, _)| !valid && labels.contains_key(key))?;
    Some(format!("namespace label {key}={} is ignored: use {values}", labels[key]))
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
    pub now: Timestamp,
}

impl Context<'_> {
    pub fn key(&self, mark: Mark) -> &str {
        self.reloader.lens.keys.of(mark)
    }

    /// Whether rotations of this Secret should restart its consumers.
    pub fn rotates(&self, sources: &Sources) -> bool {
        sources.is_managed(self.policy.producers) && !opts_out(&sources.marks())
    }

    /// A rotation of this Secret as this workload meets it, given `match`.
    pub fn trigger<'s>(&self, workload: &Workload, sources: &'s Sources) -> Trigger<'s> {
        let secret_labels = sources.secret.as_ref().map(|secret| &secret.labels);
        Trigger {
            name: &sources.name,
            has_match: true,
            referenced: workload.consumes(&sources.name),
            auto_reload_all: self.reloader.reloads_all(self.namespace, self.labels, secret_labels),
        }
    }
}
