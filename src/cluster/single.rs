//! One named object, read so that its next change can be waited for. RBAC can grant this for that name alone.

use futures::TryStreamExt;
use serde_json::Value;

use super::api::{Api, JSON, Result, Url};
use super::list::Listed;
use super::watch::{self, WatchEvent};

pub struct Single {
    pub collection: Url,
    name: String,
    version: String,
    pub object: Option<Value>,
}

impl Single {
    pub async fn read(api: &Api, collection: Url, name: &str) -> Result<Self> {
        let mut single = Self { collection, name: name.to_owned(), version: String::new(), object: None };
        let list: Value = api.get(&single.selection()).await?;
        single.version = list["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
        single.object = list["items"].get(0).cloned();
        Ok(single)
    }

    fn selection(&self) -> Url {
        self.collection.clone().with("fieldSelector", &format!("metadata.name={}", self.name))
    }

    pub fn url(&self) -> Url {
        self.collection.clone().join(&self.name)
    }

    /// Completes when the object may have changed, and in about a minute at the latest.
    pub async fn changed(&self, api: &Api) -> Result<()> {
        let from = Listed { url: self.selection(), accept: JSON, resource_version: self.version.clone() };
        let mut events = watch::events(api, &from);
        loop {
            match events.try_next().await {
                Ok(Some(WatchEvent::Opened | WatchEvent::Bookmark(_))) => {}
                Err(error) if !error.is(410) => return Err(error),
                _ => return Ok(()),
            }
        }
    }
}
