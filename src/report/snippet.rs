//! Findings in files, in the manner of rustc.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use super::table::use_colour;
use crate::check::locate::Located;
use crate::model::findings::code::Severity;
use crate::model::text::printable;
use crate::parallel;
use crate::report::terminal::emit;

pub fn print(located: &[Located]) {
    let renderer = if use_colour() { Renderer::styled() } else { Renderer::plain() }.term_width(400);
    let render = |Located { finding, file, line, column, excerpt, highlight, .. }: &Located| {
        let level = match finding.code.severity() {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
            Severity::Note => Level::NOTE,
        };
        let snippet = Snippet::source(excerpt).line_start(*line).path(printable(file));
        let title = level.primary_title(printable(&super::headline(finding))).id(finding.code.name());
        let group = title.element(snippet.annotation(AnnotationKind::Primary.span(highlight.clone())));
        let text = renderer.render(&[group.element(Level::HELP.message(printable(&finding.fix.to_string())))]);
        // The renderer takes the column from the excerpt, which leaves out the rest of its line.
        let place = format!("{}:{line}", printable(file));
        let in_file = column.map_or(place.clone(), |column| format!("{place}:{column}"));
        text.replacen(&format!("{place}:{}", highlight.start + 1), &in_file, 1) + "\n\n"
    };
    emit(&parallel::map(located.iter().collect(), render).concat());
}
