//! `check --fix`: from findings to changed files, or to a diff.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::check::discover::Source;
use crate::check::locate::Located;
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

/// The sources that were written get their new text.
pub fn run(sources: &mut [Source], located: &[Located], dry_run: bool) -> Fixes {
    let mut fixes = Fixes::default();
    for group in located.chunk_by(|a, b| a.source == b.source) {
        let source = &mut sources[group[0].source];
        let by_ordinal: std::collections::BTreeMap<_, _> = group
            .iter()
            .filter_map(|each| Some((each.addition.as_ref()?.ordinal, (each.addition.clone()?, each.location.line))))
            .collect();
        let additions: Vec<Addition> = by_ordinal.values().map(|(addition, _)| addition.clone()).collect();
        if additions.is_empty() {
            continue;
        }
        let fixed = fix::apply(&source.text, &additions);
        fixes.refused.extend(fixed.refused.iter().map(|(addition, reason)| Remark {
            file: source.name.clone(),
            line: by_ordinal[&addition.ordinal].1,
            message: format!("add {} yourself, as {reason}", addition.key),
        }));
        let added = additions.len() - fixed.refused.len();
        let bytes = source.encoding.encode(&source.text).zip(source.encoding.encode(&fixed.text));
        match (&source.path, bytes) {
            _ if added == 0 => continue,
            (_, None) => fixes
                .refused
                .push(source.remark(None, "it is not valid Unicode, so writing it would change other bytes")),
            (_, Some(_)) if dry_run => {
                fixes.diff += &diff(&source.name, &source.text, &fixed.text);
                fixes.added += added;
            }
            (None, _) => {
                fixes.failures.push(source.remark(None, "a stream cannot be fixed in place; --dry-run shows the diff"))
            }
            (Some(path), Some((old, new))) => match replace(path, &old, &new) {
                Ok(()) => {
                    source.replace_text(fixed.text);
                    fixes.added += added;
                }
                Err(error) => fixes.failures.push(source.remark(None, format!("cannot write it: {error}"))),
            },
        }
    }
    fixes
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
    let is_sensitive = ["STAKATER_", "data-hash", "last-reloaded-from"].iter().any(|word| old.contains(word))
        || (old.contains("ExternalSecret") && old.contains("target") && old.contains("data"))
        || old.match_indices("Secret").any(|(at, _)| {
            !old[..at].ends_with(|c: char| c.is_ascii_alphanumeric())
                && !old[at + 6..].starts_with(|c: char| c.is_ascii_alphanumeric() && c != 'L')
        });
    let lines = similar::TextDiff::from_lines(old, new);
    let mut out = format!("--- a/{0}\n+++ b/{0}\n", printable(name));
    for hunk in lines.unified_diff().context_radius(if is_sensitive { 0 } else { 3 }).iter_hunks() {
        let is_bare =
            |line: &str| line.split_once(':').is_none_or(|(_, value)| ["", "{}", "null", "~"].contains(&value.trim()));
        let may_show_data = |line: &str| line.contains(',') || !is_bare(line);
        if is_sensitive
            && hunk
                .iter_changes()
                .any(|change| change.tag() == similar::ChangeTag::Delete && may_show_data(change.value()))
        {
            out += &format!("{} not shown, as the line may hold a Secret's data\n", hunk.header());
        } else {
            out.extend(hunk.to_string().split_inclusive('\n').map(harmless));
        }
    }
    out + "\n"
}

/// Tabs and line endings are kept, so that the diff applies.
fn harmless(line: &str) -> String {
    let body = line.strip_suffix("\r\n").or(line.strip_suffix('\n')).unwrap_or(line);
    body.split('\t').map(printable).collect::<Vec<_>>().join("\t") + &line[body.len()..]
}
