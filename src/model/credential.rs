//! People rotate and revoke credentials, and one credential is usually in several Secrets. Everything after wiring
//! asks one question of it, and gets its answer from `status`.
//!
//! ```text
//! feeds, source ─> key ─> graph ─┬─> lag     is a key old?              ─┬─> status
//!                   values ──────┤   trials  does the new value work?   ─┘
//!                     ^          └─> follow  the Secrets that a user's question (`secrets`) leads to
//!       decode ─> search <─ password
//! ```

pub mod decode;
pub mod feeds;
pub mod follow;
pub mod graph;
pub mod key;
pub mod lag;
pub mod password;
pub mod search;
pub mod secrets;
pub mod source;
pub mod status;
pub mod trials;
pub mod values;

#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use self::values::Values;
use crate::model::index::Index;
use crate::model::resource::id::Id;

/// One cluster, as it has been read.
#[derive(Clone, Copy)]
pub struct ClusterView<'a> {
    pub index: &'a Index,
    pub values: &'a Values,
    /// The API server's address.
    pub address: &'a str,
    /// Its name in the kubeconfig, where a command reads several clusters. Otherwise empty.
    pub context: &'a str,
}

/// A Secret, with its cluster's place in the list of clusters.
pub type SecretIn = (usize, Id);

impl<'a> ClusterView<'a> {
    /// With no values.
    pub fn of(index: &'a Index) -> Self {
        static NO_VALUES: LazyLock<Values> = LazyLock::new(Values::default);
        Self { index, values: &NO_VALUES, address: "", context: "" }
    }
}
