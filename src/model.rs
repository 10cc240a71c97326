//! Every decision that secretwire makes. Nothing here reads a clock, a file or a cluster: the other folders fetch
//! objects, call this one, and carry out what it returns.
//!
//! Each module uses only those above it:
//!
//! ```text
//! text         how counts, spans and lists are worded
//! resource     what we keep of each Kubernetes object
//! reloader     Reloader's rules, and its installations
//! policy       what the flags and the namespace labels ask for
//! index        which workloads, pods and ExternalSecrets go with a Secret
//! pairing      does Reloader restart this workload for this Secret?
//! wiring       which annotations do we add or take off?
//! effect       what does a rotation do to this workload?
//! staleness    what does each container hold?
//! credential   which Secrets and keys hold one credential?
//! findings     what is wrong, and what is the fix?
//! restart      who restarts next?
//! admission    the patch, the warnings, the denial
//! answers      what `audit`, `explain`, `wait` and `serve` have to say
//! ```

pub mod admission;
pub mod answers;
pub mod credential;
pub mod effect;
pub mod findings;
pub mod index;
pub mod pairing;
pub mod policy;
pub mod reloader;
pub mod resource;
pub mod restart;
pub mod staleness;
pub mod text;
pub mod wiring;

#[cfg(test)]
pub mod fixture;
