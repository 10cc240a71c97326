//! How a test shows that `serve` does not do something: it causes something else that must come later, and waits for that.

use super::cluster::unique;
use super::scene::{Scene, app};
use super::*;

/// Every sentinel has this in its name.
pub const SENTINEL: &str = "sentinel";

impl Cluster {
    /// Returns once these replicas have looked at every earlier change of a Deployment, and an Event that was queued
    /// after the work for those has been written.
    pub fn await_reconciled(&self, replicas: &[&Serve]) {
        let ns = unique(SENTINEL);
        self.create(&namespace(&ns, "inject=off validate=warn")).ok();
        self.create(&deployment(&ns, SENTINEL, &[]).annotated(RELOAD, "(")).ok();
        let finding = format!(r#"findings{{namespace="{ns}",code="bad-pattern"}}"#);
        eventually("the sentinel's finding", || replicas.iter().all(|serve| serve.metric(&finding) == 1.0));
        eventually("the sentinel's Event", || !self.events(&ns).is_empty());
    }

    /// How many writes secretwire has made, apart from those about a sentinel. An access review stores nothing.
    pub fn writes(&self) -> usize {
        let is_write = |entry: &&Value| {
            entry["user"]["username"] == cluster::SERVICE_ACCOUNT
                && ["create", "update", "patch", "delete"].iter().any(|verb| entry["verb"] == *verb)
                && entry["objectRef"]["resource"] != "subjectaccessreviews"
                && !entry["requestURI"].to_string().contains(SENTINEL)
        };
        self.audit(cluster::SERVICE_ACCOUNT).iter().filter(is_write).count()
    }

    /// Gives `body` a function that returns once delivery has made every restart that was owed at the call. That
    /// rotates a Secret of its own, and waits for the restart of its consumer.
    pub fn with_delivery_sentinel(&self, body: impl FnOnce(&dyn Fn())) {
        Scene::play(self, managed_secret("", "db"), &[app(SENTINEL)], |scene| {
            self.patch(&namespace(&scene.ns, ""), namespace(&scene.ns, "restarts=secretwire")).ok();
            body(&|| {
                let before = self.replica_sets(&scene.ns);
                scene.rotate();
                eventually("the sentinel's restart", || self.replica_sets(&scene.ns) > before);
                self.await_available(&scene.ns);
            });
        });
    }
}
