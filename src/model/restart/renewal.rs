//! How `rotate` gets new data into a Secret, or why it cannot.

use jiff::Timestamp;

use crate::model::resource::external_secret::{ExternalSecret, Refresh};
use crate::model::resource::id::Id;
use crate::model::resource::producer::Producer;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::staleness::stamp::Change;

#[derive(Clone, Debug, PartialEq)]
pub enum Renewal {
    /// We write the values that the user gave.
    Write,
    /// We make these ExternalSecrets sync.
    ForceSync(Vec<Id>),
}

impl Renewal {
    pub fn writers(&self) -> &[Id] {
        match self {
            Self::Write => &[],
            Self::ForceSync(writers) => writers,
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Refusal {
    Immutable,
    /// This ExternalSecret would overwrite the values given.
    WouldBeOverwritten(Id),
    /// This ExternalSecret ignores a forced sync, because of the setting.
    CannotBeForced {
        writer: Id,
        setting: &'static str,
    },
    /// With the name of the program that manages the Secret.
    ManagedBy(&'static str),
    /// The Secret has ESO's markers, and no ExternalSecret writes it.
    Orphaned,
    NeedsValues,
}

/// What became of a Secret.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Renewed {
    Changed(Timestamp),
    /// It synced after another Secret with the same remote key had changed, and stayed as it was. With its last change.
    AlreadyCurrent(Change),
    NotSynced,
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

pub fn choose(secret: &SecretWithWriters, circumstances: Circumstances) -> Result<Renewal, Refusal> {
    if circumstances.is_immutable {
        return Err(Refusal::Immutable);
    }
    if let Some(first) = secret.writers.first() {
        if circumstances.has_values {
            return Err(Refusal::WouldBeOverwritten(first.id.clone()));
        }
        let obedient = secret.writers.iter().filter(|writer| setting_against_sync(writer).is_none());
        let obedient: Vec<_> = obedient.map(|writer| writer.id.clone()).collect();
        return match setting_against_sync(first) {
            Some(setting) if obedient.is_empty() => Err(Refusal::CannotBeForced { writer: first.id.clone(), setting }),
            _ => Ok(Renewal::ForceSync(obedient)),
        };
    }
    let producers = secret.stored.as_ref().map(|stored| stored.producers).unwrap_or_default();
    if let Some(other) = producers.iter().find(|producer| !matches!(producer, Producer::Eso | Producer::All)) {
        Err(Refusal::ManagedBy(other.title()))
    } else if producers.has(Producer::Eso) {
        Err(Refusal::Orphaned)
    } else if circumstances.has_values {
        Ok(Renewal::Write)
    } else {
        Err(Refusal::NeedsValues)
    }
}

/// When the last of these Secrets got new data. The provider has had the new value since then at the latest.
pub fn latest_change(results: &[Renewed]) -> Option<Timestamp> {
    results.iter().filter_map(|result| if let Renewed::Changed(time) = result { Some(*time) } else { None }).max()
}

/// Whether an ExternalSecret has fetched from its provider, with success, since the provider had the new value.
pub fn has_synced_since(writer: &ExternalSecret, time: Timestamp) -> bool {
    writer.failure.is_none() && writer.synced_at > Some(time)
}

fn setting_against_sync(writer: &ExternalSecret) -> Option<&'static str> {
    match writer.refresh {
        Refresh::Never(setting) => Some(setting),
        _ if writer.immutable => Some("target.immutable"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::fixture::{Fixture, World, external_secret, secret};
    use crate::model::resource::kind::Kind;

    fn choice(objects: &[Fixture], has_values: bool) -> Result<Renewal, Refusal> {
        let db = World::new(objects.to_vec()).index.namespace("shop").secret(&"db".into());
        choose(&db, Circumstances { is_immutable: false, has_values })
    }

    #[test]
    fn only_a_secret_that_nothing_else_manages_is_written() {
        assert_eq!(choice(&[secret("db", "")], true), Ok(Renewal::Write));
        assert_eq!(choice(&[secret("db", "")], false), Err(Refusal::NeedsValues));
        assert_eq!(choice(&[secret("db", "eso")], true), Err(Refusal::Orphaned));
        let issued = secret("db", "cert-manager.io/certificate-name=db");
        assert_eq!(choice(&[issued], true), Err(Refusal::ManagedBy("cert-manager")));
    }

    #[test]
    fn the_external_secrets_that_obey_a_forced_sync_are_forced() {
        let id = |name| Id::new(Kind::ExternalSecret, "shop", name);
        let once = external_secret("db", "").with(json!({"spec": {"refreshPolicy": "CreatedOnce"}}));
        let other = external_secret("other", "").with(json!({"spec": {"target": {"name": "db"}}}));
        assert_eq!(choice(&[once.clone(), other.clone()], false), Ok(Renewal::ForceSync(vec![id("other")])));
        assert_eq!(choice(&[other], true), Err(Refusal::WouldBeOverwritten(id("other"))));
        let refusal = Refusal::CannotBeForced { writer: id("db"), setting: "refreshPolicy: CreatedOnce" };
        assert_eq!(choice(&[once], false), Err(refusal));
    }
}
