//! The flags that say which Secrets and workloads are covered, and how Reloader is set up.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::values::{choice, parse_duration};
use crate::model::policy::{Inject, Policy, Restarts, Validate};
use crate::model::reloader::Declared;
use crate::model::resource::annotations::{Annotation, AnnotationKeys, is_valid_key};
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::producer::Producer;
use crate::model::resource::selector::Selector;
use crate::model::text::shell_word;

static DEFAULT_WORKLOADS: LazyLock<String> = LazyLock::new(|| {
    let is_default = |kind: &Kind| kind.is_covered_by_default();
    plurals(Kind::wirable().filter(is_default))
});

fn plurals(kinds: impl Iterator<Item = Kind>) -> String {
    kinds.map(|kind| kind.info().plural).collect::<Vec<_>>().join(",")
}

/// Takes a kind's plural or its name.
fn workload_kind() -> impl TypedValueParser<Value = Kind> {
    let values = Kind::wirable().map(|kind| PossibleValue::new(kind.info().plural).alias(kind.name()));
    PossibleValuesParser::new(values).try_map(|word| {
        let is_named =
            |kind: &Kind| [kind.info().plural, kind.name()].iter().any(|name| name.eq_ignore_ascii_case(&word));
        Kind::wirable().find(is_named).ok_or("no kind of workload")
    })
}

#[derive(clap::Args)]
#[command(next_help_heading = "Coverage")]
pub struct Coverage {
    /// Whose Secrets count as managed
    #[arg(long, env = "SECRETWIRE_SECRETS", value_delimiter = ',', default_value = "eso", value_name = "LIST")]
    #[arg(value_parser = choice::<Producer>())]
    secrets: Vec<Producer>,
    /// The kinds of workload to cover
    #[arg(long, env = "SECRETWIRE_WORKLOADS", value_delimiter = ',', ignore_case = true, value_name = "LIST")]
    #[arg(default_value = DEFAULT_WORKLOADS.as_str(), value_parser = workload_kind())]
    workloads: Vec<Kind>,
    /// Leave out workloads that a controller owns
    #[arg(long, env = "SECRETWIRE_SKIP_OWNED")]
    skip_owned: bool,
    /// Namespaces to leave out, besides kube-system and secretwire's own
    #[arg(long, env = "SECRETWIRE_EXCLUDE_NAMESPACES", value_delimiter = ',', value_name = "LIST")]
    exclude_namespaces: Vec<String>,
    /// Cover only the namespaces that match this label selector
    #[arg(long, env = "SECRETWIRE_NAMESPACE_SELECTOR", value_name = "SELECTOR")]
    namespace_selector: Option<Selector>,
    /// Who restarts the consumers of managed Secrets; the namespace label secretwire.dev/restarts overrides it [default: reloader]
    #[arg(long, env = "SECRETWIRE_RESTARTS", value_name = "WHO", value_parser = choice::<Restarts>())]
    restarts: Option<Restarts>,
    /// How long before its end a certificate is reported, or the last tenth of its life if that is shorter
    #[arg(long, env = "SECRETWIRE_EXPIRY_WARNING", default_value = "14d", value_name = "DURATION", value_parser = parse_duration)]
    expiry_warning: Duration,
    #[command(flatten)]
    reloader: ReloaderFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Reloader (each overrides what is discovered from its Deployment)")]
struct ReloaderFlags {
    /// Believe only the Reloader Deployments in these namespaces
    #[arg(long, env = "SECRETWIRE_RELOADER_NAMESPACES", value_delimiter = ',', value_name = "LIST")]
    reloader_namespaces: Vec<String>,
    /// Deployments that are Reloader whatever their image, each as NAMESPACE/NAME
    #[arg(long, env = "SECRETWIRE_RELOADER_DEPLOYMENTS", value_delimiter = ',', value_name = "LIST", value_parser = deployment)]
    reloader_deployments: Vec<String>,
    /// Reloader runs with --auto-reload-all
    #[arg(long, env = "SECRETWIRE_AUTO_RELOAD_ALL", value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    auto_reload_all: Option<bool>,
    /// Its key in place of reloader.stakater.com/search
    #[arg(long, env = "SECRETWIRE_AUTO_SEARCH_ANNOTATION", value_name = "KEY", value_parser = key)]
    auto_search_annotation: Option<String>,
    /// Its key in place of reloader.stakater.com/match
    #[arg(long, env = "SECRETWIRE_SEARCH_MATCH_ANNOTATION", value_name = "KEY", value_parser = key)]
    search_match_annotation: Option<String>,
    /// Its key in place of reloader.stakater.com/auto
    #[arg(long, env = "SECRETWIRE_AUTO_ANNOTATION", value_name = "KEY", value_parser = key)]
    auto_annotation: Option<String>,
    /// Its key in place of secret.reloader.stakater.com/auto
    #[arg(long, env = "SECRETWIRE_SECRET_AUTO_ANNOTATION", value_name = "KEY", value_parser = key)]
    secret_auto_annotation: Option<String>,
    /// Its key in place of secret.reloader.stakater.com/reload
    #[arg(long, env = "SECRETWIRE_SECRET_ANNOTATION", value_name = "KEY", value_parser = key)]
    secret_annotation: Option<String>,
    /// Its key in place of configmap.reloader.stakater.com/auto
    #[arg(long, env = "SECRETWIRE_CONFIGMAP_AUTO_ANNOTATION", value_name = "KEY", value_parser = key)]
    configmap_auto_annotation: Option<String>,
    /// Its key in place of configmap.reloader.stakater.com/reload
    #[arg(long, env = "SECRETWIRE_CONFIGMAP_ANNOTATION", value_name = "KEY", value_parser = key)]
    configmap_annotation: Option<String>,
    /// Its key in place of reloader.stakater.com/ignore
    #[arg(long, env = "SECRETWIRE_IGNORE_ANNOTATION", value_name = "KEY", value_parser = key)]
    ignore_annotation: Option<String>,
}

fn key(text: &str) -> Result<String, &'static str> {
    if is_valid_key(text) { Ok(text.to_owned()) } else { Err("expected an annotation key, such as example.com/name") }
}

