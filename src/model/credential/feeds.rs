//! Which keys of its Secret an ExternalSecret fills from which remote value.

use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::external_secret::data_template::RenderedKey;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::resource::remote_key::Fetch;
use crate::model::resource::secret::SecretWithWriters;

/// One remote value on its way into one key.
#[derive(Clone, Copy, Debug)]
pub struct Feed<'a> {
    /// `None` for a generator.
    pub fetch: Option<&'a Fetch>,
    /// Empty for the whole remote value, and where the part is not known.
    pub property: &'a str,
    pub form: Form,
    /// The key may as well come from another entry of `dataFrom`, as only the provider's answer names such keys.
    pub is_a_guess: bool,
}

/// How a remote value stands in a key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// Byte for byte.
    Plain,
    /// Decoded, or within other text, so that a search finds it.
    Embedded,
    /// In a form that no search finds, such as a hash.
    Hidden,
}

/// What one ExternalSecret puts into one key of its Secret.
pub fn feeds<'a>(writer: &'a ExternalSecret, secret: &SecretWithWriters, key: &'a str) -> Vec<Feed<'a>> {
    let others = || secret.writers.iter().filter(|other| other.id != writer.id);
    let is_anothers = !names(writer, key) && others().any(|other| names(other, key));
    if is_anothers {
        return Vec::new();
    }
    let mut feeds = match writer.data_template.as_deref() {
        None => fetched_into(writer, key),
        Some(template) => match template.keys.iter().find(|rendered| rendered.name.as_deref() == Some(key)) {
            Some(rendered) => rendered_into(writer, rendered),
            None => {
                let unnamed = template.keys.iter().filter(|rendered| rendered.name.is_none());
                let mut feeds: Vec<_> = unnamed.flat_map(|rendered| rendered_into(writer, rendered)).collect();
                if template.keeps_fetched {
                    feeds.extend(fetched_into(writer, key));
                }
                feeds
            }
        },
    };
    if !names(writer, key) && others().any(|other| unnamed_inputs(other).next().is_some()) {
        feeds.iter_mut().for_each(|feed| feed.is_a_guess = true);
    }
    feeds
}

fn names(writer: &ExternalSecret, key: &str) -> bool {
    writer.data_keys.iter().any(|name| **name == *key)
}

/// The entries of `dataFrom`. `None` stands for a generator.
fn unnamed_inputs(writer: &ExternalSecret) -> impl Iterator<Item = Option<&Fetch>> {
    let fetches = writer.fetches.iter().filter(|fetch| fetch.into.is_empty());
    fetches.map(Some).chain(writer.has_generator.then_some(None))
}

/// Before any template. An entry of `data` goes before those of `dataFrom`.
fn fetched_into<'a>(writer: &'a ExternalSecret, key: &'a str) -> Vec<Feed<'a>> {
    let form =
        |fetch: Option<&Fetch>| if fetch.is_none_or(|fetch| fetch.is_verbatim) { Form::Plain } else { Form::Embedded };
    for fetch in writer.fetches.iter().rev() {
        if let Some(place) = fetch.into.iter().position(|name| **name == *key) {
            let fetch_of_key = Some(fetch);
            return vec![Feed {
                fetch: fetch_of_key,
                property: &fetch.properties[place],
                form: form(fetch_of_key),
                is_a_guess: false,
            }];
        }
    }
    let is_a_guess = unnamed_inputs(writer).count() > 1;
    let feed = |fetch: Option<&'a Fetch>| {
        let property = if fetch.is_some_and(|fetch| fetch.is_verbatim) { key } else { "" };
        Feed { fetch, property, form: form(fetch), is_a_guess }
    };
    unnamed_inputs(writer).map(feed).collect()
}

