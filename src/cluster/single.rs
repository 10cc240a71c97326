//! One named object, read so that its next change can be waited for. RBAC can grant this for that name alone.

use std::time::Duration;

use http::Method;
use serde_json::Value;

use super::api::{self, Api, JSON, Result, Url};

const WATCH_SECONDS: u64 = 60;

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
        let url = self.selection().with("watch", "true").with("resourceVersion", &self.version);
        let mut body =
            api.open(Method::GET, &url.with("timeoutSeconds", &WATCH_SECONDS.to_string()), JSON, None).await?;
        api::next_chunk(&mut body, Duration::from_secs(WATCH_SECONDS + 10)).await.map(drop)
    }
}
