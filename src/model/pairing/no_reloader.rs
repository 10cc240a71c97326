//! Why no Reloader would act on a pair, whatever its annotations.

use std::fmt;

use crate::model::pairing::Pair;
use crate::model::policy::Context;
use crate::model::reloader::installation::Installation;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::Workload;

#[derive(Clone, Debug, PartialEq)]
pub enum NoReloader {
    NoneInNamespace,
    /// This Deployment has no ready pod.
    NotReady(Id),
    SecretNotSelected,
    KindNotWatched {
        kind: Kind,
        flag: &'static str,
    },
}

pub fn why(workload: &Workload, secret: &SecretWithWriters, cx: &Context) -> Option<NoReloader> {
    let mut installations: Vec<_> = cx.reloader.covering(cx.namespace, cx.labels).collect();
    if !cx.keys().others.is_empty() {
        keep_those_that_pair(&mut installations, &Pair::new(workload, secret), cx);
    }
    if !installations.iter().any(|installation| installation.has_ready_pod) {
        let first = installations.first();
        return Some(
            first.map_or(NoReloader::NoneInNamespace, |installation| NoReloader::NotReady(installation.id.clone())),
        );
    }
    installations.retain(|installation| installation.has_ready_pod);
    if let Some(stored) = &secret.stored {
        installations.retain(|installation| installation.may_select(&stored.labels));
        if installations.is_empty() {
            return Some(NoReloader::SecretNotSelected);
        }
    }
    let kind = workload.id.kind;
    let flag = kind.workload_info()?.reloader_flag?;
    let is_watched = installations.iter().any(|installation| installation.kinds.contains(&kind));
    (!is_watched).then_some(NoReloader::KindNotWatched { kind, flag })
}

/// A Reloader is of no use to a pair that is made under keys that it does not read.
fn keep_those_that_pair(installations: &mut Vec<&Installation>, pair: &Pair, cx: &Context) {
    let pairs = |installation: &&Installation| pair.rule_under(&installation.keys, cx).is_some();
    if installations.iter().any(pairs) {
        installations.retain(pairs);
    } else {
        let pair_keys = [Annotation::Search, Annotation::Match];
        installations.retain(|installation| pair_keys.iter().all(|&key| installation.keys.of(key) == cx.key(key)));
    }
}

impl fmt::Display for NoReloader {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoneInNamespace => f.write_str("no running Reloader restarts workloads in this namespace"),
            Self::NotReady(id) => write!(f, "Reloader's {id} has no ready pod"),
            Self::SecretNotSelected => f.write_str("Reloader's --resource-label-selector leaves it out"),
            Self::KindNotWatched { kind, .. } => write!(f, "Reloader does not look at {kind}s"),
        }
    }
}
