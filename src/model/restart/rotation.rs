//! How `rotate` gets new data into a Secret, or why it cannot.

use jiff::Timestamp;

use crate::model::credential::feeds::{Form, changes_at_each_sync, feeds};
use crate::model::credential::password::{Secrecy, passwords_in, secrecy_of};
use crate::model::credential::secrets::SecretQuery;
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::history::History;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::producer::Producer;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::staleness::stamp::Change;

#[derive(Clone, Debug, PartialEq)]
pub enum RotationMethod {
    /// We write the values that the user gave, which change these keys.
    Write(Vec<Box<str>>),
    /// We make these ExternalSecrets sync.
    ForceSync(Vec<Id>),
}

impl RotationMethod {
    pub fn writers(&self) -> &[Id] {
        match self {
            Self::Write(_) => &[],
            Self::ForceSync(writers) => writers,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// Its ExternalSecret has not made it yet.
    Missing,
    Immutable,
    /// This ExternalSecret would overwrite the values given.
    WouldBeOverwritten(Id),
    /// This ExternalSecret ignores a forced sync, because of the setting.
    CannotBeForced {
        writer: Id,
        setting: &'static str,
    },
    /// This ExternalSecret's generator would replace a value that the user did not ask about.
    WouldRegenerate(Id),
    /// This ExternalSecret asks for one version of the remote key, so no sync brings a newer one.
    Pinned(Id),
    /// With the name of the program that manages the Secret.
    ManagedBy(&'static str),
    /// The Secret has ESO's markers, and no ExternalSecret writes it.
    Orphaned,
    NeedsValues,
}

/// What became of a Secret.
#[derive(Clone, Debug, PartialEq)]
pub enum RotationResult {
    Changed(SeenChange),
    /// It synced after another of the Secrets had changed, and stayed as it was.
    AlreadyCurrent,
    NotSynced,
    /// A request failed, with this cause.
    Failed(String),
}

/// A change of data that `rotate` saw for itself, so that it needs no stamp to tell which keys it touched.
#[derive(Clone, Debug, PartialEq)]
pub struct SeenChange {
    pub at: Timestamp,
    pub keys: Vec<Box<str>>,
}

impl SeenChange {
    /// As if no other key had ever changed.
    pub fn alone(&self) -> History {
        let mut history = History::of_every_key(Change::NoLaterThan(Timestamp::UNIX_EPOCH));
        history.record(self.keys.iter().cloned(), self.at);
        history
    }

    /// What the pods are judged by in the end. A write answers for the keys that it changed. A forced sync answers for
    /// every key, because ESO may have fetched the one that the user cares about earlier.
    pub fn history(&self, method: &RotationMethod, before: Option<History>) -> History {
        match (method, before) {
            (RotationMethod::Write(_), before) => {
                History { kubelet_cache: before.and_then(|before| before.kubelet_cache), ..self.alone() }
            }
            (RotationMethod::ForceSync(_), Some(mut history)) => {
                history.record(self.keys.iter().cloned(), self.at);
                history
            }
            (RotationMethod::ForceSync(_), None) => History::of_every_key(Change::At(self.at)),
        }
    }
}

/// A key for which the user gave a value.
#[derive(Clone, Debug, PartialEq)]
pub struct GivenKey {
    pub name: String,
    effect: KeyEffect,
}

#[derive(Clone, Debug, PartialEq)]
enum KeyEffect {
    Replaces,
    KeepsItsValue,
    /// With the existing key whose name is most like it, if the Secret has any.
    Adds {
        closest: Option<String>,
    },
}

impl GivenKey {
    pub fn existing(name: &str, is_same_value: bool) -> Self {
        Self {
            name: name.to_owned(),
            effect: if is_same_value { KeyEffect::KeepsItsValue } else { KeyEffect::Replaces },
        }
    }

    pub fn added<'a>(name: &str, existing: impl Iterator<Item = &'a String>) -> Self {
        let distance = |other: &&String| strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase());
        Self { name: name.to_owned(), effect: KeyEffect::Adds { closest: existing.min_by_key(distance).cloned() } }
    }

    pub fn is_new(&self) -> bool {
        matches!(self.effect, KeyEffect::Adds { .. })
    }

    pub fn replaces_a_value(&self) -> bool {
        self.effect == KeyEffect::Replaces
    }

    pub fn closest_existing(&self) -> Option<&str> {
        match &self.effect {
            KeyEffect::Adds { closest } => closest.as_deref(),
            KeyEffect::Replaces | KeyEffect::KeepsItsValue => None,
        }
    }
}

/// What `rotate` knows beyond the Secret's metadata.
#[derive(Clone, Copy)]
pub struct Circumstances {
    pub is_immutable: bool,
    /// Whether the user gave new values.
    pub has_values: bool,
}

/// A write has no keys yet, because the values are read only once it is known that they can be written.
pub fn choose(
    secret: &SecretWithWriters,
    query: &SecretQuery,
    circumstances: Circumstances,
) -> Result<RotationMethod, Refusal> {
    if circumstances.is_immutable {
        return Err(Refusal::Immutable);
    }
    if let Some(first) = secret.writers.first() {
        if circumstances.has_values {
            return Err(Refusal::WouldBeOverwritten(first.id.clone()));
        }
        return writers_to_force(secret, query).map(RotationMethod::ForceSync);
    }
    let producers = secret.stored.as_ref().map(|stored| stored.producers).unwrap_or_default();
    if let Some(other) = producers.iter().find(|producer| !matches!(producer, Producer::Eso | Producer::All)) {
        Err(Refusal::ManagedBy(other.title()))
    } else if producers.has(Producer::Eso) {
        Err(Refusal::Orphaned)
    } else if circumstances.has_values {
        Ok(RotationMethod::Write(Vec::new()))
    } else {
        Err(Refusal::NeedsValues)
    }
}

/// Only those that were asked about, because a forced sync may rotate whatever an ExternalSecret writes.
fn writers_to_force(secret: &SecretWithWriters, query: &SecretQuery) -> Result<Vec<Id>, Refusal> {
    let (mut forced, mut refusal) = (Vec::new(), Refusal::Missing);
    for writer in secret.writers.iter().filter(|writer| query.leads_to(writer)) {
        let is_pinned = writer.fetches.iter().any(|fetch| fetch.pinned_version.is_some() && query.takes(Some(fetch)));
        let means_generator = match query {
            SecretQuery::Writer(kind, _) => *kind != Kind::PushSecret,
            SecretQuery::Secret(_) => secret.writers.len() == 1,
            SecretQuery::RemoteKey { .. } => false,
        };
        if is_pinned && matches!(query, SecretQuery::RemoteKey { .. }) {
            return Err(Refusal::Pinned(writer.id.clone()));
        } else if let Some(setting) = writer.setting_against_sync() {
            refusal = Refusal::CannotBeForced { writer: writer.id.clone(), setting };
        } else if writer.has_generator && !means_generator {
            return Err(Refusal::WouldRegenerate(writer.id.clone()));
        } else {
            forced.push(writer.id.clone());
        }
    }
    if forced.is_empty() { Err(refusal) } else { Ok(forced) }
}

/// Of a Secret's keys, those whose change shows that what was asked about has rotated. The others change for reasons
/// of their own: another remote key, another ExternalSecret, or a template that differs at each sync.
pub fn telling_keys<'a>(secret: &SecretWithWriters, query: &SecretQuery, keys: &[&'a str]) -> Vec<&'a str> {
    let (mut steady, mut restless) = (Vec::new(), Vec::new());
    for writer in secret.writers.iter().filter(|writer| query.leads_to(writer)) {
        for &key in keys.iter().filter(|key| feeds(writer, secret, key).iter().any(|feed| query.takes(feed.fetch))) {
            if changes_at_each_sync(writer, key) { restless.push(key) } else { steady.push(key) }
        }
    }
    if steady.is_empty() { restless } else { steady }
}

