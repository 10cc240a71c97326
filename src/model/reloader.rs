//! stakater/Reloader: its rules, and the settings of the installations found in a cluster.
//!
//! Anyone who can create a Deployment can pose as Reloader. So each counts only in the namespaces where it may act, and
//! the settings of a namespace come from those that count there.

pub mod access;
pub mod discovery;
mod go_regex;
pub mod installation;
pub mod pattern;
pub mod rules;
pub mod version;

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::model::reloader::installation::Installation;
use crate::model::reloader::version::Version;
use crate::model::resource::annotations::AnnotationKeys;
use crate::model::resource::id::Id;
use crate::model::resource::object::DecodeOptions;
use crate::model::resource::selector::Labels;

/// Bounds the work of decoding an object in a namespace whose Reloaders differ in their keys.
const MAX_OTHER_KEYS: usize = 15;

/// What we were told about Reloader on the command line.
#[derive(Clone, Debug, Default)]
pub struct Declared {
    pub keys: AnnotationKeys,
    pub auto_reload_all: Option<bool>,
    /// The only namespaces in which to believe a Reloader Deployment. Empty means any.
    pub namespaces: Vec<String>,
    /// Deployments that are Reloader, whatever they look like.
    pub deployments: Vec<Id>,
}

impl Declared {
    /// Whether this Deployment is believed with no look at its rights.
    fn vouches_for(&self, id: &Id) -> bool {
        self.deployments.contains(id) || self.namespaces.iter().any(|name| **name == *id.namespace)
    }

    fn admits(&self, id: &Id) -> bool {
        self.namespaces.is_empty() || self.vouches_for(id)
    }
}

/// The namespaces that a change of Reloaders bears on.
pub enum Reach {
    Cluster,
    Namespaces(BTreeSet<String>),
}

/// Reloader's settings: those declared, and for the rest, those discovered.
#[derive(Clone, Debug)]
pub struct Reloader {
    pub decode_options: DecodeOptions,
    auto_reload_all: Option<bool>,
    /// In the order of their ranks.
    installations: Vec<Installation>,
}

impl Reloader {
    pub fn new(declared: &Declared) -> Self {
        let decode_options = DecodeOptions {
            keys: declared.keys.clone(),
            reloader_deployments: declared.deployments.clone(),
            ..DecodeOptions::default()
        };
        Self { decode_options, auto_reload_all: declared.auto_reload_all, installations: Vec::new() }
    }

    /// Each namespace in the reach is then to be settled.
    pub fn set_installations(&mut self, mut installations: Vec<Installation>) -> Reach {
        installations.sort_by(|a, b| a.rank().cmp(&b.rank()));
        let before = std::mem::replace(&mut self.installations, installations);
        let changed: Vec<_> =
            absent_from(&before, &self.installations).chain(absent_from(&self.installations, &before)).collect();
        if !changed.iter().any(|installation| installation.is_cluster_wide()) {
            return Reach::Namespaces(changed.iter().flat_map(|each| each.namespaces.iter().cloned()).collect());
        }
        let cluster_wide = self.installations.iter().filter(|each| each.counts() && each.is_cluster_wide());
        // While there is no Reloader, as during its reinstallation, the keys last known stay in use.
        if let Some(options) = self.options_of(cluster_wide) {
            self.decode_options = DecodeOptions { exceptions: self.decode_options.exceptions.clone(), ..options };
        }
        Reach::Cluster
    }

    /// The decode options as they must become for this namespace, unless they are right already. A namespace that has
    /// lost its last Reloader keeps the options that it had.
    pub fn settled(&self, namespace: &str, labels: Option<&Labels>) -> Option<DecodeOptions> {
        let wanted = self.options_of(self.counting(namespace, labels))?;
        let exception = if wanted.agrees_but_for_exceptions(&self.decode_options) { None } else { Some(wanted) };
        self.decode_options.with_exception(namespace, exception.map(Arc::new))
    }

