//! The index as `serve` shares it: written by the watches, read by admission and the background loops.

pub mod feeder;
mod rereads;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::sync::{Notify, watch};

use crate::model::index::Index;
use crate::model::policy::Policy;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::DecodeOptions;

pub struct Cache {
    index: RwLock<Index>,
    pub decode_options: watch::Sender<DecodeOptions>,
    /// For each kind, the decode options of its last complete list.
    listed: watch::Sender<BTreeMap<Kind, Option<DecodeOptions>>>,
    /// Whether the rights of the Reloaders found at the start have been asked about.
    reviewed: AtomicBool,
    ready: AtomicBool,
    changed: Mutex<BTreeSet<Id>>,
    on_change: Notify,
    /// A sign that a kind which the cluster did not serve may have been installed.
    pub on_new_kind: Notify,
}

impl Cache {
    pub fn new(policy: Arc<Policy>, kinds: impl IntoIterator<Item = Kind>) -> Self {
        let index = Index::new(policy);
        Self {
            decode_options: watch::Sender::new(index.reloader.decode_options.clone()),
            index: RwLock::new(index),
            listed: watch::Sender::new(kinds.into_iter().map(|kind| (kind, None)).collect()),
            reviewed: AtomicBool::new(false),
            ready: AtomicBool::new(false),
            changed: Mutex::default(),
            on_change: Notify::new(),
            on_new_kind: Notify::new(),
        }
    }

    pub fn kinds(&self) -> Vec<Kind> {
        self.listed.borrow().keys().copied().collect()
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Index> {
        self.index.read()
    }

    /// `change` gives the objects that it affected.
    pub fn update(&self, change: impl FnOnce(&mut Index) -> BTreeSet<Id>) {
        let mut index = self.index.write();
        let affected = change(&mut index);
        if *self.decode_options.borrow() != index.reloader.decode_options {
            let before = self.decode_options.send_replace(index.reloader.decode_options.clone());
            if !before.agrees_but_for_exceptions(&index.reloader.decode_options) {
                tracing::info!("Reloader's annotation keys or selectors changed; listing again");
            }
        }
        drop(index);
        if self.is_ready() {
            self.touch(affected);
        }
    }

    /// Asks the background loop to look at these objects again.
    pub fn touch(&self, ids: impl IntoIterator<Item = Id>) {
        let mut changed = self.changed.lock();
        changed.extend(ids);
        if !changed.is_empty() {
            self.on_change.notify_one();
        }
    }

    /// Waits for objects to look at again. It first waits out any relist under new decode options.
    pub async fn changes(&self) -> BTreeSet<Id> {
        self.on_change.notified().await;
        self.current().await;
        std::mem::take(&mut self.changed.lock())
    }

    pub fn mark_listed(&self, kind: Kind, decode_options: &DecodeOptions) {
        self.listed.send_modify(|listed| {
            listed.insert(kind, Some(decode_options.clone()));
            self.note_if_complete(listed);
        });
    }

    pub fn mark_reviewed(&self) {
        if !self.reviewed.swap(true, Ordering::SeqCst) {
            self.listed.send_modify(|listed| self.note_if_complete(listed));
        }
    }

    fn note_if_complete(&self, listed: &BTreeMap<Kind, Option<DecodeOptions>>) {
        if self.is_current(listed) && !self.ready.swap(true, Ordering::SeqCst) {
            tracing::info!("the index is complete");
        }
    }

    pub async fn listed_once(&self, kind: Kind) {
        // The sender lives in `self`, so this cannot fail.
        let _ = self.listed.subscribe().wait_for(|listed| listed.get(&kind).is_some_and(Option::is_some)).await;
    }

    /// Waits for decode options that `is_wanted` takes.
    pub async fn decode_options_when(&self, is_wanted: impl FnMut(&DecodeOptions) -> bool) -> DecodeOptions {
        let mut receiver = self.decode_options.subscribe();
        let _ = receiver.wait_for(is_wanted).await;
        receiver.borrow().clone()
    }

    fn is_current(&self, listed: &BTreeMap<Kind, Option<DecodeOptions>>) -> bool {
        let agrees = |used: &DecodeOptions| used.agrees_but_for_exceptions(&self.decode_options.borrow());
        self.reviewed.load(Ordering::SeqCst) && listed.values().all(|used| used.as_ref().is_some_and(agrees))
    }

    /// Waits until every view was made with the cluster's present decode options, and each Reloader was reviewed.
    pub async fn current(&self) {
        // The sender lives in `self`, so this cannot fail.
        let _ = self.listed.subscribe().wait_for(|listed| self.is_current(listed)).await;
    }

    /// Whether every kind has been listed. It stays so when the API server goes away.
    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::SeqCst)
    }

    pub fn unlisted(&self) -> Vec<Kind> {
        self.listed
            .borrow()
            .iter()
            .filter(|(_, decode_options)| decode_options.is_none())
            .map(|(&kind, _)| kind)
            .collect()
    }
}
