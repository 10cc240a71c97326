//! `KIND/NAME`, as kubectl takes it.

use std::str::FromStr;

use crate::model::object::Kind;

const KINDS: [(Kind, &str); 6] = [
    (Kind::Secret, "secret"),
    (Kind::ExternalSecret, "es"),
    (Kind::Deployment, "deploy"),
    (Kind::StatefulSet, "sts"),
    (Kind::DaemonSet, "ds"),
    (Kind::Rollout, "ro"),
];

/// A bare name is a Secret's.
#[derive(Clone)]
pub struct Resource {
    pub kind: Kind,
    pub name: String,
}

impl FromStr for Resource {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (word, name) = text.split_once('/').unwrap_or(("secret", text));
        let word = word.split('.').next().unwrap_or_default();
        let is_named = |(kind, short): &&(Kind, &str)| {
            [kind.api().name, kind.api().plural, short].iter().any(|n| n.eq_ignore_ascii_case(word))
        };
        match KINDS.iter().find(is_named) {
            Some(&(kind, _)) if !name.is_empty() => Ok(Self { kind, name: name.to_owned() }),
            _ => Err("expected KIND/NAME, where KIND is secret, externalsecret, deployment, statefulset, daemonset or rollout".into()),
        }
    }
}
