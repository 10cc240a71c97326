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

/// The served versions, if this release reads none of them. Such a kind must not pass for one that has no objects.
pub async fn only_other_versions(api: &Api, kind: Kind) -> Result<Option<Vec<String>>> {
    let served = served_versions(api, kind).await?;
    let is_readable = served.iter().any(|version| kind.info().versions.contains(&version.as_str()));
    Ok((!served.is_empty() && !is_readable).then_some(served))
}

pub async fn serves(api: &Api, api_version: &str, plural: &str) -> Result<bool> {
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let found: Option<Resources> = optional(api.get(&Url::group(group).join(version)).await)?;
    Ok(found.is_some_and(|found| found.resources.iter().any(|resource| resource.name == plural)))
}
