//! A cluster read once, for the commands. What RBAC hides is noted, and does not stop the rest.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt};
use indicatif::ProgressBar;
use parking_lot::Mutex;

use super::access_review;
use super::api::Api;
use super::discovery;
use super::list::{self, Item, Query};
use crate::model::index::Index;
use crate::model::policy::{Policy, ReloaderSearch, Visibility};
use crate::model::resource::data_keys::Presence;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::namespaces::Namespaces;
use crate::model::resource::object::{DecodeOptions, Object};

/// For more Secrets than this, one list is cheaper.
const MAX_SINGLE_READS: usize = 500;

pub struct Snapshot {
    pub index: Index,
    /// The kinds that could not be listed.
    pub hidden: BTreeSet<Kind>,
    /// What could not be checked, in words.
    pub unchecked: BTreeSet<String>,
    /// The same, with the kind of object that is missing from the index.
    causes: BTreeMap<String, Kind>,
    /// Whether every Deployment in the cluster was seen, so that finding no Reloader means that there is none.
    pub searched_everywhere: bool,
    selected: Option<HashSet<Id>>,
}

pub struct SnapshotRequest<'a> {
    pub api: &'a Api,
    pub namespace: &'a Namespaces,
    /// A label selector, or empty.
    pub labels: &'a str,
    pub kinds: Vec<Kind>,
    pub progress: ProgressBar,
}

impl Snapshot {
    pub async fn load(request: &SnapshotRequest<'_>, policy: Arc<Policy>) -> Result<Self> {
        let index = Index::new(policy);
        let mut decode_options = index.reloader.decode_options.clone();
        let (hidden, unchecked, causes) = Default::default();
        let snapshot = Mutex::new(Self { index, hidden, unchecked, causes, searched_everywhere: true, selected: None });
        let kinds: BTreeSet<_> = request.kinds.iter().copied().chain([Kind::Deployment, Kind::Namespace]).collect();
        // Reloader's Deployment may show that its keys are renamed, and then everything is read through the new ones.
        for _ in 0..2 {
            futures::future::try_join_all(
                kinds.iter().map(|&kind| request.load_kind(kind, &decode_options, &snapshot)),
            )
            .await?;
            let mut questions = Vec::from_iter(snapshot.lock().index.access_questions());
            questions.retain(|question| {
                request.namespace.is_all() || question.namespace.is_all() || question.namespace == *request.namespace
            });
            let answers = access_review::ask_once(request.api, questions).await;
            snapshot.lock().index.set_access(answers);
            let discovered = snapshot.lock().index.reloader.decode_options.clone();
            if std::mem::replace(&mut decode_options, discovered) == decode_options {
                break;
            }
        }
        let mut snapshot = snapshot.into_inner();
        if !request.labels.is_empty() {
            let mut selected = HashSet::new();
            for &kind in request.kinds.iter().filter(|&&kind| !snapshot.hidden.contains(&kind)) {
                let query = Query { labels: request.labels, ..Query::new(kind, request.namespace.api_name()) };
                list::views(request.api, query, &decode_options, |item| {
                    selected.extend(item.ok().map(|object| selected_by(&object).clone()))
                })
                .await?;
            }
            snapshot.selected = Some(selected);
        }
        snapshot.index.visibility = Visibility {
            secrets: !snapshot.hidden.contains(&Kind::Secret),
            pods: !snapshot.hidden.contains(&Kind::Pod),
            reloader: if snapshot.searched_everywhere { ReloaderSearch::Complete } else { ReloaderSearch::Partial },
        };
        request.progress.finish_and_clear();
        if let Namespaces::One(namespace) = request.namespace
            && !snapshot.hidden.contains(&Kind::Namespace)
            && snapshot.index.namespace(namespace).labels.is_none()
        {
            bail!("there is no namespace {namespace}");
        }
        Ok(snapshot)
    }

    /// Reads the Secrets of which some workload requires a key that their metadata does not vouch for.
    pub async fn read_keys(&mut self, api: &Api, namespace: &Namespaces) -> Result<()> {
        let mut wanted = BTreeSet::new();
        for object in self.index.objects().filter(|object| self.selects(object.id())) {
            let Object::Workload(workload) = object else { continue };
            for secret in self.index.namespace(&workload.id.namespace).secrets_of(object) {
                let Some(stored) = &secret.stored else { continue };
                let mut presences = workload.required_keys(&secret.name).iter().map(|key| secret.presence(key));
                if presences.any(|presence| matches!(presence, Presence::Unknown | Presence::Likely)) {
                    wanted.insert(stored.id.clone());
                }
            }
        }
        let whole = |namespace| Query { with_keys: true, ..Query::new(Kind::Secret, namespace) };
        let queries = match wanted.len() {
            0..=MAX_SINGLE_READS => wanted.iter().map(|id| Query { name: &id.name, ..whole(&id.namespace) }).collect(),
            _ => vec![whole(namespace.api_name())],
        };
        let decode_options = self.index.reloader.decode_options.clone();
        let index = Mutex::new(&mut self.index);
        let store =
            |item: Item| item.into_iter().filter(|o| wanted.contains(o.id())).for_each(|o| index.lock().load(o));
        let reads = futures::stream::iter(queries)
            .map(|query| list::views(api, query, &decode_options, store))
            .buffer_unordered(8);
        reads.try_for_each(async |_| Ok(())).await.context("cannot read the keys of Secrets")
    }