/// The parts of a key's value that a rotation may replace, and that a search can follow. There are none where a
/// template hides the credential, or puts it among other text from which it cannot be told.
pub fn credentials_in<'a>(secret: &SecretWithWriters, key: &str, value: &'a [u8]) -> Vec<&'a [u8]> {
    let rendering = secret.writers.iter().filter(|writer| writer.data_template.is_some());
    let forms = Vec::from_iter(rendering.flat_map(|writer| feeds(writer, secret, key)).map(|feed| feed.form));
    let passwords = passwords_in(value);
    let is_unknown_text = passwords == [value] && value.trim_ascii().iter().any(|byte| b" \n:".contains(byte));
    let is_hidden = forms.contains(&Form::Hidden) || (forms.contains(&Form::Embedded) && is_unknown_text);
    if is_hidden || secrecy_of(key) == Secrecy::Public { Vec::new() } else { passwords }
}

/// When the last of these Secrets got new data. The provider has had the new value since then at the latest.
pub fn latest_change(results: &[RotationResult]) -> Option<Timestamp> {
    results
        .iter()
        .filter_map(|result| if let RotationResult::Changed(change) = result { Some(change.at) } else { None })
        .max()
}

/// `wait` asks for a sync since the last of the Secrets changed, which one that changed a moment earlier lacks. It gets
/// none if each sync gives it new data.
pub fn needs_last_sync(writer: &ExternalSecret, latest_change: Timestamp) -> bool {
    !writer.has_synced_since(latest_change) && !writer.has_generator && writer.writes.unrepeatable.is_empty()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::fixture::{Fixture, World, external_secret, secret};
    use crate::model::resource::kind::Kind;

    fn choice(objects: &[Fixture], has_values: bool) -> Result<RotationMethod, Refusal> {
        let db = World::new(objects.to_vec()).index.namespace("shop").secret(&"db".into());
        choose(&db, &SecretQuery::Secret("db".into()), Circumstances { is_immutable: false, has_values })
    }

    #[test]
    fn only_a_secret_that_nothing_else_manages_is_written() {
        assert_eq!(choice(&[secret("db", "")], true), Ok(RotationMethod::Write(Vec::new())));
        assert_eq!(choice(&[secret("db", "")], false), Err(Refusal::NeedsValues));
        assert_eq!(choice(&[secret("db", "eso")], true), Err(Refusal::Orphaned));
        let issued = secret("db", "cert-manager.io/certificate-name=db");
        assert_eq!(choice(&[issued], true), Err(Refusal::ManagedBy("cert-manager")));
    }

    #[test]
    fn a_generator_is_forced_only_when_it_is_what_was_asked_about() {
        let fetched = json!({"data": [{"secretKey": "password", "remoteRef": {"key": "prod/db"}}]});
        let generated = json!({"dataFrom": [{"sourceRef": {"generatorRef": {}}}]});
        let writer = |name, spec| {
            external_secret(name, "").with(json!({"spec": spec})).with(json!({"spec": {"target": {"name": "db"}}}))
        };
        let secret_of = |writers: &[Fixture]| World::new(writers.to_vec()).index.namespace("shop").secret(&"db".into());
        let (a, b) = (writer("a", &fetched), writer("b", &generated));
        let (merged, mixed) = (secret_of(&[a.clone(), b.clone()]), secret_of(&[a.with(json!({"spec": generated}))]));
        let id = |name| Id::new(Kind::ExternalSecret, "shop", name);
        let (by_secret, by_key) =
            (SecretQuery::Secret("db".into()), SecretQuery::RemoteKey { key: "prod/db".into(), store: None });
        let by_writer = |name: &str| SecretQuery::Writer(Kind::ExternalSecret, name.into());

        assert_eq!(writers_to_force(&merged, &by_writer("a")), Ok(vec![id("a")]));
        assert_eq!(writers_to_force(&merged, &by_writer("b")), Ok(vec![id("b")]));
        assert_eq!(writers_to_force(&merged, &by_key), Ok(vec![id("a")]));
        assert_eq!(writers_to_force(&merged, &by_secret), Err(Refusal::WouldRegenerate(id("b"))));
        assert_eq!(writers_to_force(&mixed, &by_key), Err(Refusal::WouldRegenerate(id("a"))));
        assert_eq!(writers_to_force(&secret_of(&[b]), &by_secret), Ok(vec![id("b")]));
        assert_eq!(telling_keys(&merged, &by_writer("a"), &["password", "token"]), ["password"]);
        assert_eq!(telling_keys(&merged, &by_writer("b"), &["password", "token"]), ["token"]);
    }

    #[test]
    fn a_version_that_follows_each_rotation_is_no_pin() {
        for (version, is_pinned) in
            [("CURRENT", false), ("LATEST", false), ("AWSCURRENT", false), ("PREVIOUS", true), ("3", true)]
        {
            let data = json!([{"secretKey": "k", "remoteRef": {"key": "prod/db", "version": version}}]);
            let world = World::new([external_secret("db", "").with(json!({"spec": {"data": data}}))]);
            let query = SecretQuery::RemoteKey { key: "prod/db".into(), store: None };
            assert_eq!(
                writers_to_force(&world.index.namespace("shop").secret(&"db".into()), &query).is_err(),
                is_pinned,
                "{version}"
            );
        }
    }

    #[test]
    fn the_external_secrets_that_obey_a_forced_sync_are_forced() {
        let id = |name| Id::new(Kind::ExternalSecret, "shop", name);
        let once = external_secret("db", "").with(json!({"spec": {"refreshPolicy": "CreatedOnce"}}));
        let other = external_secret("other", "").with(json!({"spec": {"target": {"name": "db"}}}));
        assert_eq!(choice(&[once.clone(), other.clone()], false), Ok(RotationMethod::ForceSync(vec![id("other")])));
        assert_eq!(choice(&[other], true), Err(Refusal::WouldBeOverwritten(id("other"))));
        let refusal = Refusal::CannotBeForced { writer: id("db"), setting: "refreshPolicy: CreatedOnce" };
        assert_eq!(choice(&[once], false), Err(refusal));
    }
}
