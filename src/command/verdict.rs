//! How `wait` and `rotate` reach their verdict: what they read for it, and how each look is put to the model.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use futures::future::join_all;
use jiff::Timestamp;

use super::session::Session;
use super::watched::Watched;
use crate::cluster::identity;
use crate::cluster::snapshot::SnapshotScope;
use crate::model::answers::wait::inquiry::{Inquiry, Sight};
use crate::model::answers::wait::proof::{Assumption, Link, Unseen};
use crate::model::answers::wait::{Proves, WaitResult};
use crate::model::credential::graph::Graph;
use crate::model::credential::status::Status;
use crate::model::credential::values::Values;
use crate::model::credential::{ClusterView, SecretIn};
use crate::model::index::Index;
use crate::model::policy::Policy;
use crate::model::resource::history::History;
use crate::model::resource::kind::Kind;
use crate::model::resource::namespaces::Namespaces;
use crate::report::Format;

/// No verdict can do without all of these. ConfigMaps are read only with an old value.
const ESSENTIAL: [Kind; 4] = [Kind::Pod, Kind::Secret, Kind::ExternalSecret, Kind::ConfigMap];

/// Only a search of the whole cluster can show that a value may be revoked.
pub fn cluster_to_watch<'a>(session: &'a Session, policy: Policy, inquiry: &Inquiry) -> Watched<'a> {
    let config_maps = (!inquiry.search.is_empty()).then_some(Kind::ConfigMap);
    let scope =
        session.full_scope(policy, Kind::with_pod_template().chain([Kind::PersistentVolume]).chain(config_maps));
    let namespace = if inquiry.proves == Proves::Revocation { Namespaces::All } else { scope.namespace.clone() };
    let values = Some(inquiry.search.clone());
    Watched::new(session, SnapshotScope { finds_reloader: false, values, namespace, ..scope })
}

/// For a receipt. Text is read by whoever ran the command.
pub async fn user_names(sessions: &[&Session], format: Format) -> Vec<Option<String>> {
    let ask = async |session: &&Session| match format {
        Format::Text => None,
        _ => identity::user_name(&session.api).await,
    };
    join_all(sessions.iter().map(ask)).await
}

/// `None` when the clusters must be listed again first. `seen` has the changes that the command saw for itself.
pub fn look(
    inquiry: &mut Inquiry,
    clusters: &mut [Watched],
    seen: &BTreeMap<SecretIn, History>,
) -> Result<Option<WaitResult>> {
    let mut needs_list = inquiry.note_successors(&views(clusters, &unread(clusters)));
    for cluster in clusters.iter_mut() {
        // A user who may read only one namespace is at least told what has the value there.
        let is_refused = cluster.snapshot.as_ref().is_some_and(|snapshot| snapshot.hidden.contains(&Kind::Secret));
        if is_refused && cluster.scope.namespace != cluster.session.namespace {
            (cluster.scope.namespace, needs_list) = (cluster.session.namespace.clone(), true);
        }
    }
    if needs_list {
        for cluster in clusters {
            cluster.scope.values = Some(inquiry.search.clone());
            cluster.forget_snapshot();
        }
        return Ok(None);
    }
    if let [only] = &*clusters
        && let Some(snapshot) = only.current()?
    {
        snapshot.ensure_namespace()?;
        let (visibility, gaps) = (snapshot.index.visibility, Vec::from_iter(snapshot.gaps_in(&ESSENTIAL)));
        let place = &only.scope.namespace;
        ensure!(visibility.pods && visibility.secrets, "cannot see enough in {place}: {}", gaps.join("; "));
    }

    let sights = clusters.iter().enumerate().map(|(n, cluster)| sight(n, cluster, inquiry)).collect();
    let unread = unread(clusters);
    let mut graph = Graph::new(views(clusters, &unread), Timestamp::now());
    graph.seen = seen.clone();
    let mut result = inquiry.answer(&Status::new(graph), sights);
    for (n, cluster) in clusters.iter_mut().enumerate() {
        for cause in cluster.snapshot.iter().flat_map(|snapshot| snapshot.gaps_in(&[Kind::PushSecret])) {
            let message =
                format!("no PushSecret has carried the old value to another remote key; not checked: {cause}");
            let assumption = Assumption::new(Link::Synced, message, "get the right to list PushSecrets");
            result.gaps.assumed.push(Assumption { cluster: Some(n), ..assumption });
        }
        if result.needs_reloader && !cluster.scope.finds_reloader && !cluster.scope.namespace.is_all() {
            cluster.scope.finds_reloader = true;
            cluster.list_again();
        }
    }
    Ok(Some(result))
}

/// What stands for a cluster that could not be read.
fn unread(clusters: &[Watched]) -> (Index, Values) {
    (Index::new(clusters[0].scope.policy.clone()), Values::default())
}

fn views<'a>(clusters: &'a [Watched], (no_index, no_values): &'a (Index, Values)) -> Vec<ClusterView<'a>> {
    let mut views = Vec::new();
    for Watched { session, snapshot, .. } in clusters {
        let (index, values) = snapshot.as_ref().map_or((no_index, no_values), |read| (&read.index, &read.values));
        let context = if clusters.len() > 1 { &session.context } else { "" };
        views.push(ClusterView { index, values, address: &session.cluster, context });
    }
    views
}

fn sight(cluster: usize, Watched { scope, snapshot, trouble, .. }: &Watched, inquiry: &Inquiry) -> Sight {
    let (needed, is_narrowed) = match inquiry.proves {
        Proves::Delivery => (ESSENTIAL.to_vec(), false),
        Proves::Revocation => (Vec::from_iter(scope.kinds.iter().copied()), !scope.namespace.is_all()),
    };
    let mut causes = Vec::from_iter(snapshot.iter().flat_map(|snapshot| snapshot.gaps_in(&needed)));
    causes.extend(is_narrowed.then(|| "the other namespaces: you may not list secrets in all of them".to_owned()));
    let mut unseen = Vec::from_iter(causes.into_iter().map(|cause| Unseen { cluster, cause, is_final: true }));
    unseen.extend(trouble.iter().map(|each| Unseen { cluster, cause: each.cause.clone(), is_final: each.is_final }));
    Sight { namespaces: scope.namespace.clone(), unseen }
}
