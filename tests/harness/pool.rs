//! Control planes that tests use one after another. Emptying one costs far less than starting one.
//!
//! Objects are deleted in etcd, where no finalizer or webhook can keep them. The API server sees that through its
//! watches, as it would see deletions by another API server.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use base64::Engine;
use serde_json::{Value, json};

use super::control_plane::{ControlPlane, Purpose};
use super::objects::base64;
use super::process::eventually;

const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-node-lease", "kube-public", "kube-system"];
/// The API server keeps these up to date itself.
const SELF_MANAGED: [&str; 2] = ["/registry/apiregistration.k8s.io/", "/registry/leases/kube-system/apiserver-"];
/// etcd's limit on the operations in one transaction.
const TRANSACTION_SIZE: usize = 128;

static POOL: Mutex<Vec<Member>> = Mutex::new(Vec::new());

struct Member {
    /// It is in use for as long as someone else holds it too.
    plane: Arc<ControlPlane>,
    /// What it had when it was new.
    keys: Revisions,
    groups: Vec<Value>,
}

/// Each key in etcd, with the revision of its last write.
type Revisions = BTreeMap<String, Value>;

/// An empty control plane, which nobody else gets until this and its clones are dropped.
pub fn take() -> Arc<ControlPlane> {
    let member = std::iter::from_fn(take_unused).find(Member::reset).unwrap_or_else(Member::start);
    let plane = member.plane.clone();
    POOL.lock().unwrap().push(member);
    plane
}

fn take_unused() -> Option<Member> {
    let mut pool = POOL.lock().unwrap();
    let place = pool.iter().position(|member| Arc::strong_count(&member.plane) == 1)?;
    Some(pool.remove(place))
}

impl Member {
    fn start() -> Self {
        let plane = ControlPlane::start(Purpose::Tests);
        for name in SYSTEM_NAMESPACES {
            eventually("a system namespace", || plane.get(&format!("/api/v1/namespaces/{name}")).is_some());
        }
        Self { keys: revisions(&plane), groups: groups(&plane), plane: Arc::new(plane) }
    }

    /// It fails if the last test left the API server stopped, or changed a system namespace.
    fn reset(&self) -> bool {
        let plane = &*self.plane;
        let found = revisions(plane);
        let is_unchanged = |name: &&str| {
            let key = format!("/registry/namespaces/{name}");
            found.get(&key) == self.keys.get(&key)
        };
        if plane.get("/readyz").is_none() || !SYSTEM_NAMESPACES.iter().all(is_unchanged) {
            return false;
        }
        // A write that was under way when its client ended can arrive after the first pass.
        eventually("an empty cluster", || self.delete_added() == 0 && groups(plane) == self.groups);
        true
    }

    /// Gives the number of keys that it deleted.
    fn delete_added(&self) -> usize {
        let is_added =
            |key: &String| !self.keys.contains_key(key) && !SELF_MANAGED.iter().any(|start| key.starts_with(start));
        let added = revisions(&self.plane).into_keys().filter(is_added);
        let deletions: Vec<_> = added.map(|key| json!({"request_delete_range": {"key": base64(&key)}})).collect();
        for some in deletions.chunks(TRANSACTION_SIZE) {
            etcd(&self.plane, "txn", json!({"success": some}));
        }
        deletions.len()
    }
}

fn etcd(plane: &ControlPlane, operation: &str, request: Value) -> Value {
    let response = plane.agent.post(format!("{}/v3/kv/{operation}", plane.etcd_url)).send(request.to_string()).unwrap();
    let (status, text) = (response.status(), response.into_body().read_to_string().unwrap());
    assert_eq!(status, 200, "{text}");
    serde_json::from_str(&text).unwrap()
}

fn revisions(plane: &ControlPlane) -> Revisions {
    // `0` is the character after `/`.
    let range = json!({"key": base64("/registry/"), "range_end": base64("/registry0"), "keys_only": true});
    let entry = |stored: &Value| {
        let key = base64::engine::general_purpose::STANDARD.decode(stored["key"].as_str().unwrap()).unwrap();
        (String::from_utf8(key).unwrap(), stored["mod_revision"].clone())
    };
    etcd(plane, "range", range)["kvs"].as_array().unwrap().iter().map(entry).collect()
}

/// The names of the API groups that it serves.
fn groups(plane: &ControlPlane) -> Vec<Value> {
    let list: Value = serde_json::from_str(&plane.get("/apis").expect("the API server answers")).unwrap();
    list["groups"].as_array().unwrap().iter().map(|group| group["name"].clone()).collect()
}
