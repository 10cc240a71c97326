//! A container's `env`. Variables are the bulk of most workloads, and few of them matter, so the rest are passed over
//! without an allocation.

use std::fmt;

use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::model::resource::json::Text;
use crate::model::resource::pod_spec::SecretRef;

pub const OWN_NAMESPACE: &str = "RELOADER_NAMESPACE";
pub const WATCHED_NAMESPACE: &str = "KUBERNETES_NAMESPACE";

/// The variables that Reloader reads and that bear on what it restarts. All but the first two are v2's.
const RELOADERS: [&str; 25] = [
    OWN_NAMESPACE,
    WATCHED_NAMESPACE,
    "AUTO_RELOAD_ALL",
    "IS_ARGO_ROLLOUTS",
    "NAMESPACES",
    "NAMESPACES_TO_IGNORE",
    "NAMESPACE_SELECTOR",
    "RESOURCES_TO_IGNORE",
    "RESOURCE_LABEL_SELECTOR",
    "WEBHOOK_URL",
    "AUTO_ANNOTATION",
    "AUTO_SEARCH_ANNOTATION",
    "CONFIGMAP_ANNOTATION",
    "CONFIGMAP_AUTO_ANNOTATION",
    "CONFIGMAP_EXCLUDE_ANNOTATION",
    "IGNORE_ANNOTATION",
    "PAUSE_DEPLOYMENT_ANNOTATION",
    "PAUSE_DEPLOYMENT_TIME_ANNOTATION",
    "SEARCH_MATCH_ANNOTATION",
    "SECRETPROVIDERCLASS_ANNOTATION",
    "SECRETPROVIDERCLASS_AUTO_ANNOTATION",
    "SECRETPROVIDERCLASS_EXCLUDE_ANNOTATION",
    "SECRET_ANNOTATION",
    "SECRET_AUTO_ANNOTATION",
    "SECRET_EXCLUDE_ANNOTATION",
];

#[derive(Clone, Copy, PartialEq)]
enum Name {
    Reloaders(&'static str),
    Other,
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Self::Other)
    }
}

impl Visitor<'_> for Name {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a variable's name")
    }

    fn visit_str<E>(self, name: &str) -> Result<Self, E> {
        Ok(RELOADERS.into_iter().find(|known| *known == name).map_or(Self::Other, Self::Reloaders))
    }
}

#[derive(Default)]
pub struct Variable {
    name: Option<Name>,
    /// Not read where the name shows that it is not needed.
    pub value: Text,
    pub value_from: Option<Box<ValueFrom>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ValueFrom {
    secret_key_ref: Option<SecretRef>,
}

/// Only the variables that come from some object, or that Reloader reads.
#[derive(Default)]
pub struct Variables(Vec<Variable>);

impl Variables {
    pub fn get(&self, name: &'static str) -> Option<&Variable> {
        self.0.iter().find(|variable| variable.name == Some(Name::Reloaders(name)))
    }

    /// Those that Reloader reads, where they have a literal value.
    pub fn of_reloader(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.0.iter().filter_map(|variable| match variable.name {
            Some(Name::Reloaders(name)) if variable.value_from.is_none() => Some((name, variable.value.to_string())),
            _ => None,
        })
    }

    pub fn secrets(&self) -> impl Iterator<Item = &SecretRef> {
        self.0.iter().filter_map(|variable| variable.value_from.as_ref()?.secret_key_ref.as_ref())
    }
}

impl<'de> Deserialize<'de> for Variables {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Variables {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of variables")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(variable) = list.next_element::<Variable>()? {
            if variable.value_from.is_some() || variable.name.is_some_and(|name| name != Name::Other) {
                self.0.push(variable);
            }
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Variable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Variable {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a variable")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        #[derive(Deserialize)]
        #[serde(field_identifier, rename_all = "camelCase")]
        enum Field {
            Name,
            Value,
            ValueFrom,
            #[serde(other)]
            Other,
        }

        while let Some(field) = map.next_key()? {
            match field {
                Field::Name => self.name = map.next_value()?,
                Field::Value if self.name != Some(Name::Other) => self.value = map.next_value()?,
                Field::ValueFrom => self.value_from = map.next_value()?,
                Field::Value | Field::Other => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_matters_is_kept_in_any_order_of_fields() {
        let json = r#"[
            {"name": "A", "value": "a"}, {"name": null}, {},
            {"value": "shop", "name": "KUBERNETES_NAMESPACE"},
            {"valueFrom": {"secretKeyRef": {"name": "db"}}, "name": "B", "newer": [1]}
        ]"#;
        let variables: Variables = serde_json::from_str(json).unwrap();
        assert_eq!(*variables.get(WATCHED_NAMESPACE).unwrap().value, "shop");
        assert_eq!((variables.0.len(), variables.secrets().count()), (2, 1));
    }
}
