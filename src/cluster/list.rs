//! Lists, paged and streamed.

use http::Method;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;

use super::api::{self, Api, JSON, METADATA, METADATA_LIST, Result, Url};
use super::split::Splitter;
use crate::model::resource::id::Id;
use crate::model::resource::json::{self, OrEmpty, Text};
use crate::model::resource::kind::Kind;
use crate::model::resource::object::{DecodeOptions, Object};

const PAGE: &str = "500";
/// How often a list is begun whose continue token expires before its last page.
const MAX_STARTS: usize = 3;
/// A metadata-only read does not show a Secret's type, so the server leaves these out for us.
const SECRET_TYPES: &str = "type!=helm.sh/release.v1,type!=bootstrap.kubernetes.io/token";
/// A release is compressed, so no search would find a value in it.
const SEARCHED_SECRET_TYPES: &str = "type!=helm.sh/release.v1";

#[derive(Deserialize)]
pub struct Versioned {
    pub metadata: Position,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Position {
    pub resource_version: String,
    r#continue: String,
    managed_fields: json::List<Write>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Write {
    time: Option<Timestamp>,
}

impl Position {
    /// When the object was last written, if it tells.
    pub fn written(&self) -> Option<Timestamp> {
        self.managed_fields.iter().filter_map(|entry| entry.time).max()
    }
}

/// Which objects of a kind to read. An empty field selects all.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub kind: Kind,
    pub namespace: &'a str,
    pub name: &'a str,
    pub labels: &'a str,
    /// Read whole Secrets, and not only their metadata.
    pub with_keys: bool,
}

impl<'a> Query<'a> {
    pub fn new(kind: Kind, namespace: &'a str) -> Self {
        Self { kind, namespace, name: "", labels: "", with_keys: false }
    }

    pub fn collection(&self) -> Collection {
        let name = self.name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        let mut fields = Vec::new();
        if !name.is_empty() {
            fields.push(format!("metadata.name={name}"));
        }
        match self.kind {
            Kind::Secret => fields.push(if self.with_keys { SEARCHED_SECRET_TYPES } else { SECRET_TYPES }.to_owned()),
            Kind::Pod => fields.push("status.phase!=Succeeded,status.phase!=Failed".to_owned()),
            _ => {}
        }
        let fields = fields.join(",");
        let select = |url: Url| url.with("fieldSelector", &fields).with("labelSelector", self.labels);
        Collection {
            kind: self.kind,
            urls: Url::of_kind(self.kind, self.namespace).map(select).collect(),
            is_metadata_only: matches!(self.kind, Kind::Secret | Kind::Namespace) && !self.with_keys,
        }
    }
}

/// Where the objects of a query are.
pub struct Collection {
    pub kind: Kind,
    /// One for each version that may serve them.
    urls: Vec<Url>,
    is_metadata_only: bool,
}

/// An object that the API server holds and we cannot read.
pub struct Unreadable {
    pub id: Id,
    pub cause: String,
}

pub type Item = std::result::Result<Object, Unreadable>;

pub fn decode(kind: Kind, json: &[u8], decode_options: &DecodeOptions) -> Item {
    // One check of the whole is much faster than serde's check of each string.
    let decoded = Object::from_json(kind, str::from_utf8(json).unwrap_or_default(), decode_options);
    decoded.map_err(|error| Unreadable { id: id_of(kind, json), cause: json::describe(&error) })
}

pub fn id_of(kind: Kind, json: &[u8]) -> Id {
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
    let Named { metadata } = serde_json::from_slice(json).unwrap_or_default();
    Id::new(kind, &metadata.namespace, &metadata.name)
}

/// Where a watch can carry on from a list.
pub struct Listed {
    pub url: Url,
    pub accept: &'static str,
    pub resource_version: String,
}

/// Hands each object to `take`. Gives `None` when the cluster does not serve the kind.
pub async fn views(
    api: &Api,
    query: Query<'_>,
    decode_options: &DecodeOptions,
    mut take: impl FnMut(Item),
) -> Result<Option<Listed>> {
    objects(api, &query.collection(), only_items(|json| take(decode(query.kind, json, decode_options)))).await
}

/// A page that breaks off is read again, and so is a list whose continue token expires, so an item may come twice.
pub enum Part<'a> {
    /// The list begins, or begins again.
    Start,
    Item(&'a [u8]),
}

/// The same with each object's JSON.
pub async fn objects(api: &Api, collection: &Collection, mut take: impl FnMut(Part)) -> Result<Option<Listed>> {
    let (of_list, accept) = if collection.is_metadata_only { (METADATA_LIST, METADATA) } else { (JSON, JSON) };
    for url in &collection.urls {
        match pages(api, url, of_list, &mut take).await {
            Err(error) if error.is(404) && collection.kind.is_custom() => {}
            listed => return Ok(Some(Listed { resource_version: listed?, url: url.clone(), accept })),
        }
    }
    Ok(None)
}

/// Hands each item's JSON to `take`.
pub async fn items(api: &Api, url: &Url, accept: &str, take: impl FnMut(&[u8])) -> Result<()> {
    pages(api, url, accept, only_items(take)).await.map(drop)
}

fn only_items(mut take: impl FnMut(&[u8])) -> impl FnMut(Part) {
    move |part| {
        if let Part::Item(json) = part {
            take(json);
        }
    }
}

/// Gives the list's resource version.
async fn pages(api: &Api, url: &Url, accept: &str, take: impl FnMut(Part)) -> Result<String> {
    let take = Mutex::new(take);
    let (mut token, mut starts) = (String::new(), 0);
    loop {
        if token.is_empty() {
            starts += 1;
            take.lock()(Part::Start);
        }
        let url = url.clone().with("limit", PAGE).with("continue", &token);
        match api.read(|| page(api, &url, accept, &take)).await {
            Ok(position) if position.r#continue.is_empty() => return Ok(position.resource_version),
            Ok(position) => token = position.r#continue,
            Err(error) if error.is(410) && api.retries_reads() && starts < MAX_STARTS => token.clear(),
            Err(error) => return Err(error),
        }
    }
}

async fn page(api: &Api, url: &Url, accept: &str, take: &Mutex<impl FnMut(Part)>) -> Result<Position> {
    let mut body = api.open(Method::GET, url, accept, None).await?;
    let mut splitter = Splitter::default();
    while let Some(chunk) = api::next_chunk(&mut body, api::TIMEOUT).await? {
        splitter.feed(&chunk, |json| take.lock()(Part::Item(json)));
    }
    Ok(serde_json::from_slice::<Versioned>(&splitter.envelope)?.metadata)
}
