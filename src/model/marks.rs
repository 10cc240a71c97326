//! The annotations that mean something to Reloader or to us. A view keeps these and drops all others.

use std::collections::BTreeMap;

use super::raw::Strings;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    Search,
    Auto,
    SecretAuto,
    SecretReload,
    SecretExclude,
    ConfigMapAuto,
    ConfigMapReload,
    ProviderAuto,
    ProviderReload,
    Match,
    Ignore,
    PausePeriod,
    PausedAt,
    Wired,
    OptOut,
    Probe,
    Stamp,
    RotationCheck,
    RestartedAt,
}

const DEFAULT_KEYS: &[(Mark, &str)] = &[
    (Mark::Search, "reloader.stakater.com/search"),
    (Mark::Auto, "reloader.stakater.com/auto"),
    (Mark::SecretAuto, "secret.reloader.stakater.com/auto"),
    (Mark::SecretReload, "secret.reloader.stakater.com/reload"),
    (Mark::SecretExclude, "secrets.exclude.reloader.stakater.com/reload"),
    (Mark::ConfigMapAuto, "configmap.reloader.stakater.com/auto"),
    (Mark::ConfigMapReload, "configmap.reloader.stakater.com/reload"),
    (Mark::ProviderAuto, "secretproviderclass.reloader.stakater.com/auto"),
    (Mark::ProviderReload, "secretproviderclass.reloader.stakater.com/reload"),
    (Mark::Match, "reloader.stakater.com/match"),
    (Mark::Ignore, "reloader.stakater.com/ignore"),
    (Mark::PausePeriod, "deployment.reloader.stakater.com/pause-period"),
    (Mark::PausedAt, "deployment.reloader.stakater.com/paused-at"),
    (Mark::Wired, "secretwire.dev/wired"),
    (Mark::OptOut, "secretwire.dev/ignore"),
    (Mark::Probe, "secretwire.dev/verify"),
    (Mark::Stamp, "secretwire.dev/rotation"),
    (Mark::RotationCheck, "secretwire.dev/rotation-check"),
    (Mark::RestartedAt, "secretwire.dev/restarted-at"),
];

/// The annotation key of each mark: its usual one, unless Reloader was told another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Keys {
    pub renamed: BTreeMap<Mark, String>,
}

impl Keys {
    pub fn of(&self, mark: Mark) -> &str {
        self.renamed.get(&mark).map_or(DEFAULT_KEYS[mark as usize].1, String::as_str)
    }

    /// A key that two marks share.
    pub fn clash(&self) -> Option<&str> {
        let mut marks = DEFAULT_KEYS.iter().map(|&(mark, _)| mark);
        marks.find(|&mark| self.mark(self.of(mark)) != Some(mark)).map(|mark| self.of(mark))
    }

    pub fn mark(&self, key: &str) -> Option<Mark> {
        let is_usual = |&&(mark, usual): &&(Mark, &str)| usual == key && !self.renamed.contains_key(&mark);
        let renamed = || self.renamed.iter().find(|(_, renamed)| *renamed == key).map(|(&mark, _)| mark);
        DEFAULT_KEYS.iter().find(is_usual).map(|&(mark, _)| mark).or_else(renamed)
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
pub struct Marks(Vec<(Mark, Box<str>)>);

impl Marks {
    pub fn read(map: &Strings, keys: &Keys) -> Self {
        let mut marks: Vec<_> = map.pairs().filter_map(|(key, value)| Some((keys.mark(key)?, value.into()))).collect();
        marks.shrink_to_fit();
        Self(marks)
    }

    pub fn get(&self, mark: Mark) -> Option<&str> {
        self.iter().find(|&(other, _)| other == mark).map(|(_, value)| value)
    }

    pub fn has(&self, mark: Mark) -> bool {
        self.get(mark).is_some()
    }

    /// Exactly `true`, the only value that Reloader takes for `search`, `match` and `ignore`.
    pub fn is_set(&self, mark: Mark) -> bool {
        self.get(mark) == Some("true")
    }

    /// The value as Go's `strconv.ParseBool` reads it.
    pub fn flag(&self, mark: Mark) -> Option<bool> {
        parse_bool(self.get(mark)?)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Mark, &str)> {
        self.0.iter().map(|(mark, value)| (*mark, &**value))
    }

    pub fn put(&mut self, mark: Mark, value: Option<&str>) {
        self.0.retain(|(other, _)| *other != mark);
        self.0.extend(value.map(|value| (mark, value.into())));
    }

    pub fn disables_rotation_check(&self) -> bool {
        self.get(Mark::RotationCheck).is_some_and(|value| value.eq_ignore_ascii_case("disabled"))
    }

    /// Whether this half of the pair is one that we added.
    pub fn is_ours(&self, half: Mark) -> bool {
        self.is_set(Mark::Wired) && self.is_set(half)
    }

    /// The marks as their owner wrote them.
    pub fn without_ours(&self, half: Mark) -> Self {
        let mut marks = self.clone();
        if self.is_ours(half) {
            marks.put(half, None);
        }
        marks.put(Mark::Wired, None);
        marks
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
    fn every_mark_is_found_under_its_own_key() {
        let keys = Keys::default();
        for &(mark, key) in DEFAULT_KEYS {
            assert_eq!((keys.of(mark), keys.mark(key)), (key, Some(mark)));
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
