//! `never-matches`: a reload list or an exclude list with an entry that cannot be the name of any object.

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
        let reload_list = wired.maps().read_for(watched).1.get(watched.reload());
        let exclude_list = wired.maps().exclude_list_in(watched, case.cx.reloader_version()).1.get(watched.exclude());
        // An exclude list has plain names, and no regular expressions.
        let excluded = pattern::entries(exclude_list.unwrap_or_default()).find(|entry| !pattern::may_be_a_name(entry));
        let entries = [(watched.reload(), reload_list.and_then(pattern::unmatchable)), (watched.exclude(), excluded)];
        for (annotation, entry) in entries {
            let Some(entry) = entry else { continue };
            let message = format!("{} in {} can never match a name", quote(entry), case.key(annotation));
            let fix = Fix::plain(if entry.contains('/') {
                format!(
                    "remove the namespace from {}, as only objects in the workload's own namespace count",
                    quote(entry)
                )
            } else {
                format!("replace {} with exact names, separated by commas", quote(entry))
            });
            findings.push(Finding::new(&wired.workload.id, Code::NeverMatches, message, fix).at(annotation));
        }
    }
    findings
}
