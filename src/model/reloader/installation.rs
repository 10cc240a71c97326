//! One Reloader, read from its Deployment's flags and variables.

use std::collections::BTreeMap;

use super::access::{AccessQuestion, ServiceAccount};
use super::version::Version;
use crate::model::resource::annotations::{Annotation, AnnotationKeys, is_valid_key, parse_bool};
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::namespaces::Namespaces;
use crate::model::resource::reloader_container::ReloaderContainer;
use crate::model::resource::selector::{Labels, Selector};

/// Reloader's flags that rename a key. Ours have the same names. The first five are v2's alone.
const RENAMING_FLAGS: [(&str, Annotation); 15] = [
    ("secret-exclude-annotation", Annotation::SecretExclude),
    ("configmap-exclude-annotation", Annotation::ConfigMapExclude),
    ("secretproviderclass-exclude-annotation", Annotation::ProviderExclude),
    ("secretproviderclass-auto-annotation", Annotation::ProviderAuto),
    ("secretproviderclass-annotation", Annotation::ProviderReload),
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
    Believed,
    /// Its rights are unknown. A command heeds its settings, and reports the doubt.
    Presumed,
    /// Its rights are unknown, and its settings are not used.
    Unverified,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Installation {
    pub id: Id,
    pub trust: Trust,
    pub version: Version,
    service_account: String,
    pub has_ready_pod: bool,
    pub keys: AnnotationKeys,
    pub auto_reload_all: bool,
    /// The kinds of workload that it restarts.
    pub kinds: Vec<Kind>,
    /// Empty when it watches the whole cluster.
    pub namespaces: Vec<String>,
    ignored_namespaces: Vec<String>,
    /// `None` when it cannot be read, as with `resource_selector`.
    namespace_selector: Option<Selector>,
    pub resource_selector: Option<Selector>,
    ignores_secrets: bool,
    /// It calls a webhook in place of restarting.
    only_notifies: bool,
}

impl Installation {
    /// As it describes itself, but for the keys that were declared to us.
    pub fn of(id: &Id, container: &ReloaderContainer, declared: &AnnotationKeys) -> Self {
        let version = Version::of_tag(&container.tag).unwrap_or(Version::NEWEST_V1);
        let flags = Flags::of(&container.words, if version.is_v2() { &container.variables } else { &[] });
        let mut namespaces = flags.list("namespaces");
        if namespaces.is_empty() && !container.watched_namespace.is_empty() {
            namespaces.push(container.watched_namespace.clone());
        }
        let is_on = |flag| flags.last(flag).and_then(parse_bool) == Some(true);
        let is_watched = |kind: &Kind| kind.workload_info().and_then(|info| info.reloader_flag).is_none_or(is_on);
        Self {
            id: id.clone(),
            trust: Trust::Believed,
            version,
            service_account: container.service_account.clone(),
            has_ready_pod: container.has_ready_pod,
            keys: flags.keys(declared),
            auto_reload_all: is_on("auto-reload-all"),
            kinds: Kind::wirable().filter(is_watched).collect(),
            namespaces,
            ignored_namespaces: flags.list("namespaces-to-ignore"),
            namespace_selector: flags.selector("namespace-selector"),
            resource_selector: flags.selector("resource-label-selector"),
            ignores_secrets: flags.list("resources-to-ignore").iter().any(|kind| kind.eq_ignore_ascii_case("secrets")),
            only_notifies: flags.last("webhook-url").is_some_and(|url| !url.is_empty()),
        }
    }

    /// One for each namespace that it names. One that names none lists the whole cluster, so it needs the right to.
    pub fn questions(&self) -> impl Iterator<Item = AccessQuestion> {
        let account = ServiceAccount { namespace: self.id.namespace.clone(), name: self.service_account.clone() };
        let watched = if self.ignores_secrets { "configmaps" } else { "secrets" };
        let named = self.namespaces.iter().cloned().map(Namespaces::One);
        let namespaces = named.chain(self.is_cluster_wide().then_some(Namespaces::All));
        namespaces.map(move |namespace| AccessQuestion { account: account.clone(), namespace, watched })
    }

    /// `namespaces` are those of some of its questions.
    pub fn confined(&self, trust: Trust, namespaces: Vec<String>) -> Self {
        Self { trust, namespaces: if self.is_cluster_wide() { Vec::new() } else { namespaces }, ..self.clone() }
    }

    /// Of those that count in a namespace, we write the keys of the lowest. Its pods have no bearing on that.
    pub fn rank(&self) -> impl Ord {
        let renames_pair =
            [Annotation::Search, Annotation::Match].iter().any(|pair_key| self.keys.renamed.contains_key(pair_key));
        (self.trust, !self.acts_on_secrets(), !self.is_cluster_wide(), renames_pair, &self.id)
    }

    pub fn counts(&self) -> bool {
        self.trust != Trust::Unverified
    }

    pub fn is_cluster_wide(&self) -> bool {
        self.namespaces.is_empty()
    }

    pub fn acts_on_secrets(&self) -> bool {
        !self.ignores_secrets && !self.only_notifies
    }

    /// Labels that are not known exclude nothing, and nor does a selector that cannot be read.
    pub fn watches(&self, namespace: &str, labels: Option<&Labels>) -> bool {
        let named = |names: &[String]| names.iter().any(|name| name == namespace);
        if !self.is_cluster_wide() {
            return named(&self.namespaces);
        }
        let selected =
            self.namespace_selector.as_ref().zip(labels).is_none_or(|(selector, labels)| selector.matches(labels));
        selected && !named(&self.ignored_namespaces)
    }

    pub fn may_select(&self, secret_labels: &Labels) -> bool {
        self.resource_selector.as_ref().is_none_or(|selector| selector.matches(secret_labels))
    }

    /// Whether `--auto-reload-all` is sure to take in a Secret with these labels, or with `None` any Secret.
    pub fn reloads_all(&self, secret_labels: Option<&Labels>) -> bool {
        let selects =
            |selector: &Selector| secret_labels.map_or(selector.is_empty(), |labels| selector.matches(labels));
        self.auto_reload_all && !self.has_unknown_namespaces() && self.resource_selector.as_ref().is_some_and(selects)
    }

    fn has_unknown_namespaces(&self) -> bool {
        self.is_cluster_wide() && self.namespace_selector.is_none()
    }

    /// What is not known about where it acts.
    pub fn doubt(&self) -> Option<&'static str> {
        if self.trust != Trust::Believed {
            Some(
                "whether it is a Reloader that may act, as no SubjectAccessReview could be made; \
                 name the real one's namespace with --reloader-namespaces",
            )
        } else if self.has_unknown_namespaces() {
            Some("which namespaces this Reloader watches, as its --namespace-selector cannot be read")
        } else if self.resource_selector.is_none() {
            Some("which Secrets this Reloader watches, as its --resource-label-selector cannot be read")
        } else {
            None
        }
    }
}

