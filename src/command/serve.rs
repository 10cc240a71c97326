//! `secretwire serve`

mod flags;

use std::collections::BTreeSet;
use std::io::{ErrorKind, IsTerminal};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub use self::flags::Args;
use self::flags::LogFormat;
use crate::cluster::access_review;
use crate::cluster::api::Api;
use crate::cluster::cache::Cache;
use crate::cluster::cache::feeder::Feeder;
use crate::flags::connection;
use crate::flags::values::Switch;
use crate::model::admission::OFF_WITHOUT_SECRETS;
use crate::model::policy::{Policy, Restarts, Visibility};
use crate::model::resource::kind::Kind;
use crate::model::resource::producer::{Producer, Producers};
use crate::serve::background::queue::Queue;
use crate::serve::background::reconciler::Reconciler;
use crate::serve::background::reports::Reporter;
use crate::serve::background::restarts::RestartLoop;
use crate::serve::background::worker::Worker;
use crate::serve::listeners::listen::Server;
use crate::serve::listeners::ops::Ops;
use crate::serve::listeners::routes;
use crate::serve::listeners::shutdown::{self, Shutdown};
use crate::serve::metrics::Metrics;
use crate::serve::tls::authority::Authority;
use crate::serve::tls::files;
use crate::serve::tls::serving::Serving;
use crate::serve::webhook::lookup::Lookup;
use crate::serve::webhook::{Webhook, configuration};

const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";
/// Longer than any review may take.
const LAST_ANSWERS: Duration = Duration::from_secs(5);

pub async fn run(args: Args) -> Result<ExitCode> {
    start_logging(args.log_level, args.log_format);
    let stop = shutdown::requested()?;
    let pod_namespace = || std::fs::read_to_string(POD_NAMESPACE_FILE).ok().map(|name| name.trim().to_owned());
    let namespace = args.namespace.or_else(pod_namespace).unwrap_or_else(|| "secretwire".to_owned());
    let rotation_check = args.rotation_check == Switch::On;
    ensure!(rotation_check || !args.restarting.heal, "--heal needs --rotation-check on");
    let pace = args.restarting.pace([args.backfill, args.read_secrets, args.rotation_check]);
    let policy = args.coverage.policy(&namespace, args.inject, args.validate)?;
    let policy = Arc::new(Policy { rotation_check, pace: Some(pace.clone()), ..policy });
    if let (Some(Restarts::Secretwire), Some(lack)) = (policy.restarts, pace.lacks) {
        tracing::warn!("--restarts secretwire needs {lack}, so Reloader's wiring stays");
    }
    let metrics = Arc::new(Metrics::new());
    let cache = Arc::new(match args.read_secrets {
        Switch::On => Cache::new(policy.clone(), watched_kinds(&policy)),
        Switch::Off => {
            ensure!(!args.restarting.heal, "--heal needs --read-secrets on, as a Secret tells when its data changed");
            cache_without_secrets(&policy)?
        }
    });
    let certificate = Serving::new(metrics.certificate_expiry.clone());
    let mut tasks = JoinSet::new();

    ensure!(args.ca_validity >= Duration::from_secs(60), "--ca-validity must be at least 1m");
    if let Some(dir) = &args.tls_dir {
        tasks.spawn(files::follow(dir.clone(), certificate.clone(), metrics.clone())?);
    }
    let api = Api::new(connection::config(args.kubeconfig.as_deref(), args.context.as_deref()).await?)?;
    let (https, ops) = (bind(args.listen, "--listen").await?, bind(args.ops_listen, "--ops-listen").await?);
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!(version, namespace, webhook = %https.local_addr()?, ops = %ops.local_addr()?, "listening");

    if args.tls_dir.is_none() {
        tasks.spawn(
            Authority::new(api.clone(), namespace.clone(), certificate.clone(), metrics.clone(), args.ca_validity)?
                .run(),
        );
    }
    for kind in cache.kinds() {
        let metrics = metrics.clone();
        let on_status = Box::new(move |status| metrics.feed_status(kind, status));
        tasks.spawn(Feeder { api: api.without_retries(), cache: cache.clone(), on_status, kind }.run());
    }
    tasks.spawn(access_review::follow(api.clone(), cache.clone()));
    let queue = Arc::new(Queue::default());
    let reconciler = Reconciler::new(cache.clone(), queue.clone(), metrics.clone(), args.backfill == Switch::On);
    if pace.heal_grace.is_some() || pace.lacks.is_none() {
        let restarts = RestartLoop {
            rollouts: args.restarting.pacing.rollouts(api.clone(), Default::default()),
            pace,
            cache: cache.clone(),
            queue: queue.clone(),
            metrics: metrics.clone(),
            behind: reconciler.behind.subscribe(),
            namespace,
            identity: format!("{}-{:08x}", std::env::var("HOSTNAME").unwrap_or("secretwire".into()), fastrand::u32(..)),
        };
        tasks.spawn(restarts.run());
    }
    tasks.spawn(reconciler.run());
    if args.reports == Switch::On {
        tasks.spawn(Reporter::new(api.clone(), metrics.states.clone()).run());
    }
    let per_second = args.backfill_rate;
    tasks.spawn(
        Worker {
            api: api.clone(),
            cache: cache.clone(),
            queue,
            metrics: metrics.clone(),
            per_second,
            contests: Default::default(),
        }
        .run(),
    );

    let shutdown = Shutdown::default();
    let (tls, open_connections) = (Some(certificate.acceptor()?), metrics.connections.clone());
    // Admission must answer within its deadline.
    let api = api.without_retries();
    let lookup = Lookup::new(api.clone(), cache.clone(), metrics.clone());
    let (configuration_sender, validating) = watch::channel(Default::default());
    tasks.spawn(configuration::follow(api.clone(), configuration_sender));
    let router = routes::router(Webhook { api, cache: cache.clone(), lookup, metrics: metrics.clone(), validating });
    tasks.spawn(Server { router, tls, shutdown: shutdown.clone(), open_connections }.run(https));
    let router = Ops { cache, certificate, metrics, draining: shutdown.draining.clone() }.router();
    tasks.spawn(
        Server { router, tls: None, shutdown: Shutdown::default(), open_connections: Default::default() }.run(ops),
    );

    let asked = tokio::select! {
        () = stop => true,
        _ = tasks.join_next() => false,
    };
    tracing::info!(delay = ?args.shutdown_delay, "draining");
    shutdown.draining.cancel();
    tokio::time::sleep(args.shutdown_delay).await;
    shutdown.closing.cancel();
    shutdown.connections.close();
    let _ = tokio::time::timeout(LAST_ANSWERS, shutdown.connections.wait()).await;
    asked.then_some(ExitCode::SUCCESS).context("a background task ended unexpectedly")
}

