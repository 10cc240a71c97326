//! How far a workload's controller has come with its current pod template.

use jiff::Timestamp;
use serde::Deserialize;

use crate::model::resource::json::{List, Text};
use crate::model::resource::kind::Kind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// Some pod may have an older template.
    Replacing,
    /// Likewise, and the controller has given up.
    Failed,
    /// Every pod has the current template, and some are not available.
    Unready,
    Settled,
}

impl Progress {
    pub fn is_rolling(self) -> bool {
        matches!(self, Self::Replacing | Self::Failed)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// A Rollout has it as a string.
    observed_generation: serde_json::Value,
    #[serde(alias = "currentNumberScheduled")]
    replicas: i64,
    #[serde(alias = "updatedNumberScheduled")]
    updated_replicas: i64,
    #[serde(alias = "numberAvailable")]
    available_replicas: i64,
    #[serde(alias = "numberReady")]
    pub ready_replicas: i64,
    desired_number_scheduled: i64,
    restarted_at: Option<Timestamp>,
    conditions: List<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    reason: Text,
}

impl Status {
    pub fn progress(
        &self,
        kind: Kind,
        generation: i64,
        replicas: Option<i64>,
        restart_at: Option<Timestamp>,
    ) -> Progress {
        let observed = &self.observed_generation;
        let observed = observed.as_i64().or_else(|| observed.as_str()?.parse().ok()).unwrap_or(0);
        let desired = if kind.has_replicas() { replicas.unwrap_or(1) } else { self.desired_number_scheduled };
        let gave_up = self.conditions.iter().any(|condition| *condition.reason == "ProgressDeadlineExceeded");
        if observed < generation || self.restarted_at < restart_at {
            Progress::Replacing
        } else if self.updated_replicas < self.replicas {
            if gave_up { Progress::Failed } else { Progress::Replacing }
        } else if self.available_replicas < desired {
            Progress::Unready
        } else {
            Progress::Settled
        }
    }
}