struct Flags<'a> {
    given: BTreeMap<&'a str, Vec<&'a str>>,
    /// Each stands in for the flag of its name, unless that is given.
    variables: &'a [(&'static str, String)],
}

impl<'a> Flags<'a> {
    fn of(words: &'a [String], variables: &'a [(&'static str, String)]) -> Self {
        let mut words = words.iter().map(String::as_str).peekable();
        let mut flags = BTreeMap::<_, Vec<_>>::new();
        while let Some(word) = words.next() {
            let Some(flag) = word.strip_prefix("--") else { continue };
            let (name, value) = flag
                .split_once('=')
                .unwrap_or_else(|| (flag, words.next_if(|next| !next.starts_with("--")).unwrap_or("true")));
            flags.entry(name).or_default().push(value);
        }
        Self { given: flags, variables }
    }

    fn values(&self, name: &str) -> Vec<&'a str> {
        let variable = name.to_uppercase().replace('-', "_");
        let from_variable = self.variables.iter().rfind(|(other, _)| *other == variable);
        self.given.get(name).cloned().unwrap_or_else(|| Vec::from_iter(from_variable.map(|(_, value)| value.as_str())))
    }

    fn last(&self, name: &str) -> Option<&'a str> {
        self.values(name).pop()
    }

    fn list(&self, name: &str) -> Vec<String> {
        let items = self.values(name).into_iter().flat_map(|value| value.split(','));
        items.map(|item| item.trim().trim_matches('"').to_owned()).filter(|item| !item.is_empty()).collect()
    }

