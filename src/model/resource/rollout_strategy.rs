//! The `spec.strategy` of a Deployment or an Argo Rollout.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::model::resource::json::{List, OrEmpty, Text};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutStrategy {
    r#type: Text,
    rolling_update: OrEmpty<RollingUpdate>,
    canary: OrEmpty<Canary>,
    blue_green: OrEmpty<BlueGreen>,
}

/// Each is a number or a percentage.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    max_surge: serde_json::Value,
    max_unavailable: serde_json::Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Canary {
    steps: List<Step>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Step {
    pause: Option<Pause>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pause {
    duration: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BlueGreen {
    /// A manifest may have a variable here.
    auto_promotion_enabled: serde_json::Value,
}

impl RolloutStrategy {
    pub fn recreates(&self) -> bool {
        *self.r#type == "Recreate"
    }

    /// For a Deployment: whether it starts a new pod while an old one still runs.
    pub fn surges(&self, replicas: i64) -> bool {
        let RollingUpdate { max_surge, max_unavailable } = &*self.rolling_update;
        let percentage = max_unavailable.as_str().and_then(|text| text.strip_suffix('%')?.parse::<i64>().ok());
        let unavailable = max_unavailable.as_i64().or(percentage.map(|percent| percent.saturating_mul(replicas) / 100));
        !self.recreates() && *max_surge != 0 && *max_surge != "0%" && unavailable.unwrap_or(0) < replicas.max(1)
    }

    /// Whether a new pod template stops halfway until someone promotes it.
    pub fn needs_promotion(&self) -> bool {
        let mut pauses = self.canary.steps.iter().filter_map(|step| step.pause.as_ref());
        pauses.any(|pause| pause.duration.is_none()) || self.blue_green.auto_promotion_enabled == false
    }

    /// Whether a Rollout that Argo has paused, at this step if it has steps, stays so until someone promotes it.
    pub fn needs_promotion_at(&self, step: Option<usize>) -> bool {
        match step.and_then(|step| self.canary.steps.get(step)) {
            // Argo pauses at a step of another kind when its analysis is inconclusive.
            Some(step) => step.pause.as_ref().is_none_or(|pause| pause.duration.is_none()),
            None => self.blue_green.auto_promotion_enabled == false,
        }
    }
}
