//! Kubernetes objects, each decoded into a view that keeps only the fields that some decision needs.

pub mod annotation_source;
pub mod annotations;
pub mod data_keys;
pub mod external_secret;
pub mod id;
pub mod json;
pub mod kind;
pub mod namespaces;
pub mod object;
pub mod other_kind;
pub mod pod;
pub mod pod_health;
pub mod pod_spec;
pub mod producer;
pub mod progress;
pub mod reloader_container;
pub mod remote_key;
pub mod restarter;
pub mod revision;
pub mod rollout_strategy;
pub mod secret;
pub mod selector;
pub mod stamp;
pub mod store;
pub mod variables;
pub mod workload;
