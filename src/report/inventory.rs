//! `inventory`'s part of a report, as text and as CSV.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::text::Page;
use super::wait::in_context;
use super::{Details, Origin, Report, Status};
use crate::model::answers::inventory::{self, Inventory, Row};
use crate::model::text::{count, printable, some_of, span};

pub struct InventoryReport {
    pub rows: Vec<Row>,
    /// One for each cluster that could be read.
    pub origins: Vec<Origin>,
    pub max_age: Option<SignedDuration>,
    pub now: Timestamp,
}

/// A context's name, and what was read there or why nothing was.
pub type ClusterInventory = (String, Result<(Origin, Inventory), String>);

impl InventoryReport {
    pub fn of(clusters: Vec<ClusterInventory>, max_age: Option<SignedDuration>, strict: bool) -> Report {
        let (mut rows, mut origins, mut unchecked, mut failure) = (Vec::new(), Vec::new(), BTreeSet::new(), None);
        let is_alone = clusters.len() == 1;
        for (cluster, (context, result)) in clusters.into_iter().enumerate() {
            let name = if is_alone { "" } else { &context };
            match result {
                Ok((origin, inventory)) => {
                    origins.push(origin);
                    unchecked.extend(inventory.unchecked.iter().map(|line| in_context(name, line)));
                    rows.extend(inventory.rows.into_iter().map(|mut row| {
                        row.context = name.into();
                        row.ancestors.iter_mut().for_each(|source| source.cluster = cluster);
                        row
                    }));
                }
                Err(cause) => {
                    unchecked.insert(in_context(name, format!("everything: {cause}")));
                    failure = Some(Status::Error.because(format!("cannot read context {context}: {cause}")));
                }
            }
        }
        let is_too_old = rows.iter().any(|row| row.too_old == Some(true));
        let (origin, now) =
            (origins.first().filter(|_| is_alone).cloned(), origins.iter().map(|origin| origin.generated_at).max());
        let inventory = Self { rows: inventory::in_order(rows), origins, max_age, now: now.unwrap_or_default() };
        let report = Report { origin, unchecked, ..Report::without_findings(Details::Inventory(inventory)) }
            .failing_on(None, strict);
        match failure {
            Some(exit) => report.with_exit(exit),
            None if is_too_old && report.exit.status == Status::Success => report.with_exit(Status::Failure),
            None => report,
        }
    }

    /// Such as "3d4h", or for a bound "at least 3d4h".
    pub(super) fn age(&self, row: &Row) -> String {
        match row.last_change.map(|time| span(self.now.duration_since(time))) {
            Some(age) if row.change_proven => age,
            Some(age) => format!("at least {age}"),
            None => "unknown".to_owned(),
        }
    }

    pub(super) fn last_line(&self) -> String {
        let place = match &self.origins[..] {
            [only] => format!("{}, for --secrets {}", only.scope.place(), only.scope.secrets.join(",")),
            several => count(several.len(), "context"),
        };
        let with = |verdict| self.rows.iter().filter(|row| row.too_old == verdict).count();
        let against_limit = self
            .max_age
            .map(|limit| format!("; {} older than {}, {} of unknown age", with(Some(true)), span(limit), with(None)));
        format!("{} in {place}{}.", count(self.rows.len(), "managed Secret"), against_limit.unwrap_or_default())
    }
}

pub(super) fn name(row: &Row) -> String {
    in_context(&row.context, format!("{}/{}", row.namespace, row.name))
}

pub(super) fn consumers(row: &Row) -> impl Iterator<Item = String> {
    row.consumers.iter().map(|id| format!("{}/{}", id.kind, id.name))
}

pub(super) fn pods(row: &Row) -> String {
    let pods = row.pods.map_or("pods not checked".to_owned(), |pods| count(pods, "pod"));
    let behind = row.pods_behind.filter(|&behind| behind > 0).map(|behind| format!("{behind} with old data"));
    let ending = row.pods_expire_at.map(|time| format!("some may have an older certificate that expires at {time}"));
    Vec::from_iter([Some(pods), behind, ending].into_iter().flatten()).join(", ")
}

