//! `-o github`: workflow commands, which GitHub Actions shows on the lines of a pull request.

use crate::check::Remark;
use crate::check::locate::Located;
use crate::model::text::printable;
use crate::report::terminal::emit;

pub fn print(located: &[Located], failures: &[Remark], unchecked: impl IntoIterator<Item = impl AsRef<str>>) {
    for Located { finding, file, line, .. } in located {
        let level = ["notice", "warning", "error"][finding.code.severity() as usize];
        annotate(level, file, *line, finding.code.name(), &format!("{}; {}", super::headline(finding), finding.fix));
    }
    failures.iter().for_each(|failure| annotate("error", &failure.file, failure.line, "unreadable", &failure.message));
    unchecked.into_iter().for_each(|line| emit(&format!("::notice title=not checked::{}\n", data(line.as_ref()))));
}

fn annotate(level: &str, file: &str, line: usize, title: &str, message: &str) {
    let file = data(file).replace(':', "%3A").replace(',', "%2C");
    emit(&format!("::{level} file={file},line={},title={title}::{}\n", line.max(1), data(message)));
}

fn data(text: &str) -> String {
    printable(&text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A"))
}