/// An empty variable names none.
fn deployment(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c))
    };
    if text.is_empty() || text.split_once('/').is_some_and(|(namespace, name)| is_name(namespace) && is_name(name)) {
        Ok(text.to_owned())
    } else {
        Err("expected NAMESPACE/NAME, such as tools/reloader")
    }
}

impl Coverage {
    /// The flags that make another command cover the same Secrets and workloads.
    fn flags(&self) -> String {
        let selector = self.namespace_selector.as_ref().map(ToString::to_string).unwrap_or_default();
        let flags = [
            ("secrets", self.secrets.iter().map(|producer| producer.name()).collect::<Vec<_>>().join(","), "eso"),
            ("workloads", plurals(self.workloads.iter().copied()), &DEFAULT_WORKLOADS),
            ("exclude-namespaces", self.exclude_namespaces.join(","), ""),
            ("namespace-selector", selector, ""),
        ];
        let given = flags.into_iter().filter(|(_, value, default)| value != default);
        let skip_owned = if self.skip_owned { " --skip-owned" } else { "" };
        given.map(|(name, value, _)| format!(" --{name} {}", shell_word(&value))).collect::<String>()
            + skip_owned
            + &self.reloader.flags()
    }

    /// For a command that runs outside the cluster, and so takes our namespace to have its usual name.
    pub fn for_command(self, inject: Inject) -> Result<Policy> {
        self.policy("secretwire", inject, Validate::Warn)
    }

    pub fn policy(self, own_namespace: &str, inject: Inject, validate: Validate) -> Result<Policy> {
        let flags = self.flags();
        let mut excluded_namespaces = self.exclude_namespaces;
        excluded_namespaces.extend(["kube-system", own_namespace].map(str::to_owned));
        Ok(Policy {
            producers: self.secrets.into_iter().collect(),
            workloads: self.workloads,
            skip_owned: self.skip_owned,
            excluded_namespaces,
            namespace_selector: self.namespace_selector.unwrap_or_default(),
            inject,
            validate,
            restarts: self.restarts,
            pace: None,
            rotation_check: true,
            expiry_warning: self.expiry_warning.try_into()?,
            connection: Default::default(),
            flags_by_name: self.reloader.flags(),
            webhook: None,
            flags,
            reloader: self.reloader.declared()?,
        })
    }
}

impl ReloaderFlags {
    fn renamed(&self) -> impl Iterator<Item = (&'static str, Annotation, &String)> {
        let all = [
            ("auto-search-annotation", Annotation::Search, &self.auto_search_annotation),
            ("search-match-annotation", Annotation::Match, &self.search_match_annotation),
            ("auto-annotation", Annotation::Auto, &self.auto_annotation),
            ("secret-auto-annotation", Annotation::SecretAuto, &self.secret_auto_annotation),
            ("secret-annotation", Annotation::SecretReload, &self.secret_annotation),
            ("configmap-auto-annotation", Annotation::ConfigMapAuto, &self.configmap_auto_annotation),
            ("configmap-annotation", Annotation::ConfigMapReload, &self.configmap_annotation),
            ("ignore-annotation", Annotation::Ignore, &self.ignore_annotation),
        ];
        all.into_iter().filter_map(|(flag, annotation, key)| Some((flag, annotation, key.as_ref()?)))
    }

    /// Those that were given, with a space before each.
    fn flags(&self) -> String {
        let lists = [
            ("reloader-namespaces", self.reloader_namespaces.join(",")),
            ("reloader-deployments", self.reloader_deployments.join(",")),
        ];
        let keys = self.renamed().map(|(flag, _, key)| (flag, key.clone()));
        let given = lists.into_iter().filter(|(_, list)| !list.is_empty()).chain(keys);
        let mut flags: String = given.map(|(flag, value)| format!(" --{flag} {}", shell_word(&value))).collect();
        flags.extend(self.auto_reload_all.map(|is_on| format!(" --auto-reload-all={is_on}")));
        flags
    }

    fn declared(self) -> Result<Declared> {
        let renamed = self.renamed().map(|(_, annotation, key)| (annotation, key.clone())).collect();
        let keys = AnnotationKeys { renamed, others: Vec::new() };
        if let Some(key) = keys.clash() {
            bail!("the annotation key {key} would stand for two different annotations");
        }
        let namespaces = self.reloader_namespaces.into_iter().filter(|name| !name.is_empty()).collect();
        let named = self.reloader_deployments.iter().filter_map(|text| text.split_once('/'));
        let deployments = named.map(|(namespace, name)| Id::new(Kind::Deployment, namespace, name)).collect();
        Ok(Declared { keys, auto_reload_all: self.auto_reload_all, namespaces, deployments })
    }
}
