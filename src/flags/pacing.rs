//! The flags of everything that restarts workloads.

use std::num::NonZeroUsize;
use std::time::Duration;

use crate::cluster::api::Api;
use crate::cluster::rollout::Roller;
use crate::model::resource::object::DecodeOptions;
use crate::model::staleness::Freshness;

#[derive(clap::Args)]
pub struct Pacing {
    /// The most rollouts of ours at one time
    #[arg(long, env = "SECRETWIRE_MAX_RESTARTS", default_value = "2", value_name = "N")]
    max_restarts: NonZeroUsize,
    /// The field manager for our restarts
    #[arg(long, env = "SECRETWIRE_FIELD_MANAGER", default_value = "secretwire", value_name = "NAME", value_parser = manager)]
    pub field_manager: String,
}

fn manager(name: &str) -> Result<String, &'static str> {
    match name {
        _ if name.starts_with("kubectl") => {
            Err("Flux removes the fields of kubectl's managers, which causes a second rollout")
        }
        _ if name.is_empty() || name.len() > 128 => Err("expected 1 to 128 characters"),
        _ => Ok(name.to_owned()),
    }
}

impl Pacing {
    pub fn at_once(&self) -> usize {
        self.max_restarts.get()
    }

    pub fn roller(&self, api: Api, decode_options: DecodeOptions, threshold: Freshness, timeout: Duration) -> Roller {
        Roller { api, decode_options, field_manager: self.field_manager.clone(), threshold, timeout }
    }
}
