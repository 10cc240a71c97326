//! `KIND/NAME`, as kubectl takes it.

use std::str::FromStr;

use crate::model::resource::kind::Kind;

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
        let kinds = || {
            [Kind::Secret, Kind::ExternalSecret, Kind::ClusterExternalSecret, Kind::PushSecret]
                .into_iter()
                .chain(Kind::wirable())
        };
        match kinds().find(|kind| kind.is_called(word)) {
            Some(kind) if !name.is_empty() => Ok(Self { kind, name: name.to_owned() }),
            _ => {
                let mut names: Vec<_> = kinds().map(|kind| kind.name().to_lowercase()).collect();
                let last = names.pop().unwrap_or_default();
                Err(format!("expected KIND/NAME, where KIND is {} or {last}", names.join(", ")))
            }
        }
    }
}
