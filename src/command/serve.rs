//! `secretwire serve`

use std::io::{ErrorKind, IsTerminal};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::background::heal::Healer;
use crate::background::queue::Queue;
use crate::background::survey::Survey;
use crate::background::worker::Worker;
use crate::cli::coverage::Coverage;
use crate::cli::pacing::Pacing;
use crate::cli::{Switch, connection, parse_duration};
use crate::cluster::api::Api;
use crate::cluster::cache::Cache;
use crate::cluster::lookup::Lookup;
use crate::cluster::watch::Feed;
use crate::metrics::Metrics;
use crate::model::object::Kind;
use crate::model::policy::{Inject, Policy, Validate};
use crate::model::staleness::Freshness;
use crate::model::window::Window;
use crate::server::listen::Server;
use crate::server::ops::Ops;
use crate::server::routes;
use crate::server::shutdown::{self, Shutdown};
use crate::tls::authority::Authority;
use crate::tls::files;
use crate::tls::serving::Serving;
use crate::webhook::Webhook;

const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";
/// Longer than any review may take.
const LAST_ANSWERS: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Args {
    /// The HTTPS address for /mutate and /validate
    #[arg(long, env = "SECRETWIRE_LISTEN", default_value = "0.0.0.0:10250", value_name = "ADDRESS")]
    listen: SocketAddr,
    /// The HTTP address for /livez, /readyz and /metrics
    #[arg(long, env = "SECRETWIRE_OPS_LISTEN", default_value = "0.0.0.0:8080", value_name = "ADDRESS")]
    ops_listen: SocketAddr,
    /// A folder with tls.crt and tls.key, which are reloaded when they change [default: self-managed certificates]
    #[arg(long, env = "SECRETWIRE_TLS_DIR", value_name = "DIR")]
    tls_dir: Option<PathBuf>,
    /// How long a self-managed CA is valid; it is replaced halfway through
    #[arg(long, env = "SECRETWIRE_CA_VALIDITY", default_value = "8760h", value_name = "DURATION")]
    #[arg(value_parser = parse_duration)]
    ca_validity: Duration,
    /// secretwire's own namespace [default: the pod's, else secretwire]
    #[arg(long, env = "SECRETWIRE_NAMESPACE")]
    namespace: Option<String>,
    /// Whether to add annotations; the namespace label secretwire.dev/inject overrides it
    #[arg(long, env = "SECRETWIRE_INJECT", default_value = "on")]
    inject: Inject,
    /// What to do about findings; the namespace label secretwire.dev/validate overrides it
    #[arg(long, env = "SECRETWIRE_VALIDATE", default_value = "warn")]
    validate: Validate,
    /// Whether to patch objects that already exist
    #[arg(long, env = "SECRETWIRE_BACKFILL", default_value = "on")]
    backfill: Switch,
    /// The most objects and Events that each replica writes in a second, after a burst of four times as many
    #[arg(long, env = "SECRETWIRE_BACKFILL_RATE", default_value_t = 50, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    backfill_rate: u32,
    /// Whether to stamp rotations and to watch pods for staleness
    #[arg(long, env = "SECRETWIRE_ROTATION_CHECK", default_value = "on")]
    rotation_check: Switch,
    /// How long to keep answering after SIGTERM, while the API server learns that this replica is going
    #[arg(long, env = "SECRETWIRE_SHUTDOWN_DELAY", default_value = "5s", value_name = "DURATION")]
    #[arg(value_parser = parse_duration)]
    shutdown_delay: Duration,
    /// error, warn, info, debug or trace
    #[arg(long, env = "SECRETWIRE_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    log_level: Level,
    /// The form of log lines, which go to standard error
    #[arg(long, env = "SECRETWIRE_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    log_format: LogFormat,
    /// A kubeconfig file [default: KUBECONFIG, else your own, else the pod's service account]
    #[arg(long, env = "SECRETWIRE_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, env = "SECRETWIRE_CONTEXT")]
    context: Option<String>,
    #[command(flatten)]
    healing: Healing,
    #[command(flatten)]
    coverage: Coverage,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Healing")]
struct Healing {
    /// Restart workloads that are proven stale
    #[arg(long, env = "SECRETWIRE_HEAL")]
    heal: bool,
    /// How long Reloader is given to go first, and the pause between attempts
    #[arg(long, env = "SECRETWIRE_HEAL_GRACE", default_value = "5m", value_name = "DURATION", value_parser = parse_duration)]
    heal_grace: Duration,
    /// Begin restarts only then, as in "Mon-Fri 22:00-06:00 Europe/Berlin"; separate several with ;
    #[arg(long, env = "SECRETWIRE_HEAL_WINDOW", value_name = "WINDOW", value_delimiter = ';')]
    heal_window: Vec<Window>,
    #[command(flatten)]
    pacing: Pacing,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    start_logging(args.log_level, args.log_format);
    let stop = shutdown::requested()?;
    let pod_namespace = || std::fs::read_to_string(POD_NAMESPACE_FILE).ok().map(|name| name.trim().to_owned());
    let namespace = args.namespace.or_else(pod_namespace).unwrap_or_else(|| "secretwire".to_owned());
    let rotation_check = args.rotation_check == Switch::On;
    ensure!(rotation_check || !args.healing.heal, "--heal needs --rotation-check on");
    let policy = Arc::new(Policy { rotation_check, ..args.coverage.policy(&namespace, args.inject, args.validate)? });
    let metrics = Arc::new(Metrics::new());
    let cache = Arc::new(Cache::new(policy.clone(), watched_kinds(&policy)));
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
        tasks.spawn(Feed { api: api.clone(), cache: cache.clone(), metrics: metrics.clone(), kind }.run());
    }
    let queue = Arc::new(Queue::default());
    let survey = Survey::new(cache.clone(), queue.clone(), metrics.clone(), args.backfill == Switch::On);
    if let Healing { heal: true, heal_grace, heal_window: windows, pacing } = args.healing {
        let healer = Healer {
            roller: pacing.roller(api.clone(), Default::default(), Freshness::Stale, Duration::ZERO),
            cache: cache.clone(),
            queue: queue.clone(),
            metrics: metrics.clone(),
            stale: survey.stale.subscribe(),
            namespace,
            identity: format!("{}-{:08x}", std::env::var("HOSTNAME").unwrap_or("secretwire".into()), fastrand::u32(..)),
            grace: heal_grace.try_into()?,
            at_once: pacing.at_once(),
            windows,
        };
        tasks.spawn(healer.run());
    }
    tasks.spawn(survey.run());
    let per_second = args.backfill_rate;
    tasks.spawn(Worker { api: api.clone(), cache: cache.clone(), queue, metrics: metrics.clone(), per_second }.run());

    let shutdown = Shutdown::default();
    let (tls, open_connections) = (Some(certificate.acceptor()?), metrics.connections.clone());
    let lookup = Lookup::new(api.clone(), cache.clone(), metrics.clone());
    let router = routes::router(Webhook { api, cache: cache.clone(), lookup, metrics: metrics.clone() });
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
    kinds.extend(policy.rotation_check.then_some(Kind::Pod));
    kinds.extend(&policy.workloads);
    kinds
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
