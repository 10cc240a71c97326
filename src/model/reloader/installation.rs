//! A running Reloader, read from its Deployment's flags and variables.

use std::collections::BTreeMap;

use crate::model::resource::annotations::{Annotation, AnnotationKeys, is_valid_key, parse_bool};
use crate::model::resource::kind::Kind;
use crate::model::resource::reloader_container::ReloaderContainer;
use crate::model::resource::selector::{Labels, Selector};

/// Reloader's flags that rename a key. Ours have the same names.
const RENAMING_FLAGS: [(&str, Annotation); 10] = [
    ("auto-search-annotation", Annotation::Search),
    ("search-match-annotation", Annotation::Match),
    ("auto-annotation", Annotation::Auto),
    ("secret-auto-annotation", Annotation::SecretAuto),
    ("secret-annotation", Annotation::SecretReload),
    ("configmap-auto-annotation", Annotation::ConfigMapAuto),
    ("configmap-annotation", Annotation::ConfigMapReload),
    ("ignore-annotation", Annotation::Ignore),
    ("pause-deployment-annotation", Annotation::PausePeriod),
    ("pause-deployment-time-annotation", Annotation::PausedAt),
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Installation {
    pub keys: AnnotationKeys,
    pub auto_reload_all: bool,
    /// The kinds of workload that it restarts.
    pub kinds: Vec<Kind>,
    /// Empty when it watches the whole cluster.
    namespaces: Vec<String>,
    ignored_namespaces: Vec<String>,
    namespace_selector: Selector,
    pub resource_selector: Selector,
    /// It has no replicas, ignores Secrets, or calls a webhook in place of restarting.
    inert: bool,
}

impl Installation {
    pub fn of(container: &ReloaderContainer) -> Self {
        let flags = Flags::of(&container.words);
        let mut namespaces = flags.list("namespaces");
        if namespaces.is_empty() && !container.watched_namespace.is_empty() {
            namespaces.push(container.watched_namespace.clone());
        }
        let is_on = |flag| flags.last(flag).and_then(parse_bool) == Some(true);
        let is_watched = |kind: &Kind| kind.workload_info().and_then(|info| info.reloader_flag).is_none_or(is_on);
        let renamed = RENAMING_FLAGS.iter().filter_map(|&(flag, annotation)| {
            let key = flags.last(flag).filter(|key| is_valid_key(key) && *key != annotation.usual_key())?;
            Some((annotation, key.to_owned()))
        });
        Self {
            keys: AnnotationKeys { renamed: renamed.collect() },
            auto_reload_all: is_on("auto-reload-all"),
            kinds: Kind::wirable().filter(is_watched).collect(),
            namespaces,
            ignored_namespaces: flags.list("namespaces-to-ignore"),
            namespace_selector: flags.selector("namespace-selector"),
            resource_selector: flags.selector("resource-label-selector"),
            inert: !container.has_replicas
                || flags.last("webhook-url").is_some_and(|url| !url.is_empty())
                || flags.list("resources-to-ignore").iter().any(|kind| kind.eq_ignore_ascii_case("secrets")),
        }
    }

    pub fn is_cluster_wide(&self) -> bool {
        self.namespaces.is_empty()
    }

    /// Whether it restarts workloads in this namespace. Labels that are not known exclude nothing.
    pub fn covers(&self, namespace: &str, labels: Option<&Labels>) -> bool {
        let named = |names: &[String]| names.iter().any(|name| name == namespace);
        let selected = || labels.is_none_or(|labels| self.namespace_selector.matches(labels));
        !self.inert
            && (named(&self.namespaces) || (self.is_cluster_wide() && !named(&self.ignored_namespaces) && selected()))
    }
}

struct Flags<'a>(BTreeMap<&'a str, Vec<&'a str>>);

impl<'a> Flags<'a> {
    fn of(words: &'a [String]) -> Self {
        let mut words = words.iter().map(String::as_str).peekable();
        let mut flags = BTreeMap::<_, Vec<_>>::new();
        while let Some(word) = words.next() {
            let Some(flag) = word.strip_prefix("--") else { continue };
            let (name, value) = flag
                .split_once('=')
                .unwrap_or_else(|| (flag, words.next_if(|next| !next.starts_with("--")).unwrap_or("true")));
            flags.entry(name).or_default().push(value);
        }
        Self(flags)
    }

    fn last(&self, name: &str) -> Option<&'a str> {
        self.0.get(name)?.last().copied()
    }

    fn list(&self, name: &str) -> Vec<String> {
        let items = self.0.get(name).into_iter().flatten().flat_map(|value| value.split(','));
        items.map(|item| item.trim().trim_matches('"').to_owned()).filter(|item| !item.is_empty()).collect()
    }

    /// Reloader also takes `key:value`, and `key:*` for any value.
    fn selector(&self, name: &str) -> Selector {
        let terms: Vec<_> = self.list(name).iter().map(|term| term.trim_end_matches(":*").replace(':', "=")).collect();
        terms.join(",").parse().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn find(container: Value) -> Option<Installation> {
        ReloaderContainer::find("tools", &[serde_json::from_value(container).unwrap()], true)
            .as_ref()
            .map(Installation::of)
    }

    #[test]
    fn other_reloaders_are_not_stakaters() {
        assert!(find(json!({"image": "mirror:5000/stakater/reloader:v1@sha256:0"})).is_some());
        assert!(find(json!({"image": "prometheus-operator/prometheus-config-reloader:v1"})).is_none());
    }

    #[test]
    fn flags_are_read_in_both_spellings() {
        let args = json!([
            "--auto-reload-all",
            "--auto-search-annotation",
            "acme.io/search",
            "--namespaces-to-ignore=a,b",
            "--namespace-selector=team:*,tier in (x,y)",
            "--search-match-annotation=not a key"
        ]);
        let installation = find(json!({"image": "stakater/reloader", "args": args})).unwrap();
        assert!(installation.auto_reload_all);
        assert_eq!(installation.keys.renamed, BTreeMap::from([(Annotation::Search, "acme.io/search".to_owned())]));
        let labels = Labels::from([("team".into(), "t".into()), ("tier".into(), "y".into())]);
        assert!(installation.covers("c", Some(&labels)));
        assert!(!installation.covers("b", Some(&labels)));
        assert!(!installation.covers("c", Some(&Labels::new())));
    }

    #[test]
    fn a_namespaced_or_inert_reloader_covers_less() {
        let env = json!([{"name": "KUBERNETES_NAMESPACE", "valueFrom": {"fieldRef": {}}}]);
        let local = find(json!({"image": "stakater/reloader", "env": env})).unwrap();
        assert!(local.covers("tools", None) && !local.covers("shop", None));
        for flag in ["--resources-to-ignore=secrets", "--webhook-url=x"] {
            assert!(!find(json!({"image": "stakater/reloader", "args": [flag]})).unwrap().covers("shop", None));
        }
    }
}
