//! `check --fix`: from findings to changed files, or to a diff.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::check::discover::{GivenPaths, SourceFile};
use crate::check::interrupt;
use crate::check::locate::LocatedFinding;
use crate::model::text::printable;
use crate::yaml::fix::{self, Addition};
use crate::yaml::location::Remark;

#[derive(Default)]
pub struct Fixes {
    pub added: usize,
    pub refused: Vec<Remark>,
    pub failures: Vec<Remark>,
    /// Only for a dry run.
    pub diff: String,
}

/// The files that were written get their new text.
pub fn run(files: &mut [SourceFile], findings: &[LocatedFinding], given: &GivenPaths, dry_run: bool) -> Fixes {
    let mut fixes = Fixes::default();
    for in_file in findings.chunk_by(|a, b| a.file == b.file) {
        let file = &mut files[in_file[0].file];
        let Some(Edit { text, added }) = fixes.edit(file, in_file) else { continue };
        let (Some(old), Some(new)) = (file.encoding.encode(&file.text), file.encoding.encode(&text)) else {
            fixes.refused.push(file.remark(None, "it is not valid Unicode, so writing it would change other bytes"));
            continue;
        };
        if file.path.as_ref().is_some_and(|path| !given.contains(path)) {
            fixes.refused.push(file.remark(None, "it is a link to a file outside the paths to check"));
            continue;
        }
        if dry_run {
            fixes.diff += &diff(&file.name, &file.text, &text);
            fixes.added += added;
            continue;
        }
        let Some(path) = &file.path else {
            fixes.failures.push(file.remark(None, "a stream cannot be fixed in place; --dry-run shows the diff"));
            continue;
        };
        match interrupt::hold_back(|| replace(path, &old, &new)) {
            Ok(()) => {
                file.replace_text(text);
                fixes.added += added;
            }
            Err(error) => fixes.failures.push(file.remark(None, format!("cannot write it: {error}"))),
        }
    }
    fixes
}

/// A file's new text, and how many annotations it has gained.
struct Edit {
    text: String,
    added: usize,
}

impl Fixes {
    fn refuse(&mut self, file: &SourceFile, line: usize, addition: &Addition, reason: &str) {
        let message = format!("{} was not added, as {reason}", addition.key);
        let remark = Remark { file: file.name.clone(), line, message };
        if self.refused.last() != Some(&remark) {
            self.refused.push(remark);
        }
    }

    /// `None` when nothing can be added. What has to be added by hand is noted.
    fn edit(&mut self, file: &SourceFile, findings: &[LocatedFinding]) -> Option<Edit> {
        // A workload has a finding for each of its Secrets, and one annotation mends them all.
        let mut by_object = BTreeMap::new();
        for finding in findings {
            let (Some(addition), line) = (&finding.addition, finding.location.line) else { continue };
            match finding.obstacle {
                Some(reason) => self.refuse(file, line, addition, reason),
                None => drop(by_object.insert(addition.ordinal, (addition, line))),
            }
        }
        if by_object.is_empty() {
            return None;
        }
        let additions: Vec<_> = by_object.values().map(|&(addition, _)| addition.clone()).collect();
        let fixed = fix::apply(&file.text, &additions);
        for (addition, reason) in &fixed.refused {
            let (_, line) = by_object[&addition.ordinal];
            self.refuse(file, line, addition, reason);
        }
        let added = additions.len() - fixed.refused.len();
        (added > 0).then_some(Edit { text: fixed.text, added })
    }
}

/// Writes beside the file and renames, so that a crash leaves the old file or the new one.
fn replace(path: &Path, old: &[u8], new: &[u8]) -> io::Result<()> {
    let metadata = fs::metadata(path)?;
    if metadata.permissions().readonly() {
        return Err(io::Error::other("it is read-only"));
    }
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(new)?;
    // Only root may give a file away, and anyone else is about to own it anyway.
    let _ = std::os::unix::fs::fchown(draft.as_file(), Some(metadata.uid()), Some(metadata.gid()));
    draft.as_file().set_permissions(metadata.permissions())?;
    draft.as_file().sync_all()?;
    if fs::read(path)? != old {
        return Err(io::Error::other("it changed while it was being checked"));
    }
    draft.persist(path).map(drop).map_err(|error| error.error)
}

/// A file that may hold a Secret's data, or a digest of it, gets no lines of context, and shows no old line that could.
fn diff(name: &str, old: &str, new: &str) -> String {
    let is_sensitive = may_hold_secret_data(old);
    let lines = similar::TextDiff::from_lines(old, new);
    let mut out = format!("--- a/{0}\n+++ b/{0}\n", printable(name));
    for hunk in lines.unified_diff().context_radius(if is_sensitive { 0 } else { 3 }).iter_hunks() {
        let mut old_lines = hunk.iter_changes().filter(|change| change.tag() == similar::ChangeTag::Delete);
        if is_sensitive && old_lines.any(|line| has_a_value(line.value())) {
            out += &format!("{} not shown, as the line may hold a Secret's data\n", hunk.header());
        } else {
            out.extend(hunk.to_string().split_inclusive('\n').map(harmless));
        }
    }
    out + "\n"
}

fn may_hold_secret_data(text: &str) -> bool {
    let has_digest = ["STAKATER_", "data-hash", "last-reloaded-from"].iter().any(|word| text.contains(word));
    let has_template_data = ["ExternalSecret", "target", "data"].iter().all(|word| text.contains(word));
    let has_secret =
        text.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| matches!(word, "Secret" | "SecretList"));
    has_digest || has_template_data || has_secret
}

fn has_a_value(line: &str) -> bool {
    let value = line.split_once(':').map_or("", |(_, value)| value.trim());
    line.contains(',') || !matches!(value, "" | "{}" | "null" | "~")
}

/// Tabs and line endings are kept, so that the diff applies.
fn harmless(line: &str) -> String {
    let body = line.strip_suffix("\r\n").or(line.strip_suffix('\n')).unwrap_or(line);
    body.split('\t').map(printable).collect::<Vec<_>>().join("\t") + &line[body.len()..]
}
