//! The spelling of a suggested command, ready to be pasted into a shell.

use std::fmt;

use crate::model::findings::command::{Action, Command};
use crate::model::resource::external_secret::sync::Forcing;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::text::shell_word;
use serde::{Serialize, Serializer};
use serde_json::json;

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let connection = &self.connection;
        let object = |id: &Id| {
            let name = shell_word(&format!("{}/{}", id.kind.name().to_lowercase(), id.name));
            match &*id.namespace {
                // A manifest need not name one.
                "" => format!("{name}{connection}"),
                namespace => format!("{name} -n {}{connection}", shell_word(namespace)),
            }
        };
        // `kubectl rollout` does not know Argo's kind, and Argo's plugin may not be installed.
        let patch = |id: &Id, spec: &str| format!("kubectl patch {} --type merge -p {spec}", object(id));
        match &self.action {
            Action::Restart { workload, flags, possibly_stale, force } => {
                let force = if *force { " --force" } else { "" };
                let widening = if *possibly_stale { " --possibly-stale" } else { "" };
                write!(f, "secretwire restart {}{flags}{force}{widening}", object(workload))
            }
            Action::RolloutRestart(id) if id.kind == Kind::Rollout => {
                f.write_str(&patch(id, r#"'{"spec":{"restartAt":"'$(date -u +%FT%TZ)'"}}'"#))
            }
            Action::RolloutRestart(id) => write!(f, "kubectl rollout restart {}", object(id)),
            Action::Resume(id) if id.kind == Kind::Rollout => f.write_str(&patch(id, r#"'{"spec":{"paused":false}}'"#)),
            Action::Resume(id) => write!(f, "kubectl rollout resume {}", object(id)),
            Action::DeletePod(id) => write!(f, "kubectl delete {}", object(id)),
            Action::ForceSync(Forcing { id, interval: None }) => {
                write!(f, "kubectl annotate {} --overwrite force-sync=$(date +%s)", object(id))
            }
            Action::ForceSync(Forcing { id, interval: Some(interval) }) => {
                f.write_str(&patch(id, &shell_word(&json!({"spec": {"refreshInterval": interval}}).to_string())))
            }
            Action::Describe(id) => write!(f, "kubectl describe {}", object(id)),
            Action::Secretwire { subcommand, arguments } => {
                write!(f, "secretwire {subcommand} {arguments}{connection}")
            }
        }
    }
}

impl Serialize for Command {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