pub(super) fn render(page: &mut Page, report: &Report, inventory: &InventoryReport) {
    let width = inventory.rows.iter().map(|row| inventory.age(row).len()).max().unwrap_or(0);
    let indent = " ".repeat(width + 4);
    for credential in inventory.rows.chunk_by(|a, b| a.credential == b.credential) {
        page.end_paragraph();
        let sources = BTreeSet::from_iter(credential.iter().flat_map(|row| &row.sources));
        page.paragraph(
            "",
            "  ",
            if sources.is_empty() { "From no known source".to_owned() } else { format!("From {}", some_of(sources)) },
        );
        for row in credential {
            let mut facts = Vec::from_iter((row.too_old == Some(true)).then(|| "too old".to_owned()));
            facts.extend(row.lags.then(|| "lacks the newest value".to_owned()));
            facts.push(if row.consumers.is_empty() {
                "no consumer was found".to_owned()
            } else {
                format!("{} ({})", some_of(consumers(row)), pods(row))
            });
            facts.extend(row.expires_at.map(|time| format!("its certificate is valid until {time}")));
            page.paragraph(
                &format!("  {:>width$}  ", inventory.age(row)),
                &indent,
                format!("{}: {}", name(row), facts.join("; ")),
            );
        }
    }
    page.section("Not checked", &report.unchecked);
    page.end_paragraph();
    page.paragraph("", "", inventory.last_line());
}

const COLUMNS: [&str; 13] = [
    "context",
    "namespace",
    "name",
    "credential",
    "sources",
    "last_change",
    "change_proven",
    "too_old",
    "consumers",
    "pods",
    "pods_behind",
    "expires_at",
    "pods_expire_at",
];

pub(super) fn csv(inventory: &InventoryReport) -> String {
    const IN_MEMORY: &str = "rows of one length can be written to memory";
    let only_context = inventory.origins.first().map_or("", |origin| &origin.context);
    let mut writer = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::NonNumeric)
        .terminator(csv::Terminator::CRLF)
        .from_writer(Vec::new());
    writer.write_record(COLUMNS).expect(IN_MEMORY);
    for row in &inventory.rows {
        let cells = (
            cell(if row.context.is_empty() { only_context } else { &row.context }),
            cell(&row.namespace),
            cell(&row.name),
            row.credential,
            cell(&row.sources.join("; ")),
            row.last_change,
            row.change_proven,
            row.too_old,
            cell(&Vec::from_iter(consumers(row)).join("; ")),
            row.pods,
            row.pods_behind,
            row.expires_at,
            row.pods_expire_at,
        );
        writer.serialize(cells).expect(IN_MEMORY);
    }
    String::from_utf8_lossy(&writer.into_inner().expect(IN_MEMORY)).into_owned()
}

/// A spreadsheet takes a cell for a formula or a number by how it begins, even in quotes, unless an apostrophe is first.
/// One that splits at semicolons pays no heed to our quotes, so a cell may begin after each semicolon too.
fn cell(text: &str) -> String {
    let guarded = |part: &str| {
        let is_risky = part.trim_start().starts_with(|first: char| !first.is_alphabetic());
        if is_risky { format!("'{part}") } else { part.to_owned() }
    };
    Vec::from_iter(printable(text).split(';').map(guarded)).join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_stays_text() {
        let cells = ["db", "", "=1+1", " @x", "1e5", "a\r\nb"].map(cell);
        assert_eq!(cells[..5], ["db", "", "'=1+1", "' @x", "'1e5"]);
        assert!(!cells[5].contains(['\r', '\n']));
        let lists = ["a;=1+1", "a; +1", "a;\"=1", "a; b"].map(cell);
        assert_eq!(lists, ["a;'=1+1", "a;' +1", "a;'\"=1", "a; b"]);
    }
}