    fn options_of<'a>(&self, installations: impl Iterator<Item = &'a Installation>) -> Option<DecodeOptions> {
        let installations: Vec<_> = installations.collect();
        let (first, rest) = installations.split_first()?;
        let mut keys = first.keys.clone();
        for other in rest {
            if other.keys != first.keys && !keys.others.contains(&other.keys) && keys.others.len() < MAX_OTHER_KEYS {
                keys.others.push(other.keys.clone());
            }
        }
        let selectors = installations.iter().filter_map(|installation| installation.resource_selector.as_ref());
        Some(DecodeOptions {
            keys,
            secret_labels: selectors.flat_map(|selector| selector.keys()).map(str::to_owned).collect(),
            reloader_deployments: self.decode_options.reloader_deployments.clone(),
            exceptions: Arc::default(),
        })
    }

    pub fn keys_in(&self, namespace: &str) -> &AnnotationKeys {
        &self.decode_options.in_namespace(namespace).keys
    }

    /// Those whose settings hold in a namespace, whether or not they have a ready pod.
    fn counting<'a>(
        &'a self,
        namespace: &'a str,
        labels: Option<&'a Labels>,
    ) -> impl Iterator<Item = &'a Installation> {
        self.installations.iter().filter(move |each| each.counts() && each.watches(namespace, labels))
    }

    /// Those that may restart workloads in a namespace when a Secret changes, once they have a ready pod.
    pub fn covering<'a>(
        &'a self,
        namespace: &'a str,
        labels: Option<&'a Labels>,
    ) -> impl Iterator<Item = &'a Installation> {
        self.installations.iter().filter(move |each| each.acts_on_secrets() && each.watches(namespace, labels))
    }

    /// That of the Reloader whose keys we write.
    pub fn version_in(&self, namespace: &str, labels: Option<&Labels>) -> Version {
        self.counting(namespace, labels).next().map_or(Version::NEWEST_V1, |installation| installation.version)
    }

    /// `secret_labels` is `None` for a Secret that does not exist yet, which a label selector may yet leave out.
    pub fn reloads_all(&self, namespace: &str, labels: Option<&Labels>, secret_labels: Option<&Labels>) -> bool {
        self.auto_reload_all.unwrap_or_else(|| {
            let mut covering = self.covering(namespace, labels).filter(|each| each.counts()).peekable();
            covering.peek().is_some() && covering.all(|installation| installation.reloads_all(secret_labels))
        })
    }

    /// Whether the only sign of a namespace's keys is a Reloader that could not be verified, and it has other keys than
    /// those in use. An opt-out may then stand under a key that is not being read.
    pub fn has_unknown_keys(&self, namespace: &str, labels: Option<&Labels>) -> bool {
        let differs = |each: &Installation| each.keys.renamed != self.keys_in(namespace).renamed;
        self.installations.iter().any(|each| !each.counts() && each.watches(namespace, labels) && differs(each))
            && self.counting(namespace, labels).next().is_none()
    }

    /// Whether a workload that looks unpaired may be paired by settings that are not known to hold.
    pub fn may_pair_unseen(&self, namespace: &str, labels: Option<&Labels>) -> bool {
        let may_reload_all = |each: &Installation| each.auto_reload_all && each.doubt().is_some();
        self.has_unknown_keys(namespace, labels) || self.covering(namespace, labels).any(may_reload_all)
    }

    /// What a report on this namespace takes on trust, in words.
    pub fn doubts<'a>(&'a self, namespace: &'a str, labels: Option<&'a Labels>) -> impl Iterator<Item = String> {
        self.covering(namespace, labels).filter_map(|each| Some(format!("{}: {}", each.id, each.doubt()?)))
    }

    /// Whether a Reloader that counts has a ready pod. A team's own does not make up for one of the whole cluster.
    pub fn is_up(&self) -> bool {
        let acting = || self.installations.iter().filter(|each| each.counts() && each.acts_on_secrets());
        let any_wide = acting().any(Installation::is_cluster_wide);
        acting().any(|each| each.has_ready_pod && (each.is_cluster_wide() || !any_wide))
    }
}

/// Those of `these` that `ranked` does not have as they are.
fn absent_from<'a>(these: &'a [Installation], ranked: &'a [Installation]) -> impl Iterator<Item = &'a Installation> {
    these.iter().filter(|this| {
        !ranked.binary_search_by(|other| other.rank().cmp(&this.rank())).is_ok_and(|at| ranked[at] == **this)
    })
}

#[cfg(test)]
mod tests;
