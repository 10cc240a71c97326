//! The arguments that commands share.

pub mod cluster;
pub mod connection;
pub mod consent;
pub mod coverage;
pub mod fail_on;
pub mod inherited;
pub mod old_values;
pub mod pacing;
pub mod record_file;
pub mod resource;
pub mod secret_query;
pub mod value_file;
pub mod values;
