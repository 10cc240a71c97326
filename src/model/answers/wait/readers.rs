//! The containers that started before a ConfigMap, a volume or a Secret that is not followed lost the old value.
//! They are judged by the same rules as the readers of a followed Secret.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::containers::{each_of, may_start_on_old_data, state_of};
use super::proof::{Blocker, BlockerState};
use crate::model::credential::ClusterView;
use crate::model::credential::follow::Credential;
use crate::model::findings::advice;
use crate::model::findings::fix::Fix;
use crate::model::resource::history::History;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::pod::{Pod, SecretUse};
use crate::model::resource::pod_spec::{Delivery, KeysRead};
use crate::model::resource::stamp::Change;
use crate::model::staleness::{Freshness, SecretChange};

/// A time by which a Secret or a ConfigMap had lost the old value, if it ever had it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Loss {
    #[serde(flatten)]
    pub id: Id,
    /// Empty for every key.
    pub key: Box<str>,
    pub at: Timestamp,
}

/// A Secret or a ConfigMap as it is now.
pub(super) struct Source<'a> {
    pub history: Option<History>,
    created: Option<Timestamp>,
    keys: Vec<&'a str>,
}

impl<'a> Source<'a> {
    pub fn find(view: &ClusterView<'a>, id: &Id, now: Timestamp) -> Option<Self> {
        if let Some(Object::Secret(secret)) = view.index.get(id) {
            let keys = view.values.of(id)?.iter().map(|(key, _)| key).collect();
            return Some(Self { history: History::of(secret, now), created: secret.created, keys });
        }
        let found = view.values.config_maps.get(id)?;
        let keys = found.keys.iter().map(|key| &**key).collect();
        Some(Self { history: found.history.clone(), created: found.created, keys })
    }

    pub fn has(&self, key: &str) -> bool {
        self.keys.contains(&key)
    }
}

/// The container cannot have started without what is missing, so it has what was there before.
fn lacks_what_it_needs(used: &SecretUse, source: Option<&Source>) -> bool {
    let is_missing = match (source, &used.keys) {
        (None, _) => true,
        (Some(source), KeysRead::Named(keys)) if used.delivery == Delivery::Variables => {
            !keys.iter().all(|key| source.has(key))
        }
        (Some(_), _) => false,
    };
    is_missing && !used.is_optional && used.delivery != Delivery::Driver
}

/// The pods of a namespace, as readers of Secrets or of anything else.
fn pods_in<'a>(view: &ClusterView<'a>, namespace: &str, kind: Kind) -> Vec<&'a Pod> {
    if kind == Kind::Secret {
        let as_pod = |object: &'a Object| if let Object::Pod(pod) = object { Some(&**pod) } else { None };
        return view.index.namespace(namespace).objects().filter_map(as_pod).collect();
    }
    view.values.other_pods_in(namespace).map(|pod| &**pod).collect()
}

/// The containers that read this key now. Only a Secret or a ConfigMap has any.
pub(super) fn of_key<'a>(view: &ClusterView<'a>, id: &Id, key: &str) -> impl Iterator<Item = (&'a Pod, &'a SecretUse)> {
    let has_readers = matches!(id.kind, Kind::Secret | Kind::ConfigMap);
    let pods = if has_readers { pods_in(view, &id.namespace, id.kind) } else { Vec::new() };
    let uses = pods.into_iter().flat_map(|pod| pod.secret_uses.iter().map(move |used| (pod, used)));
    uses.filter(move |(_, used)| used.secret == id.name && used.keys.includes(key))
}

/// Each write since this time, and each removal at any time, that some container is older than.
pub(super) fn possible_losses(view: &ClusterView, since: Timestamp, now: Timestamp) -> BTreeSet<Loss> {
    let mut losses = BTreeSet::new();
    for namespace in view.index.namespace_names() {
        for kind in [Kind::Secret, Kind::ConfigMap] {
            let uses = pods_in(view, &namespace, kind).into_iter().flat_map(|pod| &pod.secret_uses);
            for used in uses.filter(|used| kind == Kind::Secret || used.delivery != Delivery::Driver) {
                let id = Id::new(kind, &namespace, &used.secret);
                let source = Source::find(view, &id, now);
                let loss = |key: Option<&str>, at| Loss { id: id.clone(), key: key.unwrap_or_default().into(), at };
                if lacks_what_it_needs(used, source.as_ref()) {
                    losses.insert(loss(None, now));
                }
                let changes = source.iter().flat_map(|source| &source.history).flat_map(|all| all.changes(&used.keys));
                let recent = changes.filter(|(_, change)| change.time() >= since);
                losses.extend(recent.map(|(key, change)| loss(key, change.time())));
            }
        }
    }
    losses.retain(|loss| !older_than(view, loss, now).is_empty());
    losses
}

