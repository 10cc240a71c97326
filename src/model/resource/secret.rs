//! What is known of a Secret. Nothing here can hold a value or a digest of one.

use std::sync::Arc;

use jiff::Timestamp;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::model::resource::annotation_source::{AnnotationSource, VAULT_GROUP};
use crate::model::resource::annotations::{Annotation, Annotations};
use crate::model::resource::certificate::{self, Certificate};
use crate::model::resource::data_keys::{DataKeys, Presence};
use crate::model::resource::external_secret::{ExternalSecret, field_manager};
use crate::model::resource::id::Id;
use crate::model::resource::json::{KeysOnly, Metadata, Text};
use crate::model::resource::kind::Kind;
use crate::model::resource::object::{DecodeOptions, Object};
use crate::model::resource::producer::{self, Producer, Producers};
use crate::model::resource::selector::Labels;
use crate::model::resource::stamp::{KubeletCache, Stamp};

#[derive(Clone, Debug, PartialEq)]
pub struct Secret {
    pub id: Id,
    pub uid: Box<str>,
    pub annotations: Annotations,
    /// Annotations that were written as labels.
    pub mislabelled: Annotations,
    /// Only those that some Reloader selects by.
    pub labels: Labels,
    pub producers: Producers,
    /// A VaultDynamicSecret writes it.
    pub is_dynamic: bool,
    /// Present when its producer replaces its annotations.
    pub annotation_source: Option<Box<AnnotationSource>>,
    pub data_keys: DataKeys,
    /// Present when the data was read, and has `tls.crt`.
    pub certificate: Option<Box<Certificate>>,
    /// The latest that the data can have changed, by `managedFields`.
    pub bound: Option<Timestamp>,
    /// The field manager that the bound is from.
    pub manager: Arc<str>,
    /// The ExternalSecret that owns it, where that has another name than the Secret.
    pub eso_owner: Option<Box<str>>,
    pub created: Option<Timestamp>,
    pub immutability: Immutability,
    /// The Secret that some controller copies into this one.
    pub copy_of: Option<Box<Id>>,
    /// Present when it allows Reflector to mirror it: the list of namespaces, which is empty for all.
    pub mirrors_allowed_in: Option<Box<str>>,
    pub annotation_bytes: usize,
    pub deleting: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Immutability {
    Mutable,
    Immutable,
    /// A metadata-only read shows that `immutable` is set, and not to what. Some versions of ESO set it to false.
    Unread,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawSecret {
    immutable: Option<bool>,
    metadata: Metadata,
    #[serde(default)]
    r#type: Text,
    data: Option<Data>,
    string_data: Option<KeysOnly>,
}

/// Every value but the certificate is passed over unread.
#[derive(Default)]
struct Data {
    keys: KeysOnly,
    certificate: Option<Certificate>,
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Data {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if key == certificate::KEY {
                self.certificate =
                    Some(Certificate::read(map.next_value::<serde_json::Value>()?.as_str().unwrap_or_default()));
            } else {
                map.next_value::<IgnoredAny>()?;
            }
            self.keys.insert(key, IgnoredAny);
        }
        Ok(self)
    }
}

impl RawSecret {
    fn immutability(&self) -> Immutability {
        let is_owned = || self.metadata.managed_fields.iter().any(|manager| manager.fields_v1.immutable.is_some());
        match self.immutable {
            Some(true) => Immutability::Immutable,
            None if self.r#type.is_empty() && is_owned() => Immutability::Unread,
            _ => Immutability::Mutable,
        }
    }

