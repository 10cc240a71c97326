//! A cluster read once, for the commands. What RBAC hides is noted, and does not stop the rest.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use indicatif::ProgressBar;
use parking_lot::Mutex;

use super::api::Api;
use super::list::{self, Item, Query};
use crate::model::index::Index;
use crate::model::object::{Id, Kind, Lens};
use crate::model::policy::Policy;

pub struct Snapshot {
    pub index: Index,
    /// The kinds that could not be listed.
    pub hidden: BTreeSet<Kind>,
    /// What could not be checked, in words.
    pub unchecked: BTreeSet<String>,
    /// Whether every Deployment in the cluster was seen, so that finding no Reloader means that there is none.
    pub searched_everywhere: bool,
    selected: Option<HashSet<Id>>,
}

pub struct Request<'a> {
    pub api: &'a Api,
    /// Empty for all namespaces.
    pub namespace: &'a str,
    /// A label selector, or empty.
    pub labels: &'a str,
    pub kinds: Vec<Kind>,
    pub progress: ProgressBar,
}

impl Snapshot {
    pub async fn load(request: &Request<'_>, policy: Arc<Policy>) -> Result<Self> {
        let index = Index::new(policy);
        let mut lens = index.reloader.lens.clone();
        let (hidden, unchecked) = Default::default();
        let snapshot = Mutex::new(Self { index, hidden, unchecked, searched_everywhere: true, selected: None });
        let kinds: BTreeSet<_> = request.kinds.iter().copied().chain([Kind::Deployment, Kind::Namespace]).collect();
        // Reloader's Deployment may show that its keys are renamed, and then everything is read through the new ones.
        for _ in 0..2 {
            futures::future::try_join_all(kinds.iter().map(|&kind| request.load_kind(kind, &lens, &snapshot))).await?;
            let discovered = snapshot.lock().index.reloader.lens.clone();
            if std::mem::replace(&mut lens, discovered) == lens {
                break;
            }
        }
        let mut snapshot = snapshot.into_inner();
        if !request.labels.is_empty() {
            let mut selected = HashSet::new();
            for &kind in request.kinds.iter().filter(|kind| !snapshot.hidden.contains(kind)) {
                let query = Query { labels: request.labels, ..Query::new(kind, request.namespace) };
                list::views(request.api, query, &lens, |item| selected.extend(item.ok().map(|o| o.id().clone())))
                    .await?;
            }
            snapshot.selected = Some(selected);
        }
        request.progress.finish_and_clear();
        let namespace = request.namespace;
        if !namespace.is_empty()
            && !snapshot.hidden.contains(&Kind::Namespace)
            && snapshot.index.namespace(namespace).labels.is_none()
        {
            bail!("there is no namespace {namespace}");
        }
        Ok(snapshot)
    }

    /// Whether the label selector, if there is one, takes this object.
    pub fn selects(&self, id: &Id) -> bool {
        self.selected.as_ref().is_none_or(|selected| selected.contains(id))
    }
}

impl Request<'_> {
    async fn load_kind(&self, kind: Kind, lens: &Lens, snapshot: &Mutex<Snapshot>) -> Result<()> {
        let plural = kind.api().plural;
        let store = |item: Item| {
            self.progress.inc(1);
            let mut snapshot = snapshot.lock();
            match item {
                Ok(object)
                    if self.namespace.is_empty()
                        || kind == Kind::Namespace
                        || *object.id().namespace == *self.namespace =>
                {
                    snapshot.index.load(object);
                }
                Ok(object) => snapshot.index.discover(&object),
                Err(unreadable) => drop(snapshot.unchecked.insert(format!("{}: {}", unreadable.id, unreadable.cause))),
            }
        };
        if kind == Kind::Deployment && !self.namespace.is_empty() {
            match list::views(self.api, Query::new(kind, ""), lens, store).await {
                Err(error) if error.is(403) => snapshot.lock().searched_everywhere = false,
                listed => return listed.map(drop).context("cannot list deployments"),
            }
        }
        let query = match kind {
            Kind::Namespace => Query { name: self.namespace, ..Query::new(kind, "") },
            _ => Query::new(kind, self.namespace),
        };
        match list::views(self.api, query, lens, store).await {
            Err(error) if error.is(403) => {
                let mut snapshot = snapshot.lock();
                snapshot.hidden.insert(kind);
                snapshot.searched_everywhere &= kind != Kind::Deployment;
                snapshot.unchecked.insert(format!("{plural}: you may not list them"));
                Ok(())
            }
            listed => listed.map(drop).with_context(|| format!("cannot list {plural}")),
        }
    }
}
