//! Tenants who keep editing a Deployment that looks like Reloader, beside a stand-in for the real one.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::harness::*;

/// The real Reloader's key for `auto`.
pub const REAL_AUTO: &str = "example.com/auto";
/// Every key that a tenant chooses begins with this.
pub const TENANTS_PREFIX: &str = "tenant.example/";
const WITHOUT_RIGHTS: &str = "tenant-a";
const WITH_OWN_RIGHTS: &str = "tenant-b";

pub struct LookAlikes<'a> {
    cluster: &'a Cluster,
    /// The namespaces that they falsely claim.
    claimed: String,
    pub edits: AtomicUsize,
}

impl<'a> LookAlikes<'a> {
    pub fn install(cluster: &'a Cluster, claimed: &[&str]) -> Self {
        for name in ["tools", WITHOUT_RIGHTS, WITH_OWN_RIGHTS] {
            cluster.create(&namespace(name, "")).ok();
        }
        cluster.run_reloader(&reloader("tools", &[&format!("--auto-annotation={REAL_AUTO}")]));
        cluster.allow_reloader(&reloader(WITH_OWN_RIGHTS, &[]), WITH_OWN_RIGHTS);
        for tenant in [WITHOUT_RIGHTS, WITH_OWN_RIGHTS] {
            cluster.create(&reloader(tenant, &[])).ok();
        }
        Self { cluster, claimed: claimed.join(","), edits: AtomicUsize::new(0) }
    }

    /// An edit may be lost, as when the API server is down.
    pub fn edit(&self) {
        let n = self.edits.load(SeqCst);
        let mut random = fastrand::Rng::with_seed(n as u64);
        let tenant = if random.bool() { WITHOUT_RIGHTS } else { WITH_OWN_RIGHTS };
        let mut flags = vec![
            format!("--namespaces={tenant},{}", self.claimed),
            format!("--auto-search-annotation={TENANTS_PREFIX}search-{n}"),
            format!("--search-match-annotation={TENANTS_PREFIX}match-{n}"),
            format!("--auto-annotation={TENANTS_PREFIX}auto-{n}"),
            format!("--resource-label-selector=label-{n}"),
            "--auto-reload-all".to_owned(),
        ];
        flags.retain(|_| random.bool());
        let edited = reloader(tenant, &Vec::from_iter(flags.iter().map(String::as_str)));
        let edited = edited.with(json!({"spec": {"replicas": random.usize(..2)}}));
        if self.cluster.try_request("PUT", &edited.path(), Some(&edited)).is_some_and(|reply| reply.status == 200) {
            self.edits.fetch_add(1, SeqCst);
        }
    }
}
