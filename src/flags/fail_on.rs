//! `--fail-on` and `--strict`

use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::model::findings::code::Severity;
use crate::model::findings::finding::Finding;
use crate::model::text::count;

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
    /// Exit 2 if anything is listed under "Not checked"
    #[arg(long)]
    strict: bool,
}

impl FailOn {
    /// `unchecked` is the number of things that could not be checked.
    pub fn status<'a>(&self, findings: impl IntoIterator<Item = &'a Finding>, unchecked: usize) -> Result<ExitCode> {
        ensure!(!self.strict || unchecked == 0, "{} went unchecked, and --strict was given", count(unchecked, "thing"));
        let least = match self.fail_on {
            Threshold::Error => Severity::Error,
            Threshold::Warning => Severity::Warning,
            Threshold::Note => Severity::Note,
            Threshold::Never => return Ok(ExitCode::SUCCESS),
        };
        Ok(ExitCode::from(u8::from(findings.into_iter().any(|finding| finding.code.severity() >= least))))
    }
}
