//! Requests to the API server. kube supplies the connection and the credentials. Bodies are decoded here, because
//! kube's typed calls hold a whole list page in memory and log a body that they cannot decode.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Response, StatusCode, header};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::login::{Connection, Login};
use super::retry;
use crate::model::resource::id::Id;
use crate::model::resource::json;
use crate::model::resource::kind::Kind;

pub const JSON: &str = "application/json";
pub const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
pub const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const MERGE_PATCH: &str = "application/merge-patch+json";
const JSON_PATCH: &str = "application/json-patch+json";
/// The API server gives up on a request after a minute.
pub const TIMEOUT: Duration = Duration::from_secs(65);
/// A longer `Retry-After` is cut to this.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub enum Error {
    Status { code: u16, message: String, retry_after: Duration },
    Transport(String),
    Decode(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn is(&self, wanted: u16) -> bool {
        matches!(self, Self::Status { code, .. } if *code == wanted)
    }

    /// Whether the same request may succeed later.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Transport(_) | Self::Status { code: 408 | 429 | 500 | 502..=504, .. })
    }

    /// How long the server asked us to wait, which is usually not at all.
    pub fn retry_after(&self) -> Duration {
        match self {
            Self::Status { retry_after, .. } => *retry_after,
            Self::Transport(_) | Self::Decode(_) => Duration::ZERO,
        }
    }

    pub fn transport(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Transport(anyhow::Error::new(error).root_cause().to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Decode(json::describe(&error))
    }
}

impl From<tokio::time::error::Elapsed> for Error {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Transport("timed out".to_owned())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Status { code, message, .. } => write!(f, "{message} (HTTP {code})"),
            Self::Transport(cause) => write!(f, "cannot reach the API server: {cause}"),
            Self::Decode(cause) => write!(f, "cannot read the API server's answer: {cause}"),
        }
    }
}

impl std::error::Error for Error {}

/// Turns "not found" into `None`.
pub fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is(404) => Ok(None),
        other => other.map(Some),
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ApiStatus {
    pub code: u16,
    pub reason: String,
    pub message: String,
}

impl ApiStatus {
    fn into_error(self, head: &http::response::Parts) -> Error {
        let message = [self.message, self.reason].into_iter().find(|text| !text.is_empty());
        let seconds = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Error::Status {
            code: head.status.as_u16(),
            message: message.unwrap_or_else(|| head.status.to_string()),
            retry_after: Duration::from_secs(seconds.unwrap_or(0)).min(MAX_RETRY_AFTER),
        }
    }
}

/// A path on the API server, with its query.
#[derive(Clone, Debug)]
pub struct Url(String);

impl Url {
    /// An empty namespace means all of them, or a kind that has none.
    pub fn collection(api_version: &str, plural: &str, namespace: &str) -> Self {
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let base = Self(format!("/{root}/{api_version}"));
        let scope = if namespace.is_empty() { base } else { base.join("namespaces").join(namespace) };
        scope.join(plural)
    }

    pub fn group(name: &str) -> Self {
        Self("/apis".to_owned()).join(name)
    }

    /// The collection under each version that may serve it, the preferred one first.
    pub fn of_kind(kind: Kind, namespace: &str) -> impl Iterator<Item = Self> {
        let info = kind.info();
        info.versions.iter().map(move |version| Self::collection(&info.api_version(version), info.plural, namespace))
    }

    pub fn join(mut self, segment: &str) -> Self {
        self.0.push('/');
        self.0.extend(form_urlencoded::byte_serialize(segment.as_bytes()));
        self
    }

    /// Adds a query parameter, unless its value is empty.
    pub fn with(mut self, key: &str, value: &str) -> Self {
        if !value.is_empty() {
            self.0.extend([if self.0.contains('?') { "&" } else { "?" }, key, "="]);
            self.0.extend(form_urlencoded::byte_serialize(value.as_bytes()));
        }
        self
    }

    pub fn dry_run(self, dry_run: bool) -> Self {
        self.with("dryRun", if dry_run { "All" } else { "" })
    }
}

#[derive(Clone)]
pub struct Api {
    login: Arc<Login>,
    retries_reads: bool,
    /// The user's limit on one request, and on one read with its retries.
    request_timeout: Option<Duration>,
}

impl Api {
    pub fn new(mut config: kube::Config) -> anyhow::Result<Self> {
        // kube would repeat writes too.
        config.default_retry = false;
        config.read_timeout = None;
        config.connect_timeout = Some(Duration::from_secs(10));
        let agent = concat!("secretwire/", env!("CARGO_PKG_VERSION"));
        config.headers.push((header::USER_AGENT, http::HeaderValue::from_static(agent)));
        Ok(Self { login: Login::new(config)?, retries_reads: true, request_timeout: None })
    }

    pub fn with_request_timeout(self, request_timeout: Option<Duration>) -> Self {
        Self { request_timeout, ..self }
    }

