//! What a report holds for. No all-clear is given without it.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::model::policy::Policy;
use crate::model::resource::namespaces::Namespaces;
use crate::model::resource::producer::Producer;
use crate::model::text::some_of;

#[derive(Clone, Default, Serialize)]
pub struct Scope {
    pub namespace: Namespaces,
    pub skipped_namespaces: BTreeSet<String>,
    /// A label selector, or empty.
    pub selector: String,
    pub secrets: Vec<&'static str>,
    pub workloads: Vec<&'static str>,
    pub skip_owned: bool,
    /// Whether the flags that were not given came from the installed secretwire.
    pub from_installation: bool,
}

impl Scope {
    pub fn of(policy: &Policy) -> Self {
        Self {
            secrets: policy.producers.iter().map(Producer::name).collect(),
            workloads: policy.workloads.iter().map(|kind| kind.info().plural).collect(),
            skip_owned: policy.skip_owned,
            ..Self::default()
        }
    }

    /// Such as "namespace shop", or "every namespace (except kube-system)".
    pub fn place(&self) -> String {
        let namespaces = if !self.namespace.is_all() {
            self.namespace.to_string()
        } else if self.skipped_namespaces.is_empty() {
            "every namespace".to_owned()
        } else {
            format!("every namespace (except {})", some_of(&self.skipped_namespaces))
        };
        if self.selector.is_empty() { namespaces } else { format!("{namespaces}, with labels {}", self.selector) }
    }

    /// Which Secrets and workloads count, as the flags would say it.
    pub fn coverage(&self) -> String {
        let skip_owned = if self.skip_owned { " --skip-owned" } else { "" };
        format!("--secrets {} --workloads {}{skip_owned}", self.secrets.join(","), self.workloads.join(","))
    }
}
