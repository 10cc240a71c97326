//! The flags of everything that restarts workloads.

use std::num::NonZeroUsize;
use std::time::Duration;

use jiff::SignedDuration;

use super::values::{Switch, parse_duration};
use crate::cluster::api::Api;
use crate::cluster::rollout::Rollouts;
use crate::model::policy::pace::Pace;
use crate::model::resource::object::DecodeOptions;
use crate::model::resource::window::Window;
use crate::model::text::shell_word;

const DEFAULT_CAP: NonZeroUsize = NonZeroUsize::new(2).unwrap();
const DEFAULT_SOAK: Duration = Duration::from_secs(30);
const DEFAULT_MANAGER: &str = "secretwire";

#[derive(clap::Args)]
pub struct Pacing {
    /// The most rollouts of ours at one time
    #[arg(long, env = "SECRETWIRE_MAX_RESTARTS", default_value_t = DEFAULT_CAP, value_name = "N")]
    max_restarts: NonZeroUsize,
    /// How long the first workload must stay ready on a new value before the others follow; with 0s nobody waits
    #[arg(long, env = "SECRETWIRE_SOAK", default_value = "30s", value_name = "DURATION", value_parser = parse_duration)]
    soak: Duration,
    /// The field manager for our restarts
    #[arg(long, env = "SECRETWIRE_FIELD_MANAGER", default_value = DEFAULT_MANAGER, value_name = "NAME", value_parser = manager)]
    pub field_manager: String,
}

/// The flags that say how `serve` restarts workloads, by delivery or by healing.
#[derive(clap::Args)]
#[command(next_help_heading = "Delivery and healing")]
pub struct ServePacing {
    /// With --restarts secretwire, how long a workload's Secrets must have been still before its restart
    #[arg(long, env = "SECRETWIRE_SETTLE", default_value = "10s", value_name = "DURATION", value_parser = parse_duration)]
    settle: Duration,
    /// Restart workloads that are proven stale
    #[arg(long, env = "SECRETWIRE_HEAL")]
    pub heal: bool,
    /// How long Reloader is given to go first, and the pause between attempts
    #[arg(long, env = "SECRETWIRE_HEAL_GRACE", default_value = "5m", value_name = "DURATION", value_parser = parse_duration)]
    heal_grace: Duration,
    /// Begin restarts only then, as in "Mon-Fri 22:00-06:00 Europe/Berlin"; separate several with ;
    #[arg(long, env = "SECRETWIRE_HEAL_WINDOW", value_name = "WINDOW", value_delimiter = ';')]
    heal_window: Vec<Window>,
    #[command(flatten)]
    pub pacing: Pacing,
}

impl ServePacing {
    /// Takes the values of `--backfill`, `--read-secrets` and `--rotation-check`.
    pub fn pace(&self, switches: [Switch; 3]) -> Pace {
        let values = ["rbac.write", "rbac.secrets", "rotationCheck"];
        Pace {
            settle: signed(self.settle),
            heal_grace: self.heal.then(|| signed(self.heal_grace)),
            windows: self.heal_window.clone(),
            lacks: switches.into_iter().zip(values).find(|(switch, _)| *switch == Switch::Off).map(|(_, value)| value),
            ..self.pacing.pace()
        }
    }
}

fn signed(duration: Duration) -> SignedDuration {
    duration.try_into().unwrap_or(SignedDuration::MAX)
}

fn manager(name: &str) -> Result<String, &'static str> {
    if name.starts_with("kubectl") {
        Err("Flux removes the fields of kubectl's managers, which causes a second rollout")
    } else if name.is_empty() || name.len() > 128 {
        Err("expected 1 to 128 characters")
    } else {
        Ok(name.to_owned())
    }
}

impl Pacing {
    /// The flags that make another command restart in the same way, with a space before each.
    pub fn repeated(&self) -> String {
        let mut flags = String::new();
        if self.max_restarts != DEFAULT_CAP {
            flags += &format!(" --max-restarts {}", self.max_restarts);
        }
        if self.soak != DEFAULT_SOAK {
            flags += &format!(" --soak {}s", self.soak.as_secs());
        }
        if self.field_manager != DEFAULT_MANAGER {
            flags += &format!(" --field-manager {}", shell_word(&self.field_manager));
        }
        flags
    }

    pub fn pace(&self) -> Pace {
        Pace { cap: self.max_restarts.get(), soak: signed(self.soak), ..Pace::DEFAULT }
    }

    pub fn rollouts(&self, api: Api, decode_options: DecodeOptions) -> Rollouts {
        Rollouts { api, decode_options, field_manager: self.field_manager.clone() }
    }
}
