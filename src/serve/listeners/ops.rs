//! `/livez`, `/readyz` and `/metrics`.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use http::{StatusCode, header};
use tokio_util::sync::CancellationToken;

use crate::cluster::cache::Cache;
use crate::model::answers::monitoring::series;
use crate::model::policy::Restarts;
use crate::serve::metrics::Metrics;
use crate::serve::tls::serving::Serving;

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct Ops {
    pub cache: Arc<Cache>,
    pub certificate: Arc<Serving>,
    pub metrics: Arc<Metrics>,
    pub draining: CancellationToken,
}

impl Ops {
    pub fn router(self) -> Router {
        Router::new()
            .route("/livez", get(async || "ok\n"))
            .route("/readyz", get(async |State(ops): State<Arc<Self>>| ops.readiness()))
            .route(
                "/metrics",
                get(async |State(ops): State<Arc<Self>>| ([(header::CONTENT_TYPE, OPENMETRICS)], ops.render_metrics())),
            )
            .with_state(Arc::new(self))
    }

    fn render_metrics(&self) -> String {
        let index = self.cache.read();
        self.metrics.reloader_up.set(index.reloader.is_up().into());
        let (names, now) = (index.namespace_names(), jiff::Timestamp::now());
        let modes = Vec::from_iter(names.iter().filter_map(|name| index.context(name, now)).map(|cx| cx.delivers()));
        drop(index);
        for (restarts, delivers) in [(Restarts::Reloader, false), (Restarts::Secretwire, true)] {
            self.metrics.set_namespaces(restarts, modes.iter().filter(|&&mode| mode == delivers).count());
        }
        // The lock is taken for one namespace at a time, so that a scrape holds up no review.
        self.metrics
            .render(names.iter().flat_map(|name| series::proven_changes(&self.cache.read(), name, now)).collect())
    }

    fn readiness(&self) -> (StatusCode, String) {
        let obstacle = if self.draining.is_cancelled() {
            "shutting down".to_owned()
        } else if !self.cache.is_ready() {
            format!("waiting for the first full list: {:?}", self.cache.unlisted())
        } else if !self.certificate.is_loaded() {
            "waiting for a certificate".to_owned()
        } else {
            return (StatusCode::OK, "ok\n".to_owned());
        };
        (StatusCode::SERVICE_UNAVAILABLE, obstacle + "\n")
    }
}
