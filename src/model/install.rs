//! A running Reloader, read from its Deployment's flags and variables.

use std::collections::BTreeMap;

use super::marks::{Keys, Mark, is_valid_key, parse_bool};
use super::reference::Container;
use super::selector::{Labels, Selector};
use super::variables::Name;

/// Reloader's flags that rename a key. Ours have the same names.
const RENAMING_FLAGS: [(&str, Mark); 10] = [
    ("auto-search-annotation", Mark::Search),
    ("search-match-annotation", Mark::Match),
    ("auto-annotation", Mark::Auto),
    ("secret-auto-annotation", Mark::SecretAuto),
    ("secret-annotation", Mark::SecretReload),
    ("configmap-auto-annotation", Mark::ConfigMapAuto),
    ("configmap-annotation", Mark::ConfigMapReload),
    ("ignore-annotation", Mark::Ignore),
    ("pause-deployment-annotation", Mark::PausePeriod),
    ("pause-deployment-time-annotation", Mark::PausedAt),
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Install {
    pub keys: Keys,
    pub auto_reload_all: bool,
    pub argo_rollouts: bool,
    /// Empty when it watches the whole cluster.
    namespaces: Vec<String>,
    ignored_namespaces: Vec<String>,
    namespace_selector: Selector,
    pub resource_selector: Selector,
    /// It has no replicas, ignores Secrets, or calls a webhook in place of restarting.
    inert: bool,
}

impl Install {
    pub fn find(namespace: &str, containers: &[Container], runs: bool) -> Option<Self> {
        let container = containers.iter().find(|container| is_reloader(container))?;
        let flags = Flags::of(container);
        let mut namespaces = flags.list("namespaces");
        if namespaces.is_empty() {
            let variable = container.env.get(Name::WatchedNamespace);
            // The chart fills this from the downward API.
            let watched = variable.map(|v| if v.value_from.is_some() { namespace } else { v.value.as_str() });
            namespaces.extend(watched.filter(|name| !name.is_empty()).map(str::to_owned));
        }
        let renamed = RENAMING_FLAGS.iter().filter_map(|&(flag, mark)| {
            let key = flags.last(flag).filter(|key| is_valid_key(key) && *key != Keys::default().of(mark))?;
            Some((mark, key.to_owned()))
        });
        Some(Self {
            keys: Keys { renamed: renamed.collect() },
            auto_reload_all: flags.last("auto-reload-all").and_then(parse_bool) == Some(true),
            argo_rollouts: flags.last("is-Argo-Rollouts").and_then(parse_bool) == Some(true),
            namespaces,
            ignored_namespaces: flags.list("namespaces-to-ignore"),
            namespace_selector: flags.selector("namespace-selector"),
            resource_selector: flags.selector("resource-label-selector"),
            inert: !runs
                || flags.last("webhook-url").is_some_and(|url| !url.is_empty())
                || flags.list("resources-to-ignore").iter().any(|kind| kind.eq_ignore_ascii_case("secrets")),
        })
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

fn is_reloader(container: &Container) -> bool {
    let repository = container.image.split('@').next().unwrap_or_default();
    let (path, last) = repository.rsplit_once('/').unwrap_or(("", repository));
    let named = last.split(':').next() == Some("reloader") && path.ends_with("stakater");
    // A mirrored image may have any name, but Reloader's chart always sets this.
    named || container.env.get(Name::OwnNamespace).is_some()
}

struct Flags<'a>(BTreeMap<&'a str, Vec<&'a str>>);

impl<'a> Flags<'a> {
    fn of(container: &'a Container) -> Self {
        let mut words = container.command.iter().chain(container.args.iter()).map(|word| word.as_str()).peekable();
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

    fn find(container: Value) -> Option<Install> {
        Install::find("tools", &[serde_json::from_value(container).unwrap()], true)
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
        let install = find(json!({"image": "stakater/reloader", "args": args})).unwrap();
        assert!(install.auto_reload_all);
        assert_eq!(install.keys.renamed, BTreeMap::from([(Mark::Search, "acme.io/search".to_owned())]));
        let labels = Labels::from([("team".into(), "t".into()), ("tier".into(), "y".into())]);
        assert!(install.covers("c", Some(&labels)));
        assert!(!install.covers("b", Some(&labels)));
        assert!(!install.covers("c", Some(&Labels::new())));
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
