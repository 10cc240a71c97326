//! `immutable-secret`: a managed Secret that can get new data only by being deleted and made again.

use super::case::Case;
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;

/// Its subject is the ExternalSecret that asks for an immutable Secret, else the Secret.
pub fn check(case: &Case) -> Vec<Finding> {
    let Some(source) = &case.secret_source else { return Vec::new() };
    let secret = source.secret;
    let is_subject = match case.writer() {
        Some((writer, _)) => writer.immutable,
        None => secret.is_immutable() && !secret.writers.iter().any(|writer| writer.immutable),
    };
    if !is_subject || !case.cx.is_managed(secret) {
        return Vec::new();
    }
    let message = format!(
        "Secret {} is immutable, so a rotation must delete it; Reloader does not react to that, and a rolling restart may \
         deliver the old data",
        secret.name
    );
    vec![Finding::new(source.id, Code::ImmutableSecret, message, Fix::AvoidImmutable).about(&secret.name)]
}
