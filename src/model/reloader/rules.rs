//! Reloader's decision to restart a workload, from the workload's annotations.

use crate::model::reloader::pattern;
use crate::model::reloader::version::Version;
use crate::model::resource::annotations::{Annotation, Annotations};
use crate::model::resource::workload::Workload;

/// A type of object that Reloader watches. `search` and `auto` are shared by all three.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WatchedType {
    Secret,
    ConfigMap,
    SecretProviderClass,
}

impl WatchedType {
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

    pub fn exclude(self) -> Annotation {
        match self {
            Self::Secret => Annotation::SecretExclude,
            Self::ConfigMap => Annotation::ConfigMapExclude,
            Self::SecretProviderClass => Annotation::ProviderExclude,
        }
    }

    /// Those by which Reloader chooses the map to read.
    pub fn annotations(self) -> [Annotation; 4] {
        [Annotation::Search, Annotation::Auto, self.auto(), self.reload()]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AnnotationMap {
    Metadata,
    Template,
}

impl AnnotationMap {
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
    pub version: Version,
}

/// The list of Secrets that Reloader reads on a workload.
pub fn reload_list(workload: &Workload) -> Option<&str> {
    let maps = AnnotationMaps { metadata: &workload.annotations, template: &workload.template_annotations };
    maps.read_for(WatchedType::Secret).1.get(Annotation::SecretReload).filter(|_| workload.id.kind.is_wirable())
}

/// A workload's two annotation maps.
#[derive(Clone, Copy)]
pub struct AnnotationMaps<'a> {
    pub metadata: &'a Annotations,
    pub template: &'a Annotations,
}

impl<'a> AnnotationMaps<'a> {
    /// Reloader reads one map and never merges: the metadata, if it has any key for this type with any value.
    pub fn read_for(self, watched: WatchedType) -> (AnnotationMap, &'a Annotations) {
        if watched.annotations().iter().any(|&annotation| self.metadata.has(annotation)) {
            (AnnotationMap::Metadata, self.metadata)
        } else {
            (AnnotationMap::Template, self.template)
        }
    }

    /// The map whose exclude list for this type Reloader heeds.
    pub fn exclude_list_in(self, watched: WatchedType, version: Version) -> (AnnotationMap, &'a Annotations) {
        let (chosen, annotations) = self.read_for(watched);
        let is_template = if version.is_v2() {
            watched.annotations().iter().any(|&annotation| annotations.has(annotation))
        } else {
            version.reads_exclude_list_on_template() && !self.metadata.has(watched.exclude())
        };
        if is_template { (chosen, annotations) } else { (AnnotationMap::Metadata, self.metadata) }
    }

    /// Whether every object of this type restarts the workload, with or without `match`.
    pub fn has_auto_for(self, watched: WatchedType, version: Version) -> bool {
        let (_, annotations) = self.read_for(watched);
        let is_on =
            |auto| if version.is_v2() { annotations.is_set(auto) } else { annotations.flag(auto) == Some(true) };
        is_on(Annotation::Auto) || is_on(watched.auto())
    }

    /// For a Secret that is neither ignored nor excluded.
    pub fn rule(self, trigger: Trigger) -> Option<Rule> {
        let (_, annotations) = self.read_for(WatchedType::Secret);
        let autos = [Annotation::Auto, Annotation::SecretAuto];
        if annotations.get(Annotation::SecretReload).is_some_and(|list| pattern::matches(list, trigger.name)) {
            Some(Rule::ReloadList)
        } else if !trigger.referenced {
            None
        } else if annotations.is_set(Annotation::Search) && trigger.has_match {
            Some(Rule::SearchAndMatch)
        } else if self.has_auto_for(WatchedType::Secret, trigger.version) {
            Some(Rule::Auto)
        } else {
            let refuses = |value: &str| if trigger.version.is_v2() { value == "false" } else { !value.is_empty() };
            let is_refused = autos.iter().any(|&annotation| annotations.get(annotation).is_some_and(refuses));
            (trigger.auto_reload_all && !is_refused).then_some(Rule::AutoReloadAll)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixture::deployment;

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
            let version = Version::NEWEST_V1;
            let fires =
                |has_match| maps.rule(Trigger { name: "db", has_match, referenced: true, auto_reload_all, version });
            assert_eq!((fires(true).is_some(), fires(false).is_some()), (with, without), "{metadata} | {template}");
        }
    }
}