fn rendered_into<'a>(writer: &'a ExternalSecret, rendered: &'a RenderedKey) -> Vec<Feed<'a>> {
    let form = if rendered.hides_values { Form::Hidden } else { Form::Embedded };
    let inputs: Vec<_> = match &rendered.reads {
        KeysRead::Named(names) => names.iter().flat_map(|name| fetched_into(writer, name)).collect(),
        KeysRead::All => {
            let fetches = writer.fetches.iter().map(Some).chain(writer.has_generator.then_some(None));
            fetches.map(|fetch| Feed { fetch, property: "", form, is_a_guess: false }).collect()
        }
    };
    // With several inputs, a change of the key does not tell which of them changed.
    let has_several_sources =
        inputs.iter().any(|input| input.fetch.map(|fetch| &fetch.remote) != inputs[0].fetch.map(|fetch| &fetch.remote));
    inputs.iter().map(|input| Feed { form, is_a_guess: input.is_a_guess || has_several_sources, ..*input }).collect()
}

/// Whether the key gets other bytes at each sync, so that a change of it says nothing of the credential.
pub fn changes_at_each_sync(writer: &ExternalSecret, key: &str) -> bool {
    let is_it = |name: &Option<Box<str>>| name.as_deref().map_or(!names(writer, key), |name| name == key);
    !writer.has_generator && writer.writes.unrepeatable.iter().any(|(name, _)| is_it(name))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::fixture::{World, external_secret};
    use crate::model::resource::remote_key::Remote;

    /// What the first ExternalSecret puts into the key, as `remote key/property form`, with `?` for a guess.
    fn describe(specs: &[Value], key: &str) -> String {
        let writer = |(n, spec)| {
            external_secret(&format!("w{n}"), "")
                .with(json!({"spec": spec}))
                .with(json!({"spec": {"target": {"name": "db"}}}))
        };
        let secret = World::new(specs.iter().enumerate().map(writer)).index.namespace("shop").secret(&"db".into());
        let line = |feed: &Feed| {
            let remote = match feed.fetch.map(|fetch| &fetch.remote) {
                Some(Remote::RemoteKey(key)) => key,
                Some(Remote::Find { .. }) => "find",
                None => "generator",
            };
            format!("{remote}/{} {:?}{}", feed.property, feed.form, if feed.is_a_guess { "?" } else { "" })
        };
        feeds(&secret.writers[0], &secret, key).iter().map(line).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn each_key_is_traced_to_the_remote_values_that_fill_it() {
        let data = json!([
            {"secretKey": "pass", "remoteRef": {"key": "db", "property": "password"}},
            {"secretKey": "pass2", "remoteRef": {"key": "api", "decodingStrategy": "Base64"}},
        ]);
        let named = json!({"data": data});
        let extract = json!({"dataFrom": [{"extract": {"key": "db"}}]});
        let generator = json!({"dataFrom": [{"sourceRef": {"generatorRef": {}}}]});
        let rendering = |text: &str| json!({"data": data, "target": {"template": {"data": {"url": text}}}});
        let table = [
            (vec![named.clone()], "pass", "db/password Plain"),
            (vec![named.clone()], "pass2", "api/ Embedded"),
            (vec![named.clone(), generator.clone()], "generated", ""),
            (vec![extract.clone()], "user", "db/user Plain"),
            (vec![extract.clone(), named.clone()], "pass", ""),
            (vec![extract, generator.clone()], "user", "db/user Plain?"),
            (vec![generator], "password", "generator/ Plain"),
            (vec![rendering("x://u:{{ .pass | urlquery }}@h")], "url", "db/password Embedded"),
            (vec![rendering("{{ index . \"pass2\" | sha256sum }}")], "url", "api/ Hidden"),
            (vec![rendering("{{ . | toJson }}")], "url", "db/ Hidden?, api/ Hidden?"),
            (vec![rendering("plain text")], "url", ""),
            (vec![rendering("{{ .pass }}")], "pass", ""),
        ];
        for (specs, key, expected) in table {
            assert_eq!(describe(&specs, key), expected, "{key} of {specs:?}");
        }
    }
}