    async fn in_time<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(limit) = self.request_timeout else { return request.await };
        let timed_out = |_| Error::Transport(format!("no answer within the --request-timeout of {limit:?}"));
        tokio::time::timeout(limit, request).await.map_err(timed_out)?
    }

    /// For a caller with a short deadline, or with its own way to try again.
    pub fn without_retries(&self) -> Self {
        Self { retries_reads: false, ..self.clone() }
    }

    pub fn retries_reads(&self) -> bool {
        self.retries_reads
    }

    /// Makes a read, and makes it again while it fails in a way that may pass.
    pub async fn read<T, F: Future<Output = Result<T>>>(&self, mut read: impl FnMut() -> F) -> Result<T> {
        if self.retries_reads { self.in_time(retry::with_backoff(read)).await } else { self.in_time(read()).await }
    }

    async fn send(&self, method: &Method, url: &Url, accept: &str, body: Option<&Value>) -> Result<Response<Body>> {
        let content_type = match (method, body) {
            (&Method::PATCH, Some(Value::Array(_))) => JSON_PATCH,
            (&Method::PATCH, _) => MERGE_PATCH,
            _ => JSON,
        };
        let send_on = |connection: Arc<Connection>| async move {
            let request = http::Request::builder()
                .method(method)
                .uri(&url.0)
                .header(header::ACCEPT, accept)
                .header(header::CONTENT_TYPE, content_type)
                .body(body.map_or_else(Body::empty, |body| body.to_string().into_bytes().into()))
                .map_err(Error::transport)?;
            let answer = tokio::time::timeout(TIMEOUT, connection.client.send(request));
            self.in_time(async { answer.await?.map_err(Error::transport) }).await
        };
        // A plugin may fail for want of a network, which passes.
        let no_login = |error: anyhow::Error| Error::Transport(error.to_string());
        let connection = self.login.connection().await.map_err(no_login)?;
        let answer = send_on(connection.clone()).await?;
        if answer.status() != StatusCode::UNAUTHORIZED || !self.login.has_plugin() {
            return Ok(answer);
        }
        // Nothing was done for a request that was not authenticated, so even a write may be sent again.
        send_on(self.login.replace(connection).await.map_err(no_login)?).await
    }

    /// Sends a request, and gives the body of a successful answer as a stream.
    pub async fn open(&self, method: Method, url: &Url, accept: &str, body: Option<&Value>) -> Result<Body> {
        let (head, body) = self.send(&method, url, accept, body).await?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let mut status: ApiStatus = serde_json::from_slice(&collect(body).await?).unwrap_or_default();
        // A refused write may be quoted back, by the API server or by another webhook.
        if method != Method::GET && url.0.contains("/secrets") && !is_plain_refusal(&status) {
            status.message = match status.message.split_once(" denied the request") {
                Some((who, _)) => format!("{who} denied it"),
                None => String::new(),
            };
        }
        Err(status.into_error(&head))
    }

    /// For an object that holds nothing secret. Warnings come with a refusal too.
    pub async fn create_with_warnings(&self, url: &Url, object: &Value) -> Result<(Vec<String>, Result<()>)> {
        let (head, body) = self.send(&Method::POST, url, JSON, Some(object)).await?.into_parts();
        let warnings = warnings(&head.headers);
        let status: ApiStatus = serde_json::from_slice(&collect(body).await?).unwrap_or_default();
        Ok((warnings, if head.status.is_success() { Ok(()) } else { Err(status.into_error(&head)) }))
    }

    /// The warnings that a patch draws, whether or not it is accepted.
    pub async fn warnings_for_patch(&self, url: &Url, merge_patch: &Value) -> Result<Vec<String>> {
        Ok(warnings(self.send(&Method::PATCH, url, METADATA, Some(merge_patch)).await?.headers()))
    }

    pub async fn call<T: DeserializeOwned>(&self, method: Method, url: &Url, body: Option<&Value>) -> Result<T> {
        Ok(serde_json::from_slice(&collect(self.open(method, url, JSON, body).await?).await?)?)
    }

    pub async fn get<T: DeserializeOwned>(&self, url: &Url) -> Result<T> {
        self.read(|| self.call(Method::GET, url, None)).await
    }

    pub async fn create(&self, url: &Url, object: &Value) -> Result<Value> {
        self.call(Method::POST, url, Some(object)).await
    }

    /// An object is sent as a merge patch, and a list of operations as a JSON patch.
    pub async fn patch(&self, url: &Url, patch: &Value) -> Result<Value> {
        self.call(Method::PATCH, url, Some(patch)).await
    }

    /// Reads a whole object under whichever version serves it, and says where it is.
    pub async fn find(&self, id: &Id) -> Result<Option<(Url, Value)>> {
        for url in Url::of_kind(id.kind, &id.namespace).map(|url| url.join(&id.name)) {
            if let Some(object) = optional(self.get(&url).await)? {
                return Ok(Some((url, object)));
            }
        }
        Ok(None)
    }
}

fn warnings(headers: &http::HeaderMap) -> Vec<String> {
    let text = |header: &http::HeaderValue| serde_json::from_str(header.to_str().ok()?.strip_prefix("299 - ")?).ok();
    headers.get_all(header::WARNING).iter().filter_map(text).collect()
}

/// RBAC's refusal, or one of the API server's own that never quotes the object.
fn is_plain_refusal(status: &ApiStatus) -> bool {
    status.message.contains(" is forbidden: User ")
        || ["NotFound", "Conflict", "AlreadyExists"].contains(&&*status.reason)
}

async fn collect(body: Body) -> Result<Bytes> {
    Ok(tokio::time::timeout(TIMEOUT, body.collect()).await?.map_err(Error::transport)?.to_bytes())
}

/// The next bytes of a stream, or `None` at its end.
pub async fn next_chunk(body: &mut Body, patience: Duration) -> Result<Option<Bytes>> {
    let frame = tokio::time::timeout(patience, body.frame()).await?.transpose().map_err(Error::transport)?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}