    /// The selected objects. A namespace that was asked for by name is covered even if it is out of scope.
    pub fn objects(&self, asked: &Namespaces) -> impl Iterator<Item = &Object> + use<'_> {
        let is_named = !asked.is_all();
        let in_scope = move |name: &str| {
            is_named || self.index.policy.in_scope(name, self.index.namespace(name).labels.as_deref())
        };
        self.index.subjects().filter(move |object| {
            let id = object.id();
            self.selects(id) && in_scope(&id.namespace)
        })
    }

    /// What keeps the index from having every object of these kinds.
    pub fn gaps_in(&self, kinds: &[Kind]) -> impl Iterator<Item = String> {
        self.causes.iter().filter(|(_, kind)| kinds.contains(kind)).map(|(cause, _)| cause.clone())
    }

    fn note_gap(&mut self, kind: Kind, cause: String) {
        self.causes.insert(cause.clone(), kind);
        self.unchecked.insert(cause);
    }

    /// Whether the label selector, if there is one, takes this object.
    pub fn selects(&self, id: &Id) -> bool {
        self.selected.as_ref().is_none_or(|selected| selected.contains(id))
    }
}

impl SnapshotRequest<'_> {
    async fn load_kind(&self, kind: Kind, decode_options: &DecodeOptions, snapshot: &Mutex<Snapshot>) -> Result<()> {
        let plural = kind.info().plural;
        let store = |item: Item| {
            self.progress.inc(1);
            let mut snapshot = snapshot.lock();
            match item {
                Ok(object) if kind == Kind::Namespace || self.namespace.contains(&object.id().namespace) => {
                    snapshot.index.discover(&object);
                    snapshot.index.load(object);
                }
                Ok(object) => snapshot.index.discover(&object),
                Err(unreadable) => snapshot.note_gap(kind, format!("{}: {}", unreadable.id, unreadable.cause)),
            }
        };
        if kind == Kind::Deployment && !self.namespace.is_all() {
            match list::views(self.api, Query::new(kind, ""), decode_options, store).await {
                Err(error) if error.is(403) => snapshot.lock().searched_everywhere = false,
                listed => return listed.map(drop).context("cannot list deployments"),
            }
        }
        let query = match kind {
            Kind::Namespace => Query { name: self.namespace.api_name(), ..Query::new(kind, "") },
            _ => Query::new(kind, self.namespace.api_name()),
        };
        let is_forbidden = match list::views(self.api, query, decode_options, store).await {
            Ok(Some(_)) => return Ok(()),
            Ok(None) => false,
            Err(error) if error.is(403) => true,
            Err(error) => return Err(error).with_context(|| format!("cannot list {plural}")),
        };
        if let Some(cause) = self.why_unlisted(kind, is_forbidden).await? {
            let mut snapshot = snapshot.lock();
            snapshot.hidden.insert(kind);
            snapshot.searched_everywhere &= kind != Kind::Deployment;
            snapshot.note_gap(kind, cause);
        }
        Ok(())
    }

    /// `None` when the cluster has no such kind. RBAC refuses a list before the API server looks into that.
    async fn why_unlisted(&self, kind: Kind, is_forbidden: bool) -> Result<Option<String>> {
        let plural = kind.info().plural;
        if kind.is_custom() {
            let served = discovery::served_versions(self.api, kind).await;
            let served = served.with_context(|| format!("cannot tell whether the cluster has {plural}"))?;
            if served.is_empty() {
                return Ok(None);
            }
            if !is_forbidden {
                let (served, known) = (served.join(", "), kind.info().versions.join(", "));
                return Ok(Some(format!(
                    "{plural}: the cluster serves them as {served}, and this release reads only {known}"
                )));
            }
        }
        let what = match kind {
            Kind::Pod => "staleness",
            Kind::Secret => "staleness, and the annotations and keys of Secrets",
            Kind::Namespace => "what depends on the labels of namespaces",
            _ => plural,
        };
        Ok(Some(format!("{what}: you may not list {plural}")))
    }
}

/// What an object's labels select. A pod's stand for those of a controller whose kind we do not read.
fn selected_by(object: &Object) -> &Id {
    match object {
        Object::Pod(pod) if matches!(pod.owner.id.kind, Kind::Other(_)) => &pod.owner.id,
        _ => object.id(),
    }
}
