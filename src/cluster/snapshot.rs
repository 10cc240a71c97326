//! A cluster as the commands read it. What RBAC hides is noted, and does not stop the rest.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt};
use indicatif::ProgressBar;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::api::{self, Api};
use super::feed::{self, Destination, Feed, Listing};
use super::list::{self, Item, Query};
use super::{access_review, discovery, values};
use crate::model::credential::search::Search;
use crate::model::credential::values::Values;
use crate::model::index::Index;
use crate::model::policy::{Policy, ReloaderSearch, Visibility};
use crate::model::resource::data_keys::Presence;
use crate::model::resource::id::Id;
use crate::model::resource::json;
use crate::model::resource::kind::Kind;
use crate::model::resource::namespaces::Namespaces;
use crate::model::resource::object::{DecodeOptions, Object};
use crate::model::staleness::certificate;

/// For more Secrets than this, one list is cheaper.
const MAX_SINGLE_READS: usize = 500;
/// Between two tries to watch, or between two lists for a user who may not watch.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Snapshot {
    pub index: Index,
    /// Empty unless the scope asks for values.
    pub values: Values,
    /// The kinds that could not be listed.
    pub hidden: BTreeSet<Kind>,
    /// What could not be checked, in words, each with the kind of object that is missing from the index.
    causes: BTreeMap<String, Kind>,
    /// Whether every Deployment in the cluster was seen, so that finding no Reloader means that there is none.
    pub searched_everywhere: bool,
    /// They make no request until `follow` is called.
    feeds: BTreeMap<Kind, Feed>,
    selected: Option<HashSet<Id>>,
    scope: SnapshotScope,
    decode_options: DecodeOptions,
}

/// What to read.
#[derive(Clone)]
pub struct SnapshotScope {
    pub policy: Arc<Policy>,
    pub namespace: Namespaces,
    /// A label selector, or empty.
    pub labels: String,
    pub kinds: BTreeSet<Kind>,
    /// Whether to read the Deployments of the other namespaces too, in search of Reloader.
    pub finds_reloader: bool,
    /// Whether to read all of the other namespaces too, as evidence. Their objects are not selected.
    pub reads_every_namespace: bool,
    /// Present to read the values of Secrets, with the old ones to look for among them. There may be none.
    pub values: Option<Arc<Search>>,
}

struct Loader<'a> {
    api: &'a Api,
    scope: &'a SnapshotScope,
    progress: &'a ProgressBar,
    snapshot: Mutex<&'a mut Snapshot>,
}

impl Snapshot {
    pub async fn load(api: &Api, scope: &SnapshotScope, progress: &ProgressBar) -> Result<Self> {
        let index = Index::new(scope.policy.clone());
        let (values, hidden, causes, feeds) = Default::default();
        let (searched_everywhere, decode_options) =
            (scope.finds_reloader || scope.namespace.is_all(), index.reloader.decode_options.clone());
        let mut snapshot = Self {
            index,
            values,
            hidden,
            causes,
            searched_everywhere,
            feeds,
            selected: None,
            scope: scope.clone(),
            decode_options,
        };
        let loader = Loader { api, scope, progress, snapshot: Mutex::new(&mut snapshot) };
        // Reloader's Deployment may show that its keys are renamed, and then everything is read through the new ones.
        for _ in 0..2 {
            loader.load_kinds().await?;
            if !loader.review_reloaders().await {
                break;
            }
        }
        snapshot.select(api).await?;
        snapshot.index.visibility = Visibility {
            secrets: !snapshot.hidden.contains(&Kind::Secret),
            pods: !snapshot.hidden.contains(&Kind::Pod),
            reloader: if snapshot.searched_everywhere { ReloaderSearch::Complete } else { ReloaderSearch::Partial },
        };
        Ok(snapshot)
    }

