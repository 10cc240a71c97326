//! kubectl's flags for choosing a cluster and objects in it.

use std::path::PathBuf;

use anyhow::Result;

use super::connection;
use crate::model::resource::selector::Selector;
use crate::model::text::shell_word;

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
    pub namespace: Option<String>,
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
        connection::config(self.kubeconfig.as_deref(), self.context.as_deref()).await
    }

    /// The flags that make another command talk to the same cluster, with a space before each.
    pub fn repeated(&self) -> String {
        let file = self.kubeconfig.iter().map(|path| format!(" --kubeconfig {}", shell_word(&path.to_string_lossy())));
        let context = self.context.iter().map(|name| format!(" --context {}", shell_word(name)));
        file.chain(context).collect()
    }
}
