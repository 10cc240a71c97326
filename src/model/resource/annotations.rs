//! The annotations that mean something to Reloader or to us. A view keeps these and drops all others.

mod renamed;

use std::collections::BTreeMap;

use strum::{EnumString, IntoStaticStr, VariantArray};

use self::renamed::{OtherView, Renamed};
use crate::model::resource::json::Strings;

/// Makes the enum from the rows, so that no annotation can lack its key.
macro_rules! annotations {
    ($($name:ident: $key:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, EnumString, IntoStaticStr, VariantArray)]
        pub enum Annotation {
            $(#[strum(serialize = $key)] $name,)*
        }
    };
}

impl Annotation {
    /// Its key, unless Reloader was told another.
    pub fn usual_key(self) -> &'static str {
        self.into()
    }
}

annotations! {
    Search: "reloader.stakater.com/search",
    Auto: "reloader.stakater.com/auto",
    SecretAuto: "secret.reloader.stakater.com/auto",
    SecretReload: "secret.reloader.stakater.com/reload",
    SecretExclude: "secrets.exclude.reloader.stakater.com/reload",
    ConfigMapAuto: "configmap.reloader.stakater.com/auto",
    ConfigMapReload: "configmap.reloader.stakater.com/reload",
    ConfigMapExclude: "configmaps.exclude.reloader.stakater.com/reload",
    ProviderAuto: "secretproviderclass.reloader.stakater.com/auto",
    ProviderReload: "secretproviderclass.reloader.stakater.com/reload",
    ProviderExclude: "secretproviderclasses.exclude.reloader.stakater.com/reload",
    Match: "reloader.stakater.com/match",
    Ignore: "reloader.stakater.com/ignore",
    RolloutStrategy: "reloader.stakater.com/rollout-strategy",
    PausePeriod: "deployment.reloader.stakater.com/pause-period",
    PausedAt: "deployment.reloader.stakater.com/paused-at",
    Wired: "secretwire.dev/wired",
    WiredKeys: "secretwire.dev/wired-keys",
    OptOut: "secretwire.dev/ignore",
    Probe: "secretwire.dev/verify",
    Stamp: "secretwire.dev/rotation",
    ReloadsFiles: "secretwire.dev/reloads-files",
    RotationCheck: "secretwire.dev/rotation-check",
    Accept: "secretwire.dev/accept",
    AcceptReason: "secretwire.dev/accept-reason",
    AcceptUntil: "secretwire.dev/accept-until",
    RestartBy: "secretwire.dev/restart-by",
    RestartFirst: "secretwire.dev/restart-first",
    RestartWindow: "secretwire.dev/restart-window",
    RestartedAt: "secretwire.dev/restarted-at",
    RestartedUnreadyAt: "secretwire.dev/restarted-unready-at",
}

/// The key of each annotation: its usual one, unless Reloader was told another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct AnnotationKeys {
    pub renamed: BTreeMap<Annotation, String>,
    /// Those of the other Reloaders that count in the same namespace. They are read, and never written.
    pub others: Vec<AnnotationKeys>,
}

impl AnnotationKeys {
    pub fn of(&self, annotation: Annotation) -> &str {
        self.renamed.get(&annotation).map_or(annotation.usual_key(), String::as_str)
    }

    /// A key that two annotations share.
    pub fn clash(&self) -> Option<&str> {
        let mut annotations = Annotation::VARIANTS.iter().copied();
        annotations
            .find(|&annotation| self.annotation(self.of(annotation)) != Some(annotation))
            .map(|annotation| self.of(annotation))
    }

    pub fn annotation(&self, key: &str) -> Option<Annotation> {
        match key.parse().ok() {
            Some(annotation) if !self.renamed.contains_key(&annotation) => Some(annotation),
            _ => self.renamed.iter().find(|(_, renamed)| *renamed == key).map(|(&annotation, _)| annotation),
        }
    }
}

/// Whether the API server accepts this as an annotation key. A patch with any other would fail the user's request.
pub fn is_valid_key(key: &str) -> bool {
    let edged = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.ends_with(|c: char| c.is_ascii_alphanumeric())
    };
    let made_of = |text: &str, extra: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c));
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    let is_domain = |prefix: &str| prefix.len() <= 253 && prefix.split('.').all(|l| edged(l) && made_of(l, "-"));
    name.len() <= 63 && edged(name) && made_of(name, "-_.") && prefix.is_none_or(is_domain)
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Annotations {
    known: Vec<(Annotation, Box<str>)>,
    renamed: Option<Box<Renamed>>,
}

static NONE: Annotations = Annotations { known: Vec::new(), renamed: None };

impl Annotations {
    pub fn read(map: &Strings, keys: &AnnotationKeys) -> Self {
        let mut known: Vec<_> =
            map.pairs().filter_map(|(key, value)| Some((keys.annotation(key)?, value.into()))).collect();
        known.shrink_to_fit();
        let annotations = Self { known, renamed: None };
        Self { renamed: Renamed::read(map, keys, &annotations), ..annotations }
    }

