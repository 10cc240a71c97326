//! The two listeners of `serve`: HTTPS for the API server, and plain HTTP for probes and metrics.

mod body;
mod connections;
pub mod listen;
pub mod ops;
pub mod routes;
pub mod shutdown;
