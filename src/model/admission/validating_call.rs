//! Whether the API server calls the validating webhook after the mutating one. A second call costs as much as the
//! first, so the manifests ask for it only where a request may be denied, and elsewhere the mutating call validates.
//!
//! The answer comes from the live ValidatingWebhookConfiguration and not from a flag, because the configuration and
//! the program change at different moments in an upgrade.

use serde_json::Value;

use crate::model::resource::kind::Kind;
use crate::model::resource::selector::{Labels, Selector};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ValidatingCall {
    Follows,
    Skipped,
    /// The configuration does not exist, or it or the namespace could not be read.
    Unknown,
}

#[derive(Debug, Default)]
pub enum ValidatingConfiguration {
    #[default]
    Unknown,
    /// Each kind that has a webhook, with that webhook's `namespaceSelector`.
    Read(Vec<(Kind, Selector)>),
}

impl ValidatingConfiguration {
    /// `None` when the cluster has no such configuration. Whoever deletes it wants denials to end, so the mutating
    /// call does not take them over.
    pub fn of(configuration: Option<&Value>) -> Self {
        let Some(configuration) = configuration else { return Self::Unknown };
        let mut selectors = Vec::new();
        for webhook in items(&configuration["webhooks"]) {
            let resources: Vec<_> = items(&webhook["rules"]).flat_map(|rule| items(&rule["resources"])).collect();
            for kind in Kind::wirable().chain([Kind::Secret]) {
                if resources.iter().any(|resource| **resource == kind.info().plural) {
                    selectors.push((kind, Selector::from_json(&webhook["namespaceSelector"])));
                }
            }
        }
        Self::Read(selectors)
    }

    /// `labels` are the namespace's.
    pub fn call_for(&self, kind: Kind, labels: Option<&Labels>) -> ValidatingCall {
        let (Self::Read(selectors), Some(labels)) = (self, labels) else { return ValidatingCall::Unknown };
        if selectors.iter().any(|(selected, selector)| *selected == kind && selector.matches(labels)) {
            ValidatingCall::Follows
        } else {
            ValidatingCall::Skipped
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
