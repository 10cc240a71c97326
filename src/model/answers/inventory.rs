//! The answer of `inventory`: each managed Secret, its age and who uses it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::model::credential::source::{Sameness, Source};
use crate::model::credential::status::Status;
use crate::model::resource::certificate::Certificate;
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::resource::remote_key::Fetch;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::staleness::stamp::{self, Change};
use crate::model::staleness::{Freshness, certificate};

#[derive(Serialize)]
pub struct Row {
    #[serde(skip_serializing_if = "str::is_empty")]
    pub context: Box<str>,
    pub namespace: Arc<str>,
    pub name: Arc<str>,
    /// Rows that share a credential have the same number, from 1.
    pub credential: usize,
    /// Where its data comes from, in words.
    pub sources: Vec<String>,
    /// The latest that its data can have changed.
    pub last_change: Option<Timestamp>,
    /// It did change then.
    pub change_proven: bool,
    /// Whether it is older than `--max-age`. `None` without that flag, and where its age cannot settle it.
    pub too_old: Option<bool>,
    pub consumers: Vec<Id>,
    /// `None` where pods cannot be listed.
    pub pods: Option<usize>,
    /// Those that hold older data, or may. It is 0 only where every pod was judged.
    pub pods_behind: Option<usize>,
    /// The earliest known end of an older certificate that one of those may hold.
    pub pods_expire_at: Option<Timestamp>,
    /// The end of its own certificate.
    pub expires_at: Option<Timestamp>,
    /// It lacks the newest value of its credential.
    pub lags: bool,
    #[serde(skip)]
    pub remote_keys: BTreeSet<Arc<str>>,
    /// Every source that its data has come through.
    #[serde(skip)]
    pub ancestors: Vec<Source>,
}

#[derive(Default)]
pub struct Inventory {
    pub rows: Vec<Row>,
    pub unchecked: BTreeSet<String>,
}

impl Inventory {
    /// Of one cluster, in no order.
    pub fn of<'a>(
        status: &Status,
        objects: impl IntoIterator<Item = &'a Object>,
        max_age: Option<SignedDuration>,
    ) -> Self {
        let (index, mut inventory) = (status.graph.clusters[0].index, Self::default());
        for id in BTreeSet::from_iter(objects.into_iter().filter_map(|object| index.managed_secret_of(object))) {
            inventory.add(&id, status, max_age);
        }
        inventory
    }

    fn add(&mut self, id: &Id, status: &Status, max_age: Option<SignedDuration>) {
        let (index, now) = (status.graph.clusters[0].index, status.graph.now);
        let (namespace, keys) = (index.namespace(&id.namespace), status.graph.keys(0, id, &KeysRead::All));
        let secret = namespace.secret(&id.name);
        let change = secret.stored.as_ref().and_then(|stored| stamp::last_change(stored, now));
        // A bound is the latest that the data can have changed, so it can show an age to be over the limit, and never under.
        let too_old = max_age.zip(change).and_then(|(limit, change)| match change {
            _ if now.duration_since(change.time()) > limit => Some(true),
            Change::At(_) => Some(false),
            Change::NoLaterThan(_) => None,
        });
        if max_age.is_some() && too_old.is_none() {
            let cause = if change.is_some() { "only its minimum age is known" } else { "its age is unknown" };
            self.unchecked.insert(format!("{id}: whether it is older than --max-age, as {cause}"));
        }
        let certificate = secret.stored.as_deref().and_then(certificate::present);
        if certificate == Some(Certificate::Unreadable) {
            self.unchecked.insert(format!("{id}: when its certificate ends, as tls.crt cannot be parsed"));
        }
        let (users, mut pods, mut held) = (namespace.users(&id.name), Vec::new(), Vec::new());
        for group in users.iter().filter_map(|user| namespace.pod_group(user)) {
            let staleness = status.holdings(0, &group, id, &KeysRead::All);
            pods.extend(staleness.pods.iter().map(|judged| judged.freshness()));
            held.extend(certificate::older(&group, &staleness).iter().filter_map(|older| older.validity));
        }
        let behind = pods
            .iter()
            .filter(|&&freshness| freshness >= Freshness::Lagging && freshness != Freshness::Unchecked)
            .count();
        let has_unchecked_pod = pods.contains(&Freshness::Unchecked);
        if has_unchecked_pod {
            self.unchecked.insert(format!("{id}: whether its pods are behind, as some of them cannot be judged"));
        }
        self.rows.push(Row {
            context: Box::default(),
            namespace: id.namespace.clone(),
            name: id.name.clone(),
            credential: 0,
            sources: sources(&secret),
            last_change: change.map(Change::time),
            change_proven: matches!(change, Some(Change::At(_))),
            too_old,
            consumers: users.iter().map(|user| user.id().clone()).collect(),
            pods: index.visibility.pods.then_some(pods.len()),
            pods_behind: (index.visibility.pods && (behind > 0 || !has_unchecked_pod)).then_some(behind),
            pods_expire_at: held.iter().map(|validity| validity.until).min(),
            expires_at: certificate.and_then(Certificate::validity).map(|validity| validity.until),
            lags: status.old_key(0, id, &KeysRead::All).is_some(),
            remote_keys: super::explain::remote_keys(status, id),
            ancestors: keys
                .iter()
                .flat_map(|key| status.graph.ancestors(key, &key.origins))
                .map(|above| above.source)
                .collect(),
        });
    }
}

/// The oldest first, each followed by those that share a credential with it. An unknown age counts as the oldest.
pub fn in_order(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_by(|a, b| {
        (a.last_change, &a.context, &a.namespace, &a.name).cmp(&(b.last_change, &b.context, &b.namespace, &b.name))
    });
    // A Secret can be the same only as one in its own namespace, so namesakes elsewhere need no comparison.
    let full_name = |source: &Source| (source.name.clone(), source.store.is_none().then(|| source.namespace.clone()));
    let mut by_name = BTreeMap::<_, Vec<(usize, &Source)>>::new();
    for (place, row) in rows.iter().enumerate() {
        row.ancestors.iter().for_each(|source| by_name.entry(full_name(source)).or_default().push((place, source)));
    }
    let (mut credentials, mut count) = (vec![0; rows.len()], 0);
    for (place, row) in rows.iter().enumerate() {
        if credentials[place] > 0 {
            continue;
        }
        count += 1;
        credentials[place] = count;
        for source in &row.ancestors {
            for &(other, theirs) in &by_name[&full_name(source)] {
                if credentials[other] == 0 && source.compare(theirs) == Sameness::Same {
                    credentials[other] = count;
                }
            }
        }
    }
    rows.iter_mut().zip(credentials).for_each(|(row, credential)| row.credential = credential);
    rows.sort_by_key(|row| row.credential);
    rows
}

fn sources(secret: &SecretWithWriters) -> Vec<String> {
    let mut sources = Vec::new();
    for writer in &secret.writers {
        sources
            .extend(writer.fetches.iter().map(|fetch| Fetch { into: Default::default(), ..fetch.clone() }.to_string()));
        sources.extend(writer.has_generator.then(|| format!("the generator of ExternalSecret {}", writer.id.name)));
    }
    if let Some(stored) = secret.stored.as_ref().filter(|_| sources.is_empty()) {
        let producer = || {
            stored.producers.iter().find(|producer| producer.name() != "all").map(|producer| producer.name().to_owned())
        };
        sources.extend(stored.copy_of.as_ref().map(|source| format!("a copy of {source}")).or_else(producer));
    }
    sources
}