/// Deployments are always among them, as Reloader is one.
fn watched_kinds(policy: &Policy) -> Vec<Kind> {
    let mut kinds = vec![Kind::Namespace, Kind::Secret, Kind::Deployment];
    kinds.extend(policy.producers.covers_eso().then_some(Kind::ExternalSecret));
    if policy.rotation_check {
        kinds.push(Kind::Pod);
        kinds.extend(
            [Kind::SecretStore, Kind::ClusterSecretStore, Kind::PushSecret]
                .into_iter()
                .filter(|_| policy.producers.covers_eso()),
        );
    }
    kinds.extend(&policy.workloads);
    kinds
}

/// Pods and stores are left out too, as they are judged against their Secrets.
fn cache_without_secrets(policy: &Arc<Policy>) -> Result<Cache> {
    ensure!(
        policy.producers == Producers::from_iter([Producer::Eso]),
        "--read-secrets off needs --secrets eso, as only ExternalSecrets then tell which Secrets are managed"
    );
    let kinds = watched_kinds(policy)
        .into_iter()
        .filter(|kind| !matches!(kind, Kind::Secret | Kind::Pod | Kind::PushSecret) && !kind.is_store());
    let cache = Cache::new(policy.clone(), kinds);
    cache.update(|index| {
        index.visibility = Visibility { secrets: false, pods: false, ..index.visibility };
        BTreeSet::new()
    });
    for feature in OFF_WITHOUT_SECRETS {
        tracing::info!("off without access to Secrets: {feature}");
    }
    Ok(cache)
}

async fn bind(address: SocketAddr, flag: &str) -> Result<TcpListener> {
    let bound = match TcpListener::bind(address).await {
        // `[::]` takes both families, so the chart asks for it, but a kernel may have no IPv6 at all.
        Err(error) if address.ip() == Ipv6Addr::UNSPECIFIED && error.kind() != ErrorKind::AddrInUse => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        bound => bound,
    };
    bound.with_context(|| format!("cannot listen on {address}; choose another with {flag}"))
}

/// Only our own records are let through. Libraries log request and response bodies, which may hold Secret values.
fn start_logging(level: Level, format: LogFormat) {
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let lines = match format {
        LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("secretwire", level)).init();
}
