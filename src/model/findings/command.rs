//! A command that we suggest. It carries its cluster, and `report::command` spells it.

use std::sync::Arc;

use crate::model::policy::Policy;
use crate::model::resource::external_secret::sync::Forcing;
use crate::model::resource::id::Id;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Command {
    pub action: Action,
    /// The flags that choose the cluster and the user, with a space before each.
    pub connection: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    /// `secretwire restart` for one workload. `flags` make it cover the same Secrets as whatever found this.
    Restart {
        workload: Id,
        flags: String,
        possibly_stale: bool,
        force: bool,
    },
    /// The same by kubectl, for a workload that secretwire passes over.
    RolloutRestart(Id),
    Resume(Id),
    DeletePod(Id),
    ForceSync(Forcing),
    Describe(Id),
    /// With arguments that are quoted for a shell.
    Secretwire {
        subcommand: &'static str,
        arguments: String,
    },
}

impl Command {
    pub fn new(action: Action, policy: &Policy) -> Self {
        Self { action, connection: policy.connection.clone() }
    }
}
