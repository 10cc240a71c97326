//! `--fail-on`

use std::process::ExitCode;

use crate::model::findings::code::Severity;
use crate::model::findings::finding::Finding;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Threshold {
    Error,
    Warning,
    Note,
    Never,
}

#[derive(clap::Args)]
pub struct FailOn {
    /// Exit 1 for a finding of this severity or a higher one
    #[arg(long, default_value = "error", value_name = "SEVERITY")]
    fail_on: Threshold,
}

impl FailOn {
    pub fn status<'a>(&self, findings: impl IntoIterator<Item = &'a Finding>) -> ExitCode {
        let least = match self.fail_on {
            Threshold::Error => Severity::Error,
            Threshold::Warning => Severity::Warning,
            Threshold::Note => Severity::Note,
            Threshold::Never => return ExitCode::SUCCESS,
        };
        ExitCode::from(u8::from(findings.into_iter().any(|finding| finding.code.severity() >= least)))
    }
}
