//! kubectl's flags for choosing a cluster and objects in it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::connection;
use super::values::parse_duration;
use crate::model::resource::selector::Selector;
use crate::model::text::shell_word;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// A kubeconfig file [default: KUBECONFIG, else your own]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long)]
    context: Vec<String>,
    /// The namespace [default: the context's]
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// Act as this user
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// With --as, act as a member of this group; it can be repeated
    #[arg(long = "as-group", value_name = "GROUP", requires = "user")]
    groups: Vec<String>,
    /// Give up on a request to the API server after this long, retries included; 0 sets no such limit
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = seconds_or_duration)]
    request_timeout: Duration,
}

/// For a command that reads several clusters side by side.
#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct SeveralClusters {
    #[command(flatten)]
    pub flags: ClusterFlags,
    /// Every context of the kubeconfig; or repeat --context for some of them
    #[arg(long, conflicts_with = "context")]
    all_contexts: bool,
}

impl SeveralClusters {
    /// The flags for each cluster, in the order given.
    pub fn each(&self) -> Vec<ClusterFlags> {
        let names = if self.all_contexts {
            connection::contexts(self.flags.kubeconfig.as_deref()).1
        } else {
            self.flags.context.clone()
        };
        let mut each = Vec::<ClusterFlags>::new();
        for name in names {
            if each.iter().all(|flags| flags.context[0] != name) {
                each.push(ClusterFlags { context: vec![name], ..self.flags.clone() });
            }
        }
        if each.is_empty() { vec![self.flags.clone()] } else { each }
    }
}

fn seconds_or_duration(text: &str) -> Result<Duration, String> {
    match text.parse::<u32>() {
        Ok(seconds) => Ok(Duration::from_secs(seconds.into())),
        Err(_) => parse_duration(text),
    }
}

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Selection {
    /// Every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Only the objects that match this label selector
    #[arg(short = 'l', long, value_parser = |text: &str| text.parse::<Selector>().map(|_| text.to_owned()))]
    pub selector: Option<String>,
}

impl ClusterFlags {
    pub async fn config(&self) -> Result<kube::Config> {
        ensure!(self.context.len() <= 1, "this command takes one --context");
        let mut config =
            connection::config(self.kubeconfig.as_deref(), self.context.first().map(String::as_str)).await?;
        if self.user.is_some() {
            config.auth_info.impersonate = self.user.clone();
            config.auth_info.impersonate_groups = Some(self.groups.clone());
        }
        Ok(config)
    }

    /// Empty inside a pod.
    pub fn context_name(&self) -> String {
        self.context.first().cloned().or_else(|| connection::contexts(self.kubeconfig.as_deref()).0).unwrap_or_default()
    }

    pub fn request_timeout(&self) -> Option<Duration> {
        (!self.request_timeout.is_zero()).then_some(self.request_timeout)
    }

    /// The flags that make another command talk to the same cluster as the same user, with a space before each.
    pub fn repeated(&self) -> String {
        let file = self.kubeconfig.iter().map(|path| format!(" --kubeconfig {}", shell_word(&path.to_string_lossy())));
        let context = self.context.iter().map(|name| format!(" --context {}", shell_word(name)));
        let user = self.user.iter().map(|name| format!(" --as {}", shell_word(name)));
        let groups = self.groups.iter().map(|name| format!(" --as-group {}", shell_word(name)));
        file.chain(context).chain(user).chain(groups).collect()
    }
}
