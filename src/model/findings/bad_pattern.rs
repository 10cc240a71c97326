//! `bad-pattern`: a reload list with an entry that Go cannot compile. That crashes older Reloaders for everyone, so
//! opting out of restarts does not excuse it.

use super::case::Case;
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use crate::model::reloader::pattern;
use crate::model::reloader::rules::WatchedType;
use crate::model::text::quote;

pub fn check(case: &Case) -> Vec<Finding> {
    let Some(wired) = &case.wired else { return Vec::new() };
    let mut findings = Vec::new();
    for watched in WatchedType::ALL {
        let (_, annotations) = wired.maps().read_for(watched);
        let Some(entry) = annotations.get(watched.reload()).and_then(pattern::invalid) else { continue };
        let key = case.key(watched.reload());
        let harm = if case.cx.reloader_version().crashes_on_bad_pattern() {
            "which crashes Reloader"
        } else {
            "so Reloader skips it"
        };
        let message = format!("{} in {key} is not a valid regular expression, {harm}", quote(entry));
        let fix = Fix::plain(format!("correct the regular expression {} in {key}", quote(entry)));
        findings.push(Finding::new(&wired.workload.id, Code::BadPattern, message, fix).at(watched.reload()));
    }
    findings
}
