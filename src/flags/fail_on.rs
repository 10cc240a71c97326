//! `--fail-on` and `--strict`

use crate::model::findings::code::Severity;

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
    pub strict: bool,
}

impl FailOn {
    /// The least severity that fails the command. `None` when no finding does.
    pub fn least_severity(&self) -> Option<Severity> {
        match self.fail_on {
            Threshold::Error => Some(Severity::Error),
            Threshold::Warning => Some(Severity::Warning),
            Threshold::Note => Some(Severity::Note),
            Threshold::Never => None,
        }
    }
}
