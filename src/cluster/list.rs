//! Lists, paged and streamed.

use http::Method;
use parking_lot::Mutex;
use serde::Deserialize;

use super::api::{self, Api, JSON, METADATA_LIST, Result, Url};
use super::split::Splitter;
use crate::model::resource::id::Id;
use crate::model::resource::json::{self, OrEmpty, Text};
use crate::model::resource::kind::Kind;
use crate::model::resource::object::{DecodeOptions, Object};

const PAGE: &str = "500";
/// A metadata-only read does not show a Secret's type, so the server leaves these out for us.
const SECRET_TYPES: &str = "type!=helm.sh/release.v1,type!=bootstrap.kubernetes.io/token";

#[derive(Deserialize)]
pub struct Versioned {
    pub metadata: Position,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Position {
    pub resource_version: String,
    r#continue: String,
}

/// Which objects of a kind to read. An empty field selects all.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub kind: Kind,
    pub namespace: &'a str,
    pub name: &'a str,
    pub labels: &'a str,
    /// Read whole Secrets, for the names of their keys. The values are passed over.
    pub with_keys: bool,
}

impl<'a> Query<'a> {
    pub fn new(kind: Kind, namespace: &'a str) -> Self {
        Self { kind, namespace, name: "", labels: "", with_keys: false }
    }

    pub fn is_metadata_only(&self) -> bool {
        matches!(self.kind, Kind::Secret | Kind::Namespace) && !self.with_keys
    }

    fn urls(&self) -> impl Iterator<Item = Url> {
        let name = self.name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        let mut fields = Vec::new();
        if !name.is_empty() {
            fields.push(format!("metadata.name={name}"));
        }
        match self.kind {
            Kind::Secret => fields.push(SECRET_TYPES.to_owned()),
            Kind::Pod => fields.push("status.phase!=Succeeded,status.phase!=Failed".to_owned()),
            _ => {}
        }
        let fields = fields.join(",");
        Url::of_kind(self.kind, self.namespace)
            .map(move |url| url.with("fieldSelector", &fields).with("labelSelector", self.labels))
    }
}

/// An object that the API server holds and we cannot read.
pub struct Unreadable {
    pub id: Id,
    pub cause: String,
}

pub type Item = std::result::Result<Object, Unreadable>;

pub fn decode(kind: Kind, json: &[u8], decode_options: &DecodeOptions) -> Item {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Named {
        metadata: OrEmpty<Name>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Name {
        namespace: Text,
        name: Text,
    }

    // One check of the whole is much faster than serde's check of each string.
    Object::from_json(kind, str::from_utf8(json).unwrap_or_default(), decode_options).map_err(|error| {
        let Named { metadata } = serde_json::from_slice(json).unwrap_or_default();
        Unreadable { id: Id::new(kind, &metadata.namespace, &metadata.name), cause: json::describe(&error) }
    })
}

/// Where a watch can carry on from a list.
pub struct Listed {
    pub url: Url,
    pub resource_version: String,
}

/// Hands each object to `take`. Gives `None` when the cluster does not serve the kind.
pub async fn views(
    api: &Api,
    query: Query<'_>,
    decode_options: &DecodeOptions,
    mut take: impl FnMut(Item),
) -> Result<Option<Listed>> {
    let accept = if query.is_metadata_only() { METADATA_LIST } else { JSON };
    for url in query.urls() {
        match items(api, &url, accept, |json| take(decode(query.kind, json, decode_options))).await {
            Err(error) if error.is(404) && query.kind.is_custom() => {}
            listed => return Ok(Some(Listed { resource_version: listed?, url })),
        }
    }
    Ok(None)
}

/// Hands each item's JSON to `take`, and gives the list's resource version. A page that breaks off is read again, so
/// an item may come twice.
pub async fn items(api: &Api, url: &Url, accept: &str, take: impl FnMut(&[u8])) -> Result<String> {
    let take = Mutex::new(take);
    let mut position = Position::default();
    loop {
        let url = url.clone().with("limit", PAGE).with("continue", &position.r#continue);
        position = api.read(|| page(api, &url, accept, &take)).await?;
        if position.r#continue.is_empty() {
            return Ok(position.resource_version);
        }
    }
}

async fn page(api: &Api, url: &Url, accept: &str, take: &Mutex<impl FnMut(&[u8])>) -> Result<Position> {
    let mut body = api.open(Method::GET, url, accept, None).await?;
    let mut splitter = Splitter::default();
    while let Some(chunk) = api::next_chunk(&mut body, api::TIMEOUT).await? {
        splitter.feed(&chunk, &mut *take.lock());
    }
    Ok(serde_json::from_slice::<Versioned>(&splitter.envelope)?.metadata)
}
