//! The flags of `serve`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use tracing::Level;

use crate::flags::coverage::Coverage;
use crate::flags::pacing::ServePacing;
use crate::flags::values::{Switch, choice, parse_duration};
use crate::model::policy::{Inject, Validate};

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Args {
    /// The HTTPS address for /mutate and /validate
    #[arg(long, env = "SECRETWIRE_LISTEN", default_value = "0.0.0.0:10250", value_name = "ADDRESS")]
    pub listen: SocketAddr,
    /// The HTTP address for /livez, /readyz and /metrics
    #[arg(long, env = "SECRETWIRE_OPS_LISTEN", default_value = "0.0.0.0:8080", value_name = "ADDRESS")]
    pub ops_listen: SocketAddr,
    /// A folder with tls.crt and tls.key, which are reloaded when they change [default: self-managed certificates]
    #[arg(long, env = "SECRETWIRE_TLS_DIR", value_name = "DIR")]
    pub tls_dir: Option<PathBuf>,
    /// How long a self-managed CA is valid; it is replaced halfway through
    #[arg(long, env = "SECRETWIRE_CA_VALIDITY", default_value = "8760h", value_name = "DURATION")]
    #[arg(value_parser = parse_duration)]
    pub ca_validity: Duration,
    /// secretwire's own namespace [default: the pod's, else secretwire]
    #[arg(long, env = "SECRETWIRE_NAMESPACE")]
    pub namespace: Option<String>,
    /// Whether to add annotations; the namespace label secretwire.dev/inject overrides it
    #[arg(long, env = "SECRETWIRE_INJECT", default_value = "on", value_parser = choice::<Inject>())]
    pub inject: Inject,
    /// What to do about findings; the namespace label secretwire.dev/validate overrides it
    #[arg(long, env = "SECRETWIRE_VALIDATE", default_value = "warn", value_parser = choice::<Validate>())]
    pub validate: Validate,
    /// Whether to patch objects that already exist
    #[arg(long, env = "SECRETWIRE_BACKFILL", default_value = "on")]
    pub backfill: Switch,
    /// The most objects and Events that each replica writes in a second, after a burst of four times as many
    #[arg(long, env = "SECRETWIRE_BACKFILL_RATE", default_value_t = 50, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub backfill_rate: u32,
    /// Whether to stamp rotations and to watch pods for staleness
    #[arg(long, env = "SECRETWIRE_ROTATION_CHECK", default_value = "on")]
    pub rotation_check: Switch,
    /// Whether to read Secrets; off needs no right on them, and finds no stale pods
    #[arg(long, env = "SECRETWIRE_READ_SECRETS", default_value = "on")]
    pub read_secrets: Switch,
    /// Whether to keep each namespace's findings in an openreports.io or wgpolicyk8s.io report
    #[arg(long, env = "SECRETWIRE_REPORTS", default_value = "off")]
    pub reports: Switch,
    /// How long to keep answering after SIGTERM, while the API server learns that this replica is going
    #[arg(long, env = "SECRETWIRE_SHUTDOWN_DELAY", default_value = "5s", value_name = "DURATION")]
    #[arg(value_parser = parse_duration)]
    pub shutdown_delay: Duration,
    /// error, warn, info, debug or trace
    #[arg(long, env = "SECRETWIRE_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    pub log_level: Level,
    /// The form of log lines, which go to standard error
    #[arg(long, env = "SECRETWIRE_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    pub log_format: LogFormat,
    /// A kubeconfig file [default: KUBECONFIG, else your own, else the pod's service account]
    #[arg(long, env = "SECRETWIRE_KUBECONFIG", value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, env = "SECRETWIRE_CONTEXT")]
    pub context: Option<String>,
    #[command(flatten)]
    pub restarting: ServePacing,
    #[command(flatten)]
    pub coverage: Coverage,
}
