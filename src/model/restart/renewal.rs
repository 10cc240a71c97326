//! How `rotate` gets new data into a Secret, or why it cannot.

use crate::model::resource::external_secret::{ExternalSecret, Refresh};
use crate::model::resource::id::Id;
use crate::model::resource::producer::Producer;
use crate::model::resource::secret::SecretWithWriters;

#[derive(Debug, PartialEq)]
pub enum Renewal {
    /// We write the values that the user gave.
    Write,
    /// We make these ExternalSecrets sync.
    ForceSync(Vec<Id>),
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

/// What `rotate` knows beyond the Secret's metadata.
#[derive(Clone, Copy)]
pub struct Circumstances {
    pub is_immutable: bool,
    /// Whether the user gave new values.
    pub has_values: bool,
}

const OTHER_PRODUCERS: [(Producer, &str); 3] = [
    (Producer::CertManager, "cert-manager"),
    (Producer::SealedSecrets, "Sealed Secrets"),
    (Producer::VaultSecretsOperator, "Vault Secrets Operator"),
];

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
    let is_from = |producer| secret.stored.as_ref().is_some_and(|secret| secret.producers.has(producer));
    if let Some((_, name)) = OTHER_PRODUCERS.into_iter().find(|&(producer, _)| is_from(producer)) {
        Err(Refusal::ManagedBy(name))
    } else if is_from(Producer::Eso) {
        Err(Refusal::Orphaned)
    } else if circumstances.has_values {
        Ok(Renewal::Write)
    } else {
        Err(Refusal::NeedsValues)
    }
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