    /// Reloader also takes `key:value`, and `key:*` or `key=*` for any value.
    fn selector(&self, name: &str) -> Option<Selector> {
        let term = |term: &String| match term.strip_suffix(":*").or(term.strip_suffix("=*")) {
            Some(key) if !key.contains(['=', ':']) => key.to_owned(),
            _ => term.replace(':', "="),
        };
        self.list(name).iter().map(term).collect::<Vec<_>>().join(",").parse().ok()
    }

    fn keys(&self, declared: &AnnotationKeys) -> AnnotationKeys {
        let mut keys = AnnotationKeys::default();
        for (flag, annotation) in RENAMING_FLAGS {
            if let Some(key) = self.last(flag).filter(|key| is_valid_key(key) && *key != annotation.usual_key()) {
                keys.renamed.insert(annotation, key.to_owned());
            }
        }
        keys.renamed.extend(declared.renamed.clone());
        if keys.clash().is_some() { declared.clone() } else { keys }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::fixture::reloader;

    fn find(container: Value) -> Option<Installation> {
        let workload =
            reloader(&[]).with(json!({"spec": {"template": {"spec": {"containers": [container]}}}})).workload();
        Some(Installation::of(&workload.id, workload.reloader.as_ref()?, &AnnotationKeys::default()))
    }

    fn with_flag(flag: &str) -> Installation {
        find(json!({"image": "stakater/reloader", "args": [flag]})).unwrap()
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
        assert!(installation.watches("c", Some(&labels)));
        assert!(!installation.watches("b", Some(&labels)));
        assert!(!installation.watches("c", Some(&Labels::new())));
    }

    #[test]
    fn only_v2_takes_its_flags_from_variables_and_a_flag_goes_first() {
        let env = json!([
            {"name": "AUTO_RELOAD_ALL", "value": "true"},
            {"name": "RESOURCES_TO_IGNORE", "value": "secrets"},
            {"name": "SECRET_EXCLUDE_ANNOTATION", "value": "acme.io/skip"},
        ]);
        let with = |tag: &str, args: Value| {
            find(json!({"image": format!("mirror:5000/stakater/reloader:{tag}@sha256:0"), "env": env, "args": args}))
                .unwrap()
        };
        let (v1, v2) = (with("v1.4.25", json!([])), with("v2.0.0", json!([])));
        assert!(!v1.auto_reload_all && v1.acts_on_secrets() && v1.keys.renamed.is_empty());
        assert!(v2.auto_reload_all && !v2.acts_on_secrets());
        assert_eq!(v2.keys.of(Annotation::SecretExclude), "acme.io/skip");
        assert!(!with("v2.0.0", json!(["--auto-reload-all=false"])).auto_reload_all);
    }

    #[test]
    fn a_star_asks_for_the_label_with_any_value() {
        let (with, without) = (Labels::from([("team".into(), "t".into())]), Labels::new());
        for selector in ["team=*", "team:*", "\"team=*\"", "team=*,!other", "team:t", "team"] {
            let installation = with_flag(&format!("--namespace-selector={selector}"));
            assert!(installation.watches("a", Some(&with)) && !installation.watches("a", Some(&without)), "{selector}");
            let installation = with_flag(&format!("--resource-label-selector={selector}"));
            assert!(installation.may_select(&with) && !installation.may_select(&without), "{selector}");
        }
    }

    #[test]
    fn a_selector_that_cannot_be_read_is_unknown() {
        for flag in ["--namespace-selector", "--resource-label-selector"] {
            for selector in ["$(TEAMS)", "size>3", "team!=*", "team==*", "team in (a"] {
                assert!(with_flag(&format!("{flag}={selector}")).doubt().unwrap().contains(flag), "{selector}");
            }
        }
    }

    #[test]
    fn a_namespaced_or_inert_reloader_covers_less() {
        let env = json!([{"name": "KUBERNETES_NAMESPACE", "valueFrom": {"fieldRef": {}}}]);
        let local = find(json!({"image": "stakater/reloader", "env": env})).unwrap();
        assert!(local.watches("shop", None) && !local.watches("tools", None));
        for flag in ["--resources-to-ignore=secrets", "--webhook-url=x"] {
            assert!(!with_flag(flag).acts_on_secrets());
        }
    }
}
