//! Reloader's decision to restart a workload, and the settings that it depends on.

pub mod installation;
pub mod pattern;

use crate::model::reloader::installation::Installation;
use crate::model::resource::annotations::{Annotation, AnnotationKeys, Annotations};
use crate::model::resource::object::DecodeOptions;
use crate::model::resource::selector::Labels;

/// A type of object that Reloader watches. `search` and `auto` are shared by all three.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Watched {
    Secret,
    ConfigMap,
    SecretProviderClass,
}

impl Watched {
    pub const ALL: [Self; 3] = [Self::Secret, Self::ConfigMap, Self::SecretProviderClass];

    pub fn auto(self) -> Annotation {
        match self {
            Self::Secret => Annotation::SecretAuto,
            Self::ConfigMap => Annotation::ConfigMapAuto,
            Self::SecretProviderClass => Annotation::ProviderAuto,
        }
    }

    pub fn reload(self) -> Annotation {
        match self {
            Self::Secret => Annotation::SecretReload,
            Self::ConfigMap => Annotation::ConfigMapReload,
            Self::SecretProviderClass => Annotation::ProviderReload,
        }
    }

    pub fn annotations(self) -> [Annotation; 4] {
        [Annotation::Search, Annotation::Auto, self.auto(), self.reload()]
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Metadata,
    Template,
}

impl Place {
    pub fn path(self) -> &'static str {
        match self {
            Self::Metadata => "metadata.annotations",
            Self::Template => "spec.template.metadata.annotations",
        }
    }
}

/// The rule by which Reloader restarts a workload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    ReloadList,
    SearchAndMatch,
    Auto,
    AutoReloadAll,
}

/// A changed Secret, as far as Reloader's decision goes.
#[derive(Clone, Copy)]
pub struct Trigger<'a> {
    pub name: &'a str,
    pub has_match: bool,
    pub referenced: bool,
    pub auto_reload_all: bool,
}

/// A workload's two annotation maps.
#[derive(Clone, Copy)]
pub struct AnnotationMaps<'a> {
    pub metadata: &'a Annotations,
    pub template: &'a Annotations,
}

impl<'a> AnnotationMaps<'a> {
    /// Reloader reads one map and never merges: the metadata, if it has any key for this type with any value.
    pub fn read_for(self, watched: Watched) -> (Place, &'a Annotations) {
        if watched.annotations().iter().any(|&annotation| self.metadata.has(annotation)) {
            (Place::Metadata, self.metadata)
        } else {
            (Place::Template, self.template)
        }
    }

    /// For a Secret that is neither ignored nor excluded.
    pub fn rule(self, trigger: Trigger) -> Option<Rule> {
        let (_, annotations) = self.read_for(Watched::Secret);
        let autos = [Annotation::Auto, Annotation::SecretAuto];
        if annotations.get(Annotation::SecretReload).is_some_and(|list| pattern::matches(list, trigger.name)) {
            Some(Rule::ReloadList)
        } else if !trigger.referenced {
            None
        } else if annotations.is_set(Annotation::Search) && trigger.has_match {
            Some(Rule::SearchAndMatch)
        } else if autos.iter().any(|&annotation| annotations.flag(annotation) == Some(true)) {
            Some(Rule::Auto)
        } else {
            let undecided = autos.iter().all(|&annotation| annotations.get(annotation).is_none_or(str::is_empty));
            (trigger.auto_reload_all && undecided).then_some(Rule::AutoReloadAll)
        }
    }
}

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
    use crate::model::fixture::{World, deployment, reloader};

    #[test]
    fn decides_as_reloader_does() {
        // Metadata, template, --auto-reload-all, then the answer for a Secret with match and for one without.
        let table = [
            ("", "", false, false, false),
            ("search", "", false, true, false),
            ("", "search", false, true, false),
            ("search=True", "", false, false, false),
            ("", "auto", false, true, true),
            ("search", "auto", false, true, false),
            ("search", "reload=db", false, true, false),
            ("auto search", "", false, true, true),
            ("auto=false", "", true, false, false),
            ("auto=false search", "", true, true, false),
            ("", "auto=false", true, false, false),
            ("search", "auto=false", true, true, true),
            ("search=false", "auto", false, false, false),
            ("search=false", "", true, true, true),
            ("reload=other", "search", false, false, false),
            ("cm-auto", "search", false, true, false),
            ("auto=false secret-auto", "", false, true, true),
            ("search", "exclude=db", false, true, false),
        ];
        for (metadata, template, auto_reload_all, with, without) in table {
            let workload = deployment(metadata, template, &["db"]).workload();
            let maps = AnnotationMaps { metadata: &workload.annotations, template: &workload.template_annotations };
            let fires = |has_match| maps.rule(Trigger { name: "db", has_match, referenced: true, auto_reload_all });
            assert_eq!((fires(true).is_some(), fires(false).is_some()), (with, without), "{metadata} | {template}");
        }
    }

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