    /// As each of the keys' `others` reads them. It is empty where they all find nothing.
    pub fn other_views(&self) -> &[OtherView] {
        self.renamed.as_ref().map_or(&[], |renamed| &renamed.views)
    }

    /// As the Reloader reads them whose keys are at this place among the `others`.
    pub fn read_by_other(&self, place: usize) -> &Self {
        self.other_views().get(place).map_or(&NONE, |view| &view.annotations)
    }

    /// As each Reloader that counts reads them, beginning with the one whose keys we write.
    pub fn all_views(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.other_views().iter().map(|view| &view.annotations))
    }

    /// The keys other than the present one under which `search` or `match` is ours.
    pub fn former_keys(&self, pair_key: Annotation) -> impl Iterator<Item = &str> {
        let former = self.renamed.iter().flat_map(|renamed| &renamed.former_keys);
        former.filter(move |(of, _)| *of == pair_key).map(|(_, key)| &**key)
    }

    pub fn get(&self, annotation: Annotation) -> Option<&str> {
        self.iter().find(|&(other, _)| other == annotation).map(|(_, value)| value)
    }

    pub fn has(&self, annotation: Annotation) -> bool {
        self.get(annotation).is_some()
    }

    /// Exactly `true`, the only value that Reloader takes for `search`, `match` and `ignore`.
    pub fn is_set(&self, annotation: Annotation) -> bool {
        self.get(annotation) == Some("true")
    }

    /// The entries of a list of names, such as the exclude list.
    pub fn names(&self, annotation: Annotation) -> impl Iterator<Item = &str> {
        self.get(annotation).unwrap_or_default().split(',').map(str::trim).filter(|name| !name.is_empty())
    }

    pub fn lists(&self, annotation: Annotation, name: &str) -> bool {
        self.names(annotation).any(|listed| listed == name)
    }

    /// The value as Go's `strconv.ParseBool` reads it.
    pub fn flag(&self, annotation: Annotation) -> Option<bool> {
        parse_bool(self.get(annotation)?)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Annotation, &str)> {
        self.known.iter().map(|(annotation, value)| (*annotation, &**value))
    }

    pub fn put(&mut self, annotation: Annotation, value: Option<&str>) {
        self.known.retain(|(other, _)| *other != annotation);
        self.known.extend(value.map(|value| (annotation, value.into())));
    }

    /// Those that `other` does not have, with any value.
    pub fn without(&self, other: &Self) -> Self {
        let known = self.known.iter().filter(|(annotation, _)| !other.has(*annotation)).cloned().collect();
        Self { known, renamed: self.renamed.clone() }
    }

    pub fn reloads_files(&self) -> bool {
        self.flag(Annotation::ReloadsFiles) == Some(true)
    }

    pub fn disables_rotation_check(&self) -> bool {
        self.get(Annotation::RotationCheck).is_some_and(|value| value.eq_ignore_ascii_case("disabled"))
    }

    /// Whether `secretwire.dev/ignore` is on.
    pub fn is_ignored(&self) -> bool {
        self.flag(Annotation::OptOut) == Some(true)
    }

    /// Whether this `search` or `match` is one that we added.
    pub fn is_ours(&self, pair_key: Annotation) -> bool {
        let is_anothers = self.renamed.as_ref().is_some_and(|renamed| renamed.not_ours.contains(&pair_key));
        self.is_set(Annotation::Wired) && self.is_set(pair_key) && !is_anothers
    }

    /// The annotations as their owner wrote them.
    pub fn without_ours(&self, pair_key: Annotation) -> Self {
        let mut annotations = self.clone();
        if self.is_ours(pair_key) {
            annotations.put(pair_key, None);
        }
        annotations.put(Annotation::Wired, None);
        for view in annotations.renamed.iter_mut().flat_map(|renamed| &mut renamed.views) {
            view.annotations = view.annotations.without_ours(pair_key);
        }
        annotations
    }
}

pub fn parse_bool(value: &str) -> Option<bool> {
    match value {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(false),
        _ => None,
    }
}

/// Whether whoever wrote this value meant "yes".
pub fn looks_true(value: &str) -> bool {
    let word = value.trim_matches(|c: char| c.is_whitespace() || c == '"' || c == '\'');
    ["true", "t", "1", "yes", "y", "on", "enable", "enabled"].iter().any(|yes| word.eq_ignore_ascii_case(yes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_annotation_is_found_under_its_own_key() {
        let keys = AnnotationKeys::default();
        for &annotation in Annotation::VARIANTS {
            let key = annotation.usual_key();
            assert_eq!((keys.of(annotation), keys.annotation(key)), (key, Some(annotation)));
            assert!(is_valid_key(key));
        }
    }

    #[test]
    fn keys_that_the_api_server_refuses_are_invalid() {
        for key in ["", "/a", "a/", "a/b/c", "a b", "-a", "a..b/c", "a_b/c", "é", &"a".repeat(64)] {
            assert!(!is_valid_key(key), "{key}");
        }
    }
}
