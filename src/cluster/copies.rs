//! Whether a copy of a Secret has caught up with its source. The data is compared here and dropped.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt};
use serde::Deserialize;

use super::api::{Api, JSON, Result, Url};
use super::list;
use crate::model::credential::secrets::Lag;
use crate::model::resource::id::Id;
use crate::model::resource::json::OrEmpty;

#[derive(Deserialize)]
struct Whole {
    #[serde(default)]
    data: OrEmpty<BTreeMap<Box<str>, String>>,
}

/// `sources` has the source of each copy. A copy is left out when it or its source has just been deleted.
pub async fn compare(api: &Api, sources: &BTreeMap<Id, Id>) -> Result<BTreeMap<Id, Lag>> {
    let compare_one = async |(copy, source): (&Id, &Id)| {
        let (Some(ours), Some(theirs)) = (read(api, copy).await?, read(api, source).await?) else { return Ok(None) };
        let mut keys: Vec<_> = ours.data.keys().chain(theirs.data.keys()).cloned().collect();
        keys.retain(|key| ours.data.get(key) != theirs.data.get(key));
        keys.sort();
        keys.dedup();
        Ok(Some((copy.clone(), Lag { keys })))
    };
    let compared = futures::stream::iter(sources).map(compare_one).buffer_unordered(8);
    compared.try_filter_map(async |lag| Ok(lag)).try_collect().await
}

/// By a list, which is the one right on Secrets that the commands which only read need.
async fn read(api: &Api, id: &Id) -> Result<Option<Whole>> {
    let url =
        Url::collection("v1", "secrets", &id.namespace).with("fieldSelector", &format!("metadata.name={}", id.name));
    let mut found = None;
    list::items(api, &url, JSON, |json| found = Some(serde_json::from_slice(json))).await?;
    Ok(found.transpose()?)
}
