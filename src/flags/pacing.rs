//! The flags of everything that restarts workloads.

use std::num::NonZeroUsize;
use std::time::Duration;

use jiff::SignedDuration;

use crate::cluster::api::Api;
use crate::cluster::rollout::Restarter;
use crate::model::resource::object::DecodeOptions;
use crate::model::restart::fleet::Limits;
use crate::model::text::shell_word;

const DEFAULT_CAP: NonZeroUsize = NonZeroUsize::new(2).unwrap();
const DEFAULT_MANAGER: &str = "secretwire";

#[derive(clap::Args)]
pub struct Pacing {
    /// The most rollouts of ours at one time
    #[arg(long, env = "SECRETWIRE_MAX_RESTARTS", default_value_t = DEFAULT_CAP, value_name = "N")]
    max_restarts: NonZeroUsize,
    /// The field manager for our restarts
    #[arg(long, env = "SECRETWIRE_FIELD_MANAGER", default_value = DEFAULT_MANAGER, value_name = "NAME", value_parser = manager)]
    pub field_manager: String,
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
    pub fn cap(&self) -> usize {
        self.max_restarts.get()
    }

    /// The flags that make another command restart in the same way, with a space before each.
    pub fn repeated(&self) -> String {
        let mut flags = String::new();
        if self.max_restarts != DEFAULT_CAP {
            flags += &format!(" --max-restarts {}", self.max_restarts);
        }
        if self.field_manager != DEFAULT_MANAGER {
            flags += &format!(" --field-manager {}", shell_word(&self.field_manager));
        }
        flags
    }

    pub fn limits(&self, timeout: Duration) -> Limits {
        Limits { cap: self.cap(), timeout: timeout.try_into().unwrap_or(SignedDuration::MAX) }
    }

    pub fn restarter(&self, api: Api, decode_options: DecodeOptions) -> Restarter {
        Restarter { api, decode_options, field_manager: self.field_manager.clone() }
    }
}
