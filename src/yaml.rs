//! YAML and JSON as kubectl reads them, with the position of everything, and edits that leave all else untouched.
//!
//! ```text
//! bytes ─ encoding ─> text ─ read (json | libyaml) ─> Node ─> views, positions, fix
//! ```

mod build;
pub mod encoding;
pub mod fix;
mod json;
mod libyaml;
pub mod location;
pub mod node;
pub mod read;

#[cfg(test)]
mod tests;
