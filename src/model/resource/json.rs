//! The parts of Kubernetes' JSON that every kind shares. These live only until a view is made of them.

use std::collections::BTreeMap;
use std::ops::Deref;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

/// A field that may be absent or `null`, which Kubernetes reads as empty.
#[derive(Clone, Debug, Default, Hash)]
pub struct OrEmpty<T>(pub T);

impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for OrEmpty<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::deserialize(deserializer)?.unwrap_or_default()))
    }
}

impl<T> Deref for OrEmpty<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

pub type Text = OrEmpty<String>;
pub type List<T> = OrEmpty<Vec<T>>;
pub type Strings = OrEmpty<BTreeMap<String, Text>>;
/// A map whose values are passed over unread.
pub type KeysOnly = BTreeMap<String, IgnoredAny>;

impl Strings {
    pub fn value(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|value| value.as_str())
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The size as the API server counts it against its limit on annotations.
    pub fn bytes(&self) -> usize {
        self.pairs().map(|(key, value)| key.len() + value.len()).sum()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: Text,
    pub generate_name: Text,
    pub namespace: Text,
    pub uid: Text,
    pub annotations: Strings,
    pub labels: Strings,
    pub owner_references: List<Owner>,
    pub generation: OrEmpty<i64>,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<IgnoredAny>,
    pub managed_fields: List<Manager>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Manager {
    pub manager: Text,
    pub time: Option<Timestamp>,
    pub fields_v1: OrEmpty<OwnedData>,
}

#[derive(Default, Deserialize)]
pub struct OwnedData {
    #[serde(rename = "f:data")]
    pub data: Option<KeysOnly>,
    #[serde(rename = "f:binaryData")]
    pub binary_data: Option<IgnoredAny>,
    #[serde(rename = "f:stringData")]
    pub string_data: Option<KeysOnly>,
    #[serde(rename = "f:immutable")]
    pub immutable: Option<IgnoredAny>,
    #[serde(rename = "f:spec")]
    pub spec: Option<OwnedSpec>,
}

pub type OwnedSpec = BTreeMap<SpecField, IgnoredAny>;

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(field_identifier)]
pub enum SpecField {
    #[serde(rename = "f:refreshInterval")]
    RefreshInterval,
    #[serde(other)]
    Other,
}

impl OwnedData {
    /// A manager that has lost every key to others still owns the empty map.
    pub fn has_keys(&self) -> bool {
        self.data.iter().chain(&self.string_data).flat_map(KeysOnly::keys).any(|key| key != ".")
    }
}

impl Metadata {
    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| *owner.controller)
    }

    pub fn is_owned_by(&self, group: &str, kind: &str) -> bool {
        self.owner_references.iter().any(|owner| *owner.kind == kind && group_of(&owner.api_version) == group)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: Text,
    pub kind: Text,
    pub name: Text,
    pub uid: Text,
    pub controller: OrEmpty<bool>,
}

/// An entry of `status.conditions`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: Text,
    pub status: Text,
    pub reason: Text,
    pub last_transition_time: Option<Timestamp>,
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Says what is wrong with some JSON without quoting it: serde's own message may hold a Secret's value.
pub fn describe(error: &serde_json::Error) -> String {
    let fault = match error.classify() {
        serde_json::error::Category::Eof => "the JSON is cut short",
        serde_json::error::Category::Data => "a field is missing or has the wrong type",
        _ if error.to_string().starts_with("recursion limit") => "the JSON is nested too deeply",
        _ => "the JSON is malformed",
    };
    match error.line() {
        0 => fault.to_owned(),
        line => format!("{fault} at line {line}, column {}", error.column()),
    }
}