    /// Applies the changes that come until this time. A list that takes the place of a watch may go on to `deadline`.
    pub async fn follow(&mut self, api: &Api, until: Instant, deadline: Instant) {
        let (mut feeds, scope) = (std::mem::take(&mut self.feeds), self.scope.clone());
        let loader = Loader { api, scope: &scope, progress: &ProgressBar::hidden(), snapshot: Mutex::new(self) };
        let all = futures::future::join_all(feeds.values_mut().map(|feed| feed.follow(&loader, sleep_until(until))));
        // A list that is cut short leaves the older versions in place.
        let _ = timeout_at(deadline, all).await;
        self.feeds = feeds;
        sleep_until(until).await;
    }

    /// Why the snapshot is known to be behind.
    pub fn failure(&self) -> Option<&api::Error> {
        self.feeds.values().find_map(|feed| feed.failure.as_ref())
    }

    /// Fails if the one namespace that was asked for does not exist.
    pub fn ensure_namespace(&self) -> Result<()> {
        if let Namespaces::One(name) = &self.scope.namespace
            && !self.hidden.contains(&Kind::Namespace)
            && self.index.namespace(name).labels.is_none()
        {
            bail!("there is no namespace {name}");
        }
        Ok(())
    }

    async fn select(&mut self, api: &Api) -> Result<()> {
        let SnapshotScope { namespace, labels, kinds, .. } = &self.scope;
        if labels.is_empty() {
            return Ok(());
        }
        let mut selected = HashSet::new();
        for &kind in kinds.difference(&self.hidden).filter(|kind| !kind.is_store()) {
            let query = Query { labels, ..Query::new(kind, namespace.api_name()) };
            list::views(api, query, &self.decode_options, |item| {
                selected.extend(item.ok().map(|object| selected_by(&object).clone()))
            })
            .await?;
        }
        self.selected = Some(selected);
        Ok(())
    }

    /// Stores the present version of an object.
    fn take(&mut self, kind: Kind, json: &[u8]) -> serde_json::Result<Id> {
        match (kind, self.scope.values.as_deref()) {
            (Kind::ConfigMap, Some(old)) => return values::read_config_map(&mut self.values, json, old),
            (Kind::PersistentVolume, _) => return values::read_volume(&mut self.values, json),
            _ => {}
        }
        // One check of the whole is much faster than serde's check of each string.
        let object = Object::from_json(kind, str::from_utf8(json).unwrap_or_default(), &self.decode_options)?;
        let id = object.id().clone();
        self.index.discover(&object);
        if kind.is_cluster_scoped() || self.scope.reads_every_namespace || self.scope.namespace.contains(&id.namespace)
        {
            if let Some(old) = &self.scope.values {
                self.values.forget(&id);
                values::read_view(&mut self.values, &object, json, old)?;
            }
            self.index.load(object);
        }
        Ok(id)
    }

    /// Reads the Secrets of which some workload requires a key that their metadata does not vouch for, and the certificates.
    pub async fn read_keys(&mut self, api: &Api) -> Result<()> {
        let mut wanted = self.undated_certificates();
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
        self.read_whole(api, &wanted).await
    }

    pub async fn read_certificates(&mut self, api: &Api) -> Result<()> {
        self.read_whole(api, &self.undated_certificates()).await
    }

    /// The managed Secrets with a certificate whose dates no stamp gives.
    fn undated_certificates(&self) -> BTreeSet<Id> {
        let is_wanted = |object: &&Object| match object {
            Object::Secret(stored)
                if certificate::has_certificate(stored) && certificate::present(stored).is_none() =>
            {
                self.index
                    .namespace(&stored.id.namespace)
                    .secret(&stored.id.name)
                    .is_managed(self.index.policy.producers)
            }
            _ => false,
        };
        self.index
            .objects()
            .filter(|object| self.scope.namespace.contains(&object.id().namespace))
            .filter(is_wanted)
            .map(|object| object.id().clone())
            .collect()
    }

