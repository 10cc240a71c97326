//! Which credential a key of a Secret holds, and which of its values, as far as that shows without reading any.
//!
//! No value is compared here, so `serve` and the commands agree.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::known_keys;
use super::origin::{Origin, Provider};
use crate::model::index::Index;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::remote_key::Remote;
use crate::model::resource::secret::SecretWithWriters;

/// A mirror of a mirror is as far as anyone goes, and a circle of them must end.
const MAX_COPIES: usize = 3;
/// Secrets that change this close together have fetched the same value.
const TOGETHER: SignedDuration = SignedDuration::from_secs(5);
/// For a Secret that no schedule refreshes.
const USUAL_INTERVAL: SignedDuration = SignedDuration::from_hours(1);

/// Where a credential is kept.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Home {
    Remote(Provider, Box<str>),
    Secret(Id),
}

/// One Secret's share in one credential.
#[derive(Clone, Debug)]
pub struct Share {
    pub home: Home,
    /// Empty for the whole, and where the part is not known.
    property: Box<str>,
    pub secret: Id,
    /// The provider or the source has let it have the value. A tenant shares no credential by merely naming it.
    pub is_verified: bool,
    changed_at: Timestamp,
    /// Its home still had the same value then.
    current_at: Timestamp,
    /// How long its home may have had the value before it changed.
    interval: SignedDuration,
}

impl Share {
    /// For one key that changed at this time. `None` stands for the keys that have no name here.
    pub fn of_key(index: &Index, secret: &Id, key: Option<&str>, changed_at: Timestamp) -> Vec<Self> {
        let own = Self {
            home: Home::Secret(secret.clone()),
            property: key.unwrap_or_default().into(),
            secret: secret.clone(),
            is_verified: true,
            changed_at,
            current_at: changed_at,
            interval: USUAL_INTERVAL,
        };
        let mut shares = own.traced(index, 0);
        if shares.iter().any(|share| !share.is_verified) {
            shares.push(own);
        }
        shares
    }

    /// Follows a share whose home is a Secret to wherever that Secret gets the key.
    fn traced(&self, index: &Index, depth: usize) -> Vec<Self> {
        let id = match &self.home {
            Home::Secret(id) if depth <= MAX_COPIES => id,
            _ => return vec![self.clone()],
        };
        let secret = index.namespace(&id.namespace).secret(&id.name);
        if let Some(source) = mirrored_secret(index, id, &secret) {
            return Self { home: Home::Secret(source), ..self.clone() }.traced(index, depth + 1);
        }
        let mut keys = BTreeSet::from([self.property.clone()]);
        if self.property.is_empty() {
            keys.extend(known_keys(&secret, None, None));
        }
        let mut shares = Vec::new();
        for origin in keys.iter().flat_map(|key| Origin::of_key(index, &secret, key)) {
            let Some(home) = home_of(index, &origin) else { continue };
            let writer = &origin.writer;
            // A sync that fails now takes nothing from the one that brought this value.
            let brought_it = writer.synced_at.is_some_and(|time| self.changed_at.duration_since(time) <= TOGETHER);
            let is_verified = self.is_verified && !writer.awaits_sync() && (writer.failure.is_none() || brought_it);
            let mut share = Self { home, property: origin.property.clone(), is_verified, ..self.clone() };
            if depth == 0 {
                share.current_at = share.current_at.max(writer.synced_at.unwrap_or_default());
                share.interval = writer.refresh_interval().unwrap_or(USUAL_INTERVAL);
            }
            shares.extend(share.traced(index, depth + 1));
        }
        if shares.is_empty() { vec![self.clone()] } else { shares }
    }

    pub fn is_same_credential(&self, other: &Self) -> bool {
        self.home == other.home
            && (self.property == other.property || self.property.is_empty() || other.property.is_empty())
    }

    /// For two shares of one credential. The Secret that changed first must have been current when the other changed.
    pub fn is_same_value(&self, other: &Self) -> bool {
        if self.secret == other.secret {
            return self.changed_at == other.changed_at;
        }
        let (first, last) = if self.changed_at <= other.changed_at { (self, other) } else { (other, self) };
        last.changed_at.duration_since(first.current_at) <= TOGETHER
            && last.changed_at.duration_since(first.changed_at) <= last.interval.saturating_add(TOGETHER)
    }
}

/// The source of one of Reflector's or Flagger's copies, if it allows that.
fn mirrored_secret(index: &Index, id: &Id, secret: &SecretWithWriters) -> Option<Id> {
    let source = secret.stored.as_ref()?.copy_of.as_deref()?;
    let allows_it = matches!(index.get(source), Some(Object::Secret(stored)) if stored.may_be_mirrored);
    (allows_it || source.namespace == id.namespace).then(|| source.clone())
}

/// `None` for a generator, a search and a pinned version, whose values are their own.
fn home_of(index: &Index, origin: &Origin) -> Option<Home> {
    let (fetch, key) = (origin.fetch()?, origin.remote_key().filter(|_| !origin.is_pinned())?);
    let store = index.store_of(&origin.writer.id.namespace, fetch).1;
    Some(match store.and_then(|store| store.kubernetes.as_ref()).filter(|provider| provider.server.is_none()) {
        Some(provider) => Home::Secret(Id::new(Kind::Secret, &provider.namespace, key)),
        None => Home::Remote(origin.provider.clone(), key.into()),
    })
}

/// Every Secret that may have a share in one of these credentials, and a few that have none.
pub fn secrets_near<'a>(index: &Index, shares: impl IntoIterator<Item = &'a Share>) -> BTreeSet<Id> {
    let (mut secrets, mut remote_keys) = (BTreeSet::new(), BTreeSet::<Box<str>>::new());
    for share in shares {
        secrets.insert(share.secret.clone());
        match &share.home {
            Home::Remote(_, key) => remote_keys.insert(key.clone()),
            Home::Secret(id) => secrets.insert(id.clone()),
        };
    }
    let writers = index.objects().filter_map(|object| match object {
        Object::ExternalSecret(writer) => Some(writer),
        _ => None,
    });
    let writers = if secrets.is_empty() { Vec::new() } else { Vec::from_iter(writers) };
    for _ in 0..MAX_COPIES {
        // To the `kubernetes` provider, a Secret's name is a remote key.
        remote_keys.extend(secrets.iter().map(|id| Box::from(&*id.name)));
        let is_wanted = |remote: &Remote| matches!(remote, Remote::RemoteKey(key) if remote_keys.contains(key));
        let fetching = writers.iter().filter(|writer| writer.fetches.iter().any(|fetch| is_wanted(&fetch.remote)));
        let targets =
            fetching.filter_map(|writer| Some(Id::new(Kind::Secret, &writer.id.namespace, writer.target.as_ref()?)));
        let copies = index.copies().filter(|(_, source)| secrets.contains(source)).map(|(copy, _)| copy.clone());
        secrets.extend(Vec::from_iter(targets.chain(copies)));
    }
    secrets
}
