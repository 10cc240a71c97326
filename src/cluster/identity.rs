//! Who the API server takes us for.

use std::time::Duration;

use serde_json::json;

use super::api::{Api, Url};

const PATIENCE: Duration = Duration::from_secs(5);

/// As `kubectl auth whoami` does. The review stores nothing. `None` where the server does not say.
pub async fn user_name(api: &Api) -> Option<String> {
    let url = Url::collection("authentication.k8s.io/v1", "selfsubjectreviews", "");
    let review = tokio::time::timeout(PATIENCE, api.create(&url, &json!({}))).await.ok()?.ok()?;
    Some(review["status"]["userInfo"]["username"].as_str()?.to_owned())
}