    fn data_keys(&self) -> DataKeys {
        let keys: Box<[_]> = self
            .data
            .iter()
            .map(|data| &data.keys)
            .chain(&self.string_data)
            .flat_map(KeysOnly::keys)
            .map(|key| key.as_str().into())
            .collect();
        // A manifest with no data is a shell for some controller to fill.
        if !keys.is_empty() || (!self.r#type.is_empty() && !self.metadata.uid.is_empty()) {
            return DataKeys::Exact(keys);
        }
        let owned = self
            .metadata
            .managed_fields
            .iter()
            .flat_map(|m| [(&m.fields_v1.data, false), (&m.fields_v1.string_data, true)]);
        DataKeys::listed(owned.flat_map(|(keys, as_string_data)| {
            keys.iter().flat_map(KeysOnly::keys).filter_map(move |key| Some((key.strip_prefix("f:")?, as_string_data)))
        }))
    }
}

impl Secret {
    pub fn decode<'de, D: Deserializer<'de>>(input: D, decode_options: &DecodeOptions) -> Result<Self, D::Error> {
        let raw = RawSecret::deserialize(input)?;
        let RawSecret { metadata, r#type, .. } = &raw;
        let decode_options = decode_options.in_namespace(&metadata.namespace);
        let owners =
            metadata.managed_fields.iter().filter(|m| m.fields_v1.data.is_some() || m.fields_v1.string_data.is_some());
        let last_owner = owners.max_by_key(|owner| (owner.time, owner.fields_v1.has_keys()));
        let selected = metadata.labels.pairs().filter(|(key, _)| decode_options.secret_labels.contains(*key));
        let producers = Producers::of(metadata, r#type);
        Ok(Self {
            id: Id::of(Kind::Secret, metadata),
            uid: metadata.uid.as_str().into(),
            annotations: Annotations::read(&metadata.annotations, &decode_options.keys),
            mislabelled: Annotations::read(&metadata.labels, &decode_options.keys),
            labels: selected.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
            producers,
            is_dynamic: metadata.is_owned_by(VAULT_GROUP, "VaultDynamicSecret"),
            annotation_source: AnnotationSource::of_secret(metadata, producers).map(Box::new),
            data_keys: raw.data_keys(),
            certificate: raw.data.as_ref().and_then(|data| data.certificate).map(Box::new),
            bound: last_owner.and_then(|owner| owner.time),
            manager: last_owner.map_or("", |owner| &owner.manager).into(),
            eso_owner: metadata
                .controller()
                .filter(|owner| *owner.kind == "ExternalSecret" && *owner.name != *metadata.name)
                .map(|owner| owner.name.as_str().into()),
            created: metadata.creation_timestamp,
            immutability: raw.immutability(),
            copy_of: producer::copied_from(metadata).map(Box::new),
            mirrors_allowed_in: producer::mirrors_allowed_in(metadata).map(Into::into),
            annotation_bytes: metadata.annotations.bytes(),
            deleting: metadata.deletion_timestamp.is_some(),
        })
    }

    /// Whether the ExternalSecret of this name wrote it, whatever that now writes.
    pub fn was_written_by(&self, writer: &str) -> bool {
        let is_namesake = *self.id.name == *writer && self.producers.has(Producer::Eso);
        is_namesake || self.eso_owner.as_deref() == Some(writer) || *self.manager == field_manager(writer)
    }

    /// `None` when it has none.
    pub fn stamp(&self) -> Option<serde_json::Result<Stamp>> {
        self.annotations.get(Annotation::Stamp).map(serde_json::from_str)
    }

    pub fn kubelet_cache(&self) -> Option<KubeletCache> {
        self.stamp()?.ok()?.kubelet_cache
    }
}

/// Everything under one Secret name: the Secret, if it exists yet, and the ExternalSecrets that write it.
#[derive(Clone, Debug)]
pub struct SecretWithWriters {
    pub name: Arc<str>,
    pub stored: Option<Arc<Secret>>,
    pub writers: Vec<Arc<ExternalSecret>>,
    /// Taken to be managed, to see whether finding out would change anything.
    pub presumed_managed: bool,
}

impl SecretWithWriters {
    pub fn unknown(name: &Arc<str>) -> Self {
        Self { name: name.clone(), stored: None, writers: Vec::new(), presumed_managed: false }
    }

    /// Puts this version of the Secret, or of one of its writers, in place of the one held. A writer goes first.
    pub fn include(&mut self, object: &Object) {
        match object {
            Object::Secret(secret) => self.stored = Some(secret.clone()),
            Object::ExternalSecret(writer) => {
                self.writers.retain(|other| other.id.name != writer.id.name);
                self.writers.insert(0, writer.clone());
            }
            _ => {}
        }
    }

    pub fn is_known(&self) -> bool {
        self.stored.is_some() || !self.writers.is_empty()
    }

    pub fn is_managed(&self, producers: Producers) -> bool {
        self.presumed_managed
            || (producers.covers_eso() && !self.writers.is_empty())
            || self.stored.as_ref().is_some_and(|secret| producers.covers(secret.producers))
    }

    /// The Secret's annotations as they will be after ESO's next write, which is the one that a rotation arrives in.
    pub fn annotations(&self) -> Annotations {
        self.after_sync(self.stored.as_ref().map(|stored| stored.annotations.clone()).unwrap_or_default())
    }

    /// Likewise, without those that we added.
    pub fn own_annotations(&self) -> Annotations {
        let stored = self.stored.as_ref().map(|stored| stored.annotations.without_ours(Annotation::Match));
        self.after_sync(stored.unwrap_or_default())
    }

    /// These annotations, with those that ESO copies laid over them.
    pub fn after_sync(&self, mut annotations: Annotations) -> Annotations {
        for (annotation, value) in self.writers.iter().flat_map(|writer| writer.copied.iter()) {
            annotations.put(annotation, Some(value));
        }
        annotations
    }

    /// Where the Secret was not read whole, its ExternalSecret or its stamp may tell.
    pub fn is_immutable(&self) -> bool {
        let is_declared = self.writers.iter().any(|writer| writer.immutable);
        let Some(stored) = &self.stored else { return is_declared };
        match stored.immutability {
            Immutability::Mutable => false,
            Immutability::Immutable => true,
            Immutability::Unread => is_declared || stored.kubelet_cache().is_some(),
        }
    }

    pub fn presence(&self, key: &str) -> Presence {
        let has_writers = !self.writers.is_empty();
        let is_declared = self.writers.iter().any(|writer| writer.data_keys.iter().any(|name| **name == *key));
        if has_writers && !is_declared && self.writers.iter().all(|writer| writer.has_all_keys) {
            return Presence::NotWritten;
        }
        let in_secret = match &self.stored {
            None => Presence::Unknown,
            Some(stored) => match stored.data_keys.presence(key) {
                // A manifest may be only the start of a Secret that ESO fills.
                Presence::Missing if has_writers && stored.uid.is_empty() => Presence::Unknown,
                presence => presence,
            },
        };
        if in_secret == Presence::Unknown && is_declared { Presence::Likely } else { in_secret }
    }

    /// Whether only a sync can tell what annotations the Secret will have.
    pub fn has_unknown_annotations(&self) -> bool {
        self.stored.is_none() && self.writers.iter().any(|writer| writer.computes_annotations)
    }
}
