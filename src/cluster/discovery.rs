//! Which versions of a custom kind the cluster serves.

use serde::Deserialize;

use super::api::{Api, Result, Url, optional};
use crate::model::resource::kind::Kind;

#[derive(Deserialize)]
struct Group {
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Version {
    version: String,
}

#[derive(Deserialize)]
struct Resources {
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Resource {
    name: String,
}

/// Empty when the cluster lacks the kind. Every user may ask this.
pub async fn served_versions(api: &Api, kind: Kind) -> Result<Vec<String>> {
    let url = Url::group(kind.info().group);
    let Some(Group { versions }) = optional(api.get(&url).await)? else { return Ok(Vec::new()) };
    let mut served = Vec::new();
    for Version { version } in versions {
        if serves(api, &kind.info().api_version(&version), kind.info().plural).await? {
            served.push(version);
        }
    }
    Ok(served)
}

pub async fn serves(api: &Api, api_version: &str, plural: &str) -> Result<bool> {
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let found: Option<Resources> = optional(api.get(&Url::group(group).join(version)).await)?;
    Ok(found.is_some_and(|found| found.resources.iter().any(|resource| resource.name == plural)))
}
