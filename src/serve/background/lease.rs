//! The Lease by which one replica heals at a time. It also holds the record of attempts, which must outlast a change
//! of holder and cannot live on the workloads, where an operator would revert it. It is written only while there is
//! healing to do, and each write holds a resource version.

use std::collections::BTreeMap;

use http::Method;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cluster::api::{self, Api, Url, optional};
use crate::model::resource::id::Id;

const NAME: &str = "secretwire-heal";
const ANNOTATION: &str = "secretwire.dev/attempts";
const TERM: SignedDuration = SignedDuration::from_secs(15);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    #[serde(flatten)]
    pub id: Id,
    /// The change of data that it was for.
    pub change: Timestamp,
    pub count: u32,
    pub at: Timestamp,
    /// The workload's generation before the patch.
    pub generation: i64,
    /// Whether it was ready then.
    pub healthy: bool,
}

pub struct HealLease {
    collection: Url,
    lease: Option<Value>,
    pub attempts: BTreeMap<Id, Attempt>,
}

impl HealLease {
    pub async fn read(api: &Api, namespace: &str) -> api::Result<Self> {
        let collection = Url::collection("coordination.k8s.io/v1", "leases", namespace);
        let lease: Option<Value> = optional(api.get(&collection.clone().join(NAME)).await)?;
        let text = lease.as_ref().and_then(|lease| lease["metadata"]["annotations"][ANNOTATION].as_str());
        let attempts: Vec<Attempt> = text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        Ok(Self {
            collection,
            lease,
            attempts: attempts.into_iter().map(|attempt| (attempt.id.clone(), attempt)).collect(),
        })
    }

    pub fn is_held_by_another(&self, identity: &str, now: Timestamp) -> bool {
        self.lease.as_ref().map(|lease| &lease["spec"]).is_some_and(|spec| {
            let renewed = spec["renewTime"].as_str().and_then(|time| time.parse().ok());
            spec["holderIdentity"] != identity && renewed.is_some_and(|time| now.duration_since(time).abs() < TERM)
        })
    }

    /// Takes or renews the Lease. A conflict means that another replica has acted since it was read.
    pub async fn write(&mut self, api: &Api, identity: &str, now: Timestamp) -> api::Result<()> {
        let attempts = serde_json::to_string(&Vec::from_iter(self.attempts.values()))?;
        let mut lease = self.lease.clone().unwrap_or_else(|| json!({}));
        let spec = json!({"holderIdentity": identity, "leaseDurationSeconds": TERM.as_secs(), "renewTime": format!("{now:.6}")});
        json_patch::merge(
            &mut lease,
            &json!({"metadata": {"name": NAME, "annotations": {ANNOTATION: attempts}}, "spec": spec}),
        );
        self.lease = Some(match self.lease {
            Some(_) => api.call(Method::PUT, &self.collection.clone().join(NAME), Some(&lease)).await?,
            None => api.create(&self.collection, &lease).await?,
        });
        Ok(())
    }
}
