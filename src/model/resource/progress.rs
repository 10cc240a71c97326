//! How far a workload's controller has come with its current pod template.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::model::resource::json::{Condition, List};
use crate::model::resource::kind::Kind;
use crate::model::resource::rollout_strategy::RolloutStrategy;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// Some pod may have an older template.
    Replacing,
    /// Likewise, and the controller has given up.
    Failed,
    /// No more pods will be replaced unasked, and some are not available.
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
    /// A Rollout has these while Argo holds it at a step.
    pause_conditions: List<IgnoredAny>,
    current_step_index: Option<usize>,
    /// A Rollout has gone back to its stable pods, and stays there.
    abort: bool,
}

impl Status {
    /// Only a Deployment and a Rollout tell.
    pub fn unavailable_since(&self) -> Option<Timestamp> {
        let is_it = |condition: &&Condition| *condition.r#type == "Available" && *condition.status == "False";
        self.conditions.iter().find(is_it)?.last_transition_time
    }

    pub fn progress(
        &self,
        kind: Kind,
        generation: i64,
        replicas: Option<i64>,
        restart_at: Option<Timestamp>,
        strategy: &RolloutStrategy,
    ) -> Progress {
        let observed = &self.observed_generation;
        let observed = observed.as_i64().or_else(|| observed.as_str()?.parse().ok()).unwrap_or(0);
        let desired = if kind.has_replicas() { replicas.unwrap_or(1) } else { self.desired_number_scheduled };
        let gave_up = self.conditions.iter().any(|condition| *condition.reason == "ProgressDeadlineExceeded");
        let awaits_promotion =
            !self.pause_conditions.is_empty() && strategy.needs_promotion_at(self.current_step_index);
        if observed < generation || self.restarted_at < restart_at {
            Progress::Replacing
        } else if self.updated_replicas < self.replicas && !awaits_promotion && !self.abort {
            if gave_up { Progress::Failed } else { Progress::Replacing }
        } else if self.available_replicas < desired {
            Progress::Unready
        } else {
            Progress::Settled
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::fixture::{Fixture, deployment};

    #[test]
    fn a_rollout_stands_still_only_at_a_pause_that_someone_must_end() {
        let canary = json!({"canary": {"steps": [{"pause": {"duration": "1m"}}, {"pause": {}}, {"analysis": {}}]}});
        let blue_green = |is_automatic| json!({"blueGreen": {"autoPromotionEnabled": is_automatic}});
        let paused = json!([{"reason": "CanaryPauseStep"}]);
        let table = [
            (canary.clone(), json!({"currentStepIndex": 0, "pauseConditions": paused}), Progress::Replacing),
            (canary.clone(), json!({"currentStepIndex": 1}), Progress::Replacing),
            (canary.clone(), json!({"currentStepIndex": 1, "pauseConditions": paused}), Progress::Settled),
            (canary.clone(), json!({"currentStepIndex": 2, "pauseConditions": paused}), Progress::Settled),
            (
                canary,
                json!({"currentStepIndex": 1, "pauseConditions": paused, "availableReplicas": 1}),
                Progress::Unready,
            ),
            (blue_green(false), json!({"pauseConditions": paused}), Progress::Settled),
            (blue_green(true), json!({"pauseConditions": paused}), Progress::Replacing),
        ];
        for (strategy, status, expected) in table {
            let halfway = json!({"replicas": 2, "updatedReplicas": 1, "availableReplicas": 2});
            let rollout = Fixture(Kind::Rollout, deployment("", "", &[]).1)
                .with(json!({"spec": {"replicas": 2, "strategy": strategy}, "status": halfway}))
                .with(json!({"status": status}));
            assert_eq!(rollout.workload().progress, expected, "{}", rollout.1);
        }
    }
}
