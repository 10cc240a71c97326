//! Findings in files, in the manner of rustc.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use rayon::prelude::*;

use super::text::Page;
use super::{Colour, Report, ReportedFinding, headline};
use crate::model::findings::code::Severity;
use crate::model::text::printable;
use crate::yaml::location::Location;

pub(super) fn render(page: &mut Page, report: &Report) {
    let renderer = match page.colour {
        Colour::On => Renderer::styled(),
        Colour::Off => Renderer::plain(),
    };
    let renderer = renderer.term_width(400);
    let snippets: Vec<_> = report.findings.par_iter().map(|finding| snippet(&renderer, finding)).collect();
    for snippet in snippets {
        page.verbatim(&snippet);
        page.verbatim("\n\n");
    }
}

fn snippet(renderer: &Renderer, reported: &ReportedFinding) -> String {
    let ReportedFinding { finding, location } = reported;
    let level = match finding.severity() {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Note => Level::NOTE,
    };
    let title = level.primary_title(printable(&headline(finding))).id(finding.code.name());
    let help = Level::HELP.message(printable(&finding.fix.to_string()));
    let Some(Location { file, line, column, excerpt, highlight, .. }) = location else {
        return renderer.render(&[title.element(help)]);
    };
    let file = printable(file);
    let underline = AnnotationKind::Primary.span(highlight.clone());
    let source = Snippet::source(excerpt).line_start(*line).path(&file).annotation(underline);
    let note = reported.rendered_by().map(|words| Level::NOTE.message(printable(&words)));
    let text = renderer.render(&[title.element(source).elements(note).element(help)]);

    // The renderer takes the column from the excerpt, which leaves out the rest of its line.
    let in_excerpt = format!("{file}:{line}:{}", highlight.start + 1);
    let in_file = match column {
        Some(column) => format!("{file}:{line}:{column}"),
        None => format!("{file}:{line}"),
    };
    text.replacen(&in_excerpt, &in_file, 1)
}
