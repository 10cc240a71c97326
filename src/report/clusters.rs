//! One command's reports on several clusters, side by side.

use super::text::{self, Page};
use super::wait::in_context;
use super::{Details, Format, Report, Status};
use crate::model::text::count;

pub struct ClusterReport {
    pub context: String,
    /// The error is why the cluster could not be read.
    pub report: Result<Report, String>,
}

/// The exit status is the worst, and a cluster that could not be read makes it an error.
pub fn combine(clusters: Vec<ClusterReport>, format: Format) -> Report {
    let (mut unchecked, mut worst) = (Vec::new(), super::Exit::default());
    for ClusterReport { context, report } in &clusters {
        let exit = match report {
            Ok(report) => report.exit.clone(),
            Err(cause) => {
                unchecked.push(in_context(context, format!("everything: {cause}")));
                Status::Error.because(format!("cannot read context {context}: {cause}"))
            }
        };
        if exit.status > worst.status {
            worst = exit;
        }
    }
    let report = Report::without_findings(Details::Clusters(clusters));
    Report { unchecked: unchecked.into_iter().collect(), ..report }.in_format(format).with_exit(worst)
}

pub(super) fn render(page: &mut Page, clusters: &[ClusterReport]) {
    for ClusterReport { context, report } in clusters {
        page.end_paragraph();
        page.line(format!("=== Context {context}"));
        match report {
            Ok(report) => text::render_details(page, report),
            Err(cause) => page.paragraph("", "  ", format!("Not checked: {cause}")),
        }
    }
    page.end_paragraph();
    page.line(format!("In {}", count(clusters.len(), "context")));
    for ClusterReport { context, report } in clusters {
        page.paragraph(
            "  ",
            "    ",
            format!("{context}: {}", report.as_ref().map_or("not checked".to_owned(), Report::totals)),
        );
    }
}