/// The pods of one owner that are in one state. The flag says that no new pod could start.
type OlderPods = BTreeMap<(Id, BlockerState, bool), Vec<Arc<str>>>;

fn older_than(view: &ClusterView, Loss { id, key, at }: &Loss, now: Timestamp) -> OlderPods {
    let source = Source::find(view, id, now);
    let keys = if key.is_empty() { KeysRead::All } else { KeysRead::named([&**key]) };
    let created = source.as_ref().and_then(|source| source.created);
    let change = SecretChange::of_other(id.name.clone(), Change::NoLaterThan(*at), created, now).only(keys.clone());
    let is_cut_off = |pod: &Pod| {
        let mut uses = pod.secret_uses.iter().filter(|used| used.secret == id.name && used.keys.among(&keys).is_some());
        uses.any(|used| lacks_what_it_needs(used, source.as_ref()))
    };
    judge(view, pods_in(view, &id.namespace, id.kind), &change, is_cut_off, now)
}

fn judge(
    view: &ClusterView,
    pods: Vec<&Pod>,
    change: &SecretChange,
    is_cut_off: impl Fn(&Pod) -> bool,
    now: Timestamp,
) -> OlderPods {
    let mut older = OlderPods::new();
    for pod in pods.into_iter().filter(|pod| pod.secrets().any(|name| *name == change.secret)) {
        let owner = pod.subject();
        let workload = if let Some(Object::Workload(found)) = view.index.get(&owner) { Some(&**found) } else { None };
        let judged = change.judge(workload, pod).filter(|judged| judged.freshness() != Freshness::Fresh);
        let state = match judged {
            _ if is_cut_off(pod) && pod.draining => BlockerState::Draining,
            _ if is_cut_off(pod) => BlockerState::PossiblyStale,
            Some(judged) => state_of(&judged).unwrap_or(BlockerState::PossiblyStale),
            None if may_start_on_old_data(pod, change, now) => BlockerState::Starting,
            None => continue,
        };
        older.entry((owner, state, is_cut_off(pod))).or_default().push(pod.id.name.clone());
    }
    older
}

/// `event` is the rest of a sentence that says what the pods started before.
fn blockers(cluster: usize, view: &ClusterView, source: &Id, older: OlderPods, event: &str) -> Vec<Blocker> {
    let blocker = |((owner, state, is_cut_off), pods): ((Id, BlockerState, bool), Vec<Arc<str>>)| {
        let restart = advice::restart_by_hand(&owner, &view.index.policy);
        let (message, fix) = match state {
            BlockerState::Draining | BlockerState::Refreshing | BlockerState::Starting => {
                (format!("{} is from before {source} {event}", each_of(&pods)), Fix::Wait)
            }
            _ if is_cut_off => (
                format!("{source}, or a key of it, is missing, and {} may still have its old contents", each_of(&pods)),
                Fix::RestoreFirst { object: source.clone(), then: Box::new(restart) },
            ),
            _ => (format!("{} may have started before {source} {event}", each_of(&pods)), restart),
        };
        let secret = if source.kind == Kind::Secret { source.name.clone() } else { Arc::default() };
        Blocker { pods, source: Some(source.clone()), ..Blocker::new(cluster, &owner, state, &secret, message, fix) }
    };
    older.into_iter().map(blocker).collect()
}

pub(super) fn of_loss(cluster: usize, view: &ClusterView, loss: &Loss, event: &str, now: Timestamp) -> Vec<Blocker> {
    blockers(cluster, view, &loss.id, older_than(view, loss, now), event)
}

/// A volume's driver keeps the credential with which it mounted the volume.
pub(super) fn of_volumes(credential: &Credential) -> Vec<Blocker> {
    let (graph, mut found) = (credential.graph(), Vec::new());
    for (cluster, view) in graph.clusters.iter().enumerate() {
        for (volume, references) in &view.values.references {
            let Some((namespace, claim)) = &references.claim else { continue };
            for member in references.secrets.iter().filter_map(|id| credential.members.get(&(cluster, id.clone()))) {
                let Some(change) = credential.last_change(member) else { continue };
                let created = member.secret.stored.as_ref().and_then(|stored| stored.created);
                let change = SecretChange::of_other(claim.as_str().into(), change, created, graph.now);
                let older = judge(view, pods_in(view, namespace, volume.kind), &change, |_| false, graph.now);
                let event = format!("could be mounted with the new data of {}", member.id);
                found.extend(blockers(cluster, view, volume, older, &event));
            }
        }
    }
    found
}