    async fn read_whole(&mut self, api: &Api, wanted: &BTreeSet<Id>) -> Result<()> {
        let whole = |namespace| Query { with_keys: true, ..Query::new(Kind::Secret, namespace) };
        let queries = match wanted.len() {
            0..=MAX_SINGLE_READS => wanted.iter().map(|id| Query { name: &id.name, ..whole(&id.namespace) }).collect(),
            _ => vec![whole(self.scope.namespace.api_name())],
        };
        let index = Mutex::new(&mut self.index);
        let store =
            |item: Item| item.into_iter().filter(|o| wanted.contains(o.id())).for_each(|o| index.lock().load(o));
        let reads = futures::stream::iter(queries)
            .map(|query| list::views(api, query, &self.decode_options, store))
            .buffer_unordered(8);
        reads.try_for_each(async |_| Ok(())).await.context("cannot read the keys of Secrets")
    }

    /// The selected objects. A namespace that was asked for by name is covered even if it is out of scope.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        let in_scope = move |name: &str| match &self.scope.namespace {
            Namespaces::One(asked) => name == asked,
            Namespaces::All => self.index.policy.in_scope(name, self.index.namespace(name).labels.as_deref()),
        };
        self.index.subjects().filter(move |object| self.selects(object.id()) && in_scope(&object.id().namespace))
    }

    /// What could not be checked, in words.
    pub fn unchecked(&self) -> impl Iterator<Item = String> {
        self.causes.keys().cloned()
    }

    /// What keeps the index from having every object of these kinds.
    pub fn gaps_in(&self, kinds: &[Kind]) -> impl Iterator<Item = String> {
        self.causes.iter().filter(|(_, kind)| kinds.contains(kind)).map(|(cause, _)| cause.clone())
    }

    /// Whether the label selector, if there is one, takes this object.
    pub fn selects(&self, id: &Id) -> bool {
        self.selected.as_ref().is_none_or(|selected| selected.contains(id))
    }
}

