//! What the cluster commands share: kubectl's flags, and asking before a write.

use std::io::{BufRead, BufReader, IsTerminal, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};

use super::connection;
use crate::cluster::api::Api;
use crate::cluster::snapshot::{Request, Snapshot};
use crate::model::object::Kind;
use crate::model::policy::Policy;
use crate::model::selector::Selector;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// A kubeconfig file [default: KUBECONFIG, else your own]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long)]
    context: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
}

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Selection {
    /// Every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only the objects that match this label selector
    #[arg(short = 'l', long, value_parser = |text: &str| text.parse::<Selector>().map(|_| text.to_owned()))]
    selector: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Writing")]
pub struct Consent {
    /// Show what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

pub struct Session {
    pub api: Api,
    /// Empty for all namespaces.
    pub namespace: String,
    pub labels: String,
    /// The flags that chose the cluster.
    pub connection: String,
}

impl ClusterFlags {
    pub async fn connect(&self, selection: &Selection) -> Result<Session> {
        let config = connection::config(self.kubeconfig.as_deref(), self.context.as_deref()).await?;
        let chosen = self.namespace.clone().filter(|name| !name.is_empty());
        let namespace = chosen.unwrap_or_else(|| config.default_namespace.clone());
        let file = self.kubeconfig.iter().map(|path| format!(" --kubeconfig {}", shell_word(&path.to_string_lossy())));
        let context = self.context.iter().map(|name| format!(" --context {}", shell_word(name)));
        Ok(Session {
            connection: file.chain(context).collect(),
            api: Api::new(config)?,
            namespace: if selection.all_namespaces { String::new() } else { namespace },
            labels: selection.selector.clone().unwrap_or_default(),
        })
    }
}

impl Session {
    /// Shows progress when standard error is a terminal.
    pub async fn snapshot(&self, policy: Policy, kinds: impl IntoIterator<Item = Kind>) -> Result<Snapshot> {
        let style = ProgressStyle::with_template("{spinner} Reading the cluster: {human_pos} objects, {elapsed}")?;
        let progress = ProgressBar::new_spinner().with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
        progress.enable_steady_tick(Duration::from_millis(200));
        let Self { api, namespace, labels, .. } = self;
        let request = Request { api, namespace, labels, kinds: kinds.into_iter().collect(), progress };
        Snapshot::load(&request, Arc::new(policy)).await
    }

    /// All that wiring and staleness are judged by, and these kinds too.
    pub async fn survey(&self, mut policy: Policy, more: &[Kind]) -> Result<Snapshot> {
        policy.flags += &self.connection;
        let workloads = policy.workloads.clone();
        let kinds = [&[Kind::Secret, Kind::ExternalSecret, Kind::Pod], workloads.as_slice(), more].concat();
        let snapshot = self.snapshot(policy, kinds).await?;
        let are_hidden = |kinds: &[Kind]| kinds.iter().all(|kind| snapshot.hidden.contains(kind));
        if are_hidden(&workloads) || are_hidden(&[Kind::Secret, Kind::ExternalSecret]) {
            bail!("nothing can be checked in {}: {}", self.place(), Vec::from_iter(snapshot.unchecked).join("; "));
        }
        Ok(snapshot)
    }

    /// The flags that choose the same objects in another command.
    pub fn selection(&self) -> String {
        let place = if self.namespace.is_empty() { "-A".to_owned() } else { format!("-n {}", self.namespace) };
        let labels = if self.labels.is_empty() { String::new() } else { format!(" -l {}", shell_word(&self.labels)) };
        format!("{place}{labels}")
    }

    /// Where it looked, for a message.
    pub fn place(&self) -> String {
        if self.namespace.is_empty() { "the cluster".to_owned() } else { format!("namespace {}", self.namespace) }
    }
}

impl Consent {
    /// Asks only on a terminal. A refusal is an error, so that a script does not go on as if the job were done.
    pub fn ask(&self, question: &str) -> Result<()> {
        // Standard input may be carrying a Secret's new value.
        let is_attended = !self.yes && (std::io::stdin().is_terminal() || std::io::stderr().is_terminal());
        let terminal: Box<dyn Read> = match std::fs::File::open("/dev/tty") {
            _ if is_attended && std::io::stdin().is_terminal() => Box::new(std::io::stdin()),
            Ok(terminal) if is_attended => Box::new(terminal),
            _ => return Ok(()),
        };
        eprint!("{question} [y/N] ");
        let mut answer = String::new();
        BufReader::new(terminal).read_line(&mut answer)?;
        if !["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
            bail!("cancelled; nothing was changed");
        }
        Ok(())
    }
}

pub fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=,:@".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', "'\\''")) }
}
