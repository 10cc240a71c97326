//! stakater/Reloader: its rules, and the settings of the installations found in a cluster.

mod go_regex;
pub mod installation;
pub mod pattern;
pub mod rules;

use crate::model::reloader::installation::Installation;
use crate::model::resource::annotations::AnnotationKeys;
use crate::model::resource::object::DecodeOptions;
use crate::model::resource::selector::Labels;

/// What we were told about Reloader on the command line.
#[derive(Clone, Debug, Default)]
pub struct Declared {
    pub keys: AnnotationKeys,
    pub auto_reload_all: Option<bool>,
    /// The only namespaces in which to believe a Reloader Deployment. Empty means any.
    pub namespaces: Vec<String>,
}

/// Reloader's settings: those declared, and for the rest, those discovered.
///
/// Anyone who can create a Deployment can pose as Reloader. So a discovered setting counts only when every
/// Reloader concerned has it, and an impostor beside the real one can bring back nothing but the default.
#[derive(Debug, Default, PartialEq)]
pub struct Reloader {
    pub decode_options: DecodeOptions,
    auto_reload_all: Option<bool>,
    installations: Vec<Installation>,
}

impl Reloader {
    /// While there is no Reloader, as during its reinstallation, the keys last known stay in use.
    pub fn new(declared: &Declared, installations: Vec<Installation>, last_known: &AnnotationKeys) -> Self {
        let any_wide = installations.iter().any(Installation::is_cluster_wide);
        let mut voters = installations.iter().filter(|installation| installation.is_cluster_wide() || !any_wide);
        let mut keys = voters.next().map_or(last_known, |installation| &installation.keys).clone();
        for other in voters {
            keys.renamed.retain(|annotation, key| other.keys.renamed.get(annotation) == Some(key));
        }
        keys.renamed.extend(declared.keys.renamed.clone());
        if keys.clash().is_some() {
            keys = declared.keys.clone();
        }
        let secret_labels = installations.iter().flat_map(|i| i.resource_selector.keys()).map(str::to_owned).collect();
        Self {
            decode_options: DecodeOptions { keys, secret_labels },
            auto_reload_all: declared.auto_reload_all,
            installations,
        }
    }

    pub fn covering<'a>(
        &'a self,
        namespace: &'a str,
        labels: Option<&'a Labels>,
    ) -> impl Iterator<Item = &'a Installation> {
        self.installations.iter().filter(move |installation| installation.covers(namespace, labels))
    }

    /// `secret_labels` is `None` for a Secret that does not exist yet, which a label selector may yet leave out.
    pub fn reloads_all(&self, namespace: &str, labels: Option<&Labels>, secret_labels: Option<&Labels>) -> bool {
        self.auto_reload_all.unwrap_or_else(|| {
            let mut covering = self.covering(namespace, labels).peekable();
            covering.peek().is_some()
                && covering.all(|installation| {
                    let selector = &installation.resource_selector;
                    installation.auto_reload_all && secret_labels.map_or(selector.is_empty(), |l| selector.matches(l))
                })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixture::{World, reloader};
    use crate::model::resource::annotations::Annotation;

    #[test]
    fn renamed_keys_outlast_a_reloader_that_is_stopped_or_deleted() {
        let running = reloader(&["--auto-search-annotation=acme.io/search"]);
        let mut world =
            World::new([running.clone(), running.clone().with(serde_json::json!({"spec": {"replicas": 0}}))]);
        assert_eq!(world.context().key(Annotation::Search), "acme.io/search");
        world.index.remove(running.object().id());
        assert_eq!(world.context().key(Annotation::Search), "acme.io/search");
    }

    #[test]
    fn an_impostor_beside_the_real_reloader_changes_no_setting() {
        let installation = |args: &[&str]| Installation::of(reloader(args).workload().reloader.as_ref().unwrap());
        let claims = installation(&["--auto-reload-all", "--auto-search-annotation=acme.io/privileged"]);
        let alone = Reloader::new(&Declared::default(), vec![claims.clone()], &AnnotationKeys::default());
        assert_eq!(alone.decode_options.keys.of(Annotation::Search), "acme.io/privileged");
        assert!(alone.reloads_all("shop", None, None));

        let both = Reloader::new(&Declared::default(), vec![claims, installation(&[])], &alone.decode_options.keys);
        assert_eq!(both.decode_options.keys, AnnotationKeys::default());
        assert!(!both.reloads_all("shop", None, None));
    }
}