impl Loader<'_> {
    /// A value travels from an ExternalSecret's sync to a Secret to a pod. Where values count, the kinds are read in
    /// that order, so that a pod which got an old value before the Secrets were read cannot be missed.
    async fn load_kinds(&self) -> Result<()> {
        let turn = |kind: &Kind| match kind {
            _ if self.scope.values.is_none() => 0,
            Kind::Pod => 2,
            Kind::Secret | Kind::ConfigMap => 1,
            _ => 0,
        };
        let mut kinds = self.scope.kinds.clone();
        kinds.extend([Kind::Deployment, Kind::Namespace]);
        let is_ordered = |kind: &&Kind| turn(kind) > 0 || **kind == Kind::ExternalSecret;
        let in_order = async {
            for n in 0..=2 {
                let now = kinds.iter().filter(is_ordered).filter(|kind| turn(kind) == n);
                futures::future::try_join_all(now.map(|&kind| self.load_kind(kind))).await?;
            }
            Ok(())
        };
        let others = futures::future::try_join_all(
            kinds.iter().filter(|kind| !is_ordered(kind)).map(|&kind| self.load_kind(kind)),
        );
        futures::future::try_join(in_order, others).await.map(drop)
    }

    /// Says whether the Reloaders that count call for other decode options.
    async fn review_reloaders(&self) -> bool {
        let asked = &self.scope.namespace;
        let mut questions = Vec::from_iter(self.snapshot.lock().index.access_questions());
        questions.retain(|question| asked.is_all() || question.namespace.is_all() || question.namespace == *asked);
        let answers = access_review::ask_once(self.api, questions).await;
        let snapshot = &mut *self.snapshot.lock();
        snapshot.index.set_access(answers);
        std::mem::replace(&mut snapshot.decode_options, snapshot.index.reloader.decode_options.clone())
            != snapshot.decode_options
    }

    async fn load_kind(&self, kind: Kind) -> Result<()> {
        let (plural, namespace) =
            (kind.info().plural, if self.scope.reads_every_namespace { "" } else { self.scope.namespace.api_name() });
        if kind == Kind::Deployment && self.scope.finds_reloader && !namespace.is_empty() {
            match self.list(Query::new(kind, "")).await {
                Err(error) if error.is(403) => self.snapshot.lock().searched_everywhere = false,
                listed => return listed.map(drop).context("cannot list deployments"),
            }
        }
        let query = match kind {
            Kind::Namespace => Query { name: namespace, ..Query::new(kind, "") },
            Kind::Secret => Query { with_keys: self.scope.values.is_some(), ..Query::new(kind, namespace) },
            _ => Query::new(kind, if kind.is_cluster_scoped() { "" } else { namespace }),
        };
        let cause = match self.list(query).await {
            Ok(Listing::OtherVersions(served)) if !feed::is_optional(kind) => {
                let (served, known) = (served.join(", "), kind.info().versions.join(", "));
                format!("{plural}: the cluster serves them as {served}, and this release reads only {known}")
            }
            Ok(Listing::Withheld)
                if kind == Kind::PushSecret && self.scope.values.is_some() && !self.cluster_lacks(kind).await? =>
            {
                format!("the remote keys that get a copy of a Secret: you may not list {plural}")
            }
            Ok(Listing::Withheld) if kind == Kind::PersistentVolume && self.scope.kinds.contains(&Kind::ConfigMap) => {
                format!("the volumes that are mounted with a Secret: you may not list {plural}")
            }
            Ok(_) => return Ok(()),
            // RBAC refuses a list before the API server looks whether it has the kind.
            Err(error) if error.is(403) && self.cluster_lacks(kind).await? => return Ok(()),
            Err(error) if error.is(403) => format!("{}: you may not list {plural}", what_depends_on(kind)),
            Err(error) => return Err(error).with_context(|| format!("cannot list {plural}")),
        };
        let mut snapshot = self.snapshot.lock();
        snapshot.hidden.insert(kind);
        snapshot.searched_everywhere &= kind != Kind::Deployment;
        snapshot.causes.insert(cause, kind);
        Ok(())
    }

    async fn list(&self, query: Query<'_>) -> api::Result<Listing> {
        let mut feed = Feed::new(self.api, query, LONGEST_PAUSE);
        let listing = feed.list(self).await?;
        // Nothing waits for the others, and few users may watch them.
        if feed.is_listed() && !query.kind.is_cluster_scoped() && !query.kind.is_store() {
            self.snapshot.lock().feeds.insert(query.kind, feed);
        }
        Ok(listing)
    }

    async fn cluster_lacks(&self, kind: Kind) -> Result<bool> {
        let cannot_tell = || format!("cannot tell whether the cluster has {}", kind.info().plural);
        Ok(kind.is_custom() && discovery::served_versions(self.api, kind).await.with_context(cannot_tell)?.is_empty())
    }
}

impl Destination for Loader<'_> {
    fn put(&self, kind: Kind, json: &[u8]) -> Id {
        self.progress.inc(1);
        let mut snapshot = self.snapshot.lock();
        snapshot.take(kind, json).unwrap_or_else(|error| {
            let id = list::id_of(kind, json);
            snapshot.causes.insert(format!("{id}: {}", json::describe(&error)), kind);
            id
        })
    }

    fn remove(&self, id: &Id) {
        let mut snapshot = self.snapshot.lock();
        snapshot.index.remove(id);
        snapshot.values.forget(id);
    }

    fn sweep(&self, kind: Kind, is_gone: impl Fn(&Id) -> bool) {
        let gone = self.snapshot.lock().index.ids_where(kind, &is_gone);
        gone.iter().for_each(|id| self.remove(id));
        self.snapshot.lock().values.forget_where(|id| id.kind == kind && is_gone(id));
    }
}

fn what_depends_on(kind: Kind) -> &'static str {
    match kind {
        Kind::Pod => "staleness",
        Kind::Secret => "staleness, and the annotations and keys of Secrets",
        Kind::Namespace => "what depends on the labels of namespaces",
        _ => kind.info().plural,
    }
}

/// What an object's labels select. A pod's stand for those of a controller whose kind we do not read.
fn selected_by(object: &Object) -> &Id {
    match object {
        Object::Pod(pod) if matches!(pod.owner.id.kind, Kind::Other(_)) => &pod.owner.id,
        _ => object.id(),
    }
}
