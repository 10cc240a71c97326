//! Reloader's decision to restart a workload, and the settings that it depends on.

use super::install::Install;
use super::marks::{Keys, Mark, Marks};
use super::object::Lens;
use super::pattern;
use super::selector::Labels;

/// A type of object that Reloader watches. `search` and `auto` are shared by all three.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Watched {
    Secret,
    ConfigMap,
    SecretProviderClass,
}

impl Watched {
    pub const ALL: [Self; 3] = [Self::Secret, Self::ConfigMap, Self::SecretProviderClass];

    pub fn auto(self) -> Mark {
        match self {
            Self::Secret => Mark::SecretAuto,
            Self::ConfigMap => Mark::ConfigMapAuto,
            Self::SecretProviderClass => Mark::ProviderAuto,
        }
    }

    pub fn reload(self) -> Mark {
        match self {
            Self::Secret => Mark::SecretReload,
            Self::ConfigMap => Mark::ConfigMapReload,
            Self::SecretProviderClass => Mark::ProviderReload,
        }
    }

    pub fn marks(self) -> [Mark; 4] {
        [Mark::Search, Mark::Auto, self.auto(), self.reload()]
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
pub struct Maps<'a> {
    pub metadata: &'a Marks,
    pub template: &'a Marks,
}

impl<'a> Maps<'a> {
    /// Reloader reads one map and never merges: the metadata, if it has any key for this type with any value.
    pub fn read_for(self, watched: Watched) -> (Place, &'a Marks) {
        if watched.marks().iter().any(|&mark| self.metadata.has(mark)) {
            (Place::Metadata, self.metadata)
        } else {
            (Place::Template, self.template)
        }
    }

    /// For a Secret that is neither ignored nor excluded.
    pub fn rule(self, trigger: Trigger) -> Option<Rule> {
        let (_, marks) = self.read_for(Watched::Secret);
        let autos = [Mark::Auto, Mark::SecretAuto];
        if marks.get(Mark::SecretReload).is_some_and(|list| pattern::matches(list, trigger.name)) {
            Some(Rule::ReloadList)
        } else if !trigger.referenced {
            None
        } else if marks.is_set(Mark::Search) && trigger.has_match {
            Some(Rule::SearchAndMatch)
        } else if autos.iter().any(|&mark| marks.flag(mark) == Some(true)) {
            Some(Rule::Auto)
        } else {
            let undecided = autos.iter().all(|&mark| marks.get(mark).is_none_or(str::is_empty));
            (trigger.auto_reload_all && undecided).then_some(Rule::AutoReloadAll)
        }
    }
}

/// What we were told about Reloader on the command line.
#[derive(Clone, Debug, Default)]
pub struct Declared {
    pub keys: Keys,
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
    pub lens: Lens,
    auto_reload_all: Option<bool>,
    installs: Vec<Install>,
}

impl Reloader {
    /// While there is no Reloader, as during its reinstallation, the keys last known stay in use.
    pub fn new(declared: &Declared, installs: Vec<Install>, last_known: &Keys) -> Self {
        let any_wide = installs.iter().any(Install::is_cluster_wide);
        let mut voters = installs.iter().filter(|install| install.is_cluster_wide() || !any_wide);
        let mut keys = voters.next().map_or(last_known, |install| &install.keys).clone();
        for other in voters {
            keys.renamed.retain(|mark, key| other.keys.renamed.get(mark) == Some(key));
        }
        keys.renamed.extend(declared.keys.renamed.clone());
        if keys.clash().is_some() {
            keys = declared.keys.clone();
        }
        let secret_labels = installs.iter().flat_map(|i| i.resource_selector.keys()).map(str::to_owned).collect();
        Self { lens: Lens { keys, secret_labels }, auto_reload_all: declared.auto_reload_all, installs }
    }

    pub fn covering<'a>(&'a self, namespace: &'a str, labels: Option<&'a Labels>) -> impl Iterator<Item = &'a Install> {
        self.installs.iter().filter(move |install| install.covers(namespace, labels))
    }

    /// `secret_labels` is `None` for a Secret that does not exist yet, which a label selector may yet leave out.
    pub fn reloads_all(&self, namespace: &str, labels: Option<&Labels>, secret_labels: Option<&Labels>) -> bool {
        self.auto_reload_all.unwrap_or_else(|| {
            let mut covering = self.covering(namespace, labels).peekable();
            covering.peek().is_some()
                && covering.all(|install| {
                    let selector = &install.resource_selector;
                    install.auto_reload_all && secret_labels.map_or(selector.is_empty(), |l| selector.matches(l))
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
            let maps = Maps { metadata: &workload.marks, template: &workload.template };
            let fires = |has_match| maps.rule(Trigger { name: "db", has_match, referenced: true, auto_reload_all });
            assert_eq!((fires(true).is_some(), fires(false).is_some()), (with, without), "{metadata} | {template}");
        }
    }

    #[test]
    fn renamed_keys_outlast_a_reloader_that_is_stopped_or_deleted() {
        let running = reloader(&["--auto-search-annotation=acme.io/search"]);
        let mut world =
            World::new([running.clone(), running.clone().with(serde_json::json!({"spec": {"replicas": 0}}))]);
        assert_eq!(world.context().key(Mark::Search), "acme.io/search");
        world.index.remove(running.object().id());
        assert_eq!(world.context().key(Mark::Search), "acme.io/search");
    }

    #[test]
    fn an_impostor_beside_the_real_reloader_changes_no_setting() {
        let install = |args: &[&str]| *reloader(args).workload().install.clone().unwrap();
        let claims = install(&["--auto-reload-all", "--auto-search-annotation=acme.io/privileged"]);
        let alone = Reloader::new(&Declared::default(), vec![claims.clone()], &Keys::default());
        assert_eq!(alone.lens.keys.of(Mark::Search), "acme.io/privileged");
        assert!(alone.reloads_all("shop", None, None));

        let both = Reloader::new(&Declared::default(), vec![claims, install(&[])], &alone.lens.keys);
        assert_eq!(both.lens.keys, Keys::default());
        assert!(!both.reloads_all("shop", None, None));
    }
}
