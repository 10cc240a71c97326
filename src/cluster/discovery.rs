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
        let found: Option<Resources> = optional(api.get(&url.clone().join(&version)).await)?;
        if found.is_some_and(|found| found.resources.iter().any(|resource| resource.name == kind.info().plural)) {
            served.push(version);
        }
    }
    Ok(served)
}
