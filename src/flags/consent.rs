//! Asking before a write.

use std::io::{BufRead, BufReader, IsTerminal, Read, Write};

use anyhow::{Context, Result, bail};

#[derive(clap::Args)]
#[command(next_help_heading = "Writing")]
pub struct Consent {
    /// Show what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask first
    #[arg(short, long)]
    pub yes: bool,
}

impl Consent {
    /// Asks only on a terminal. A refusal is an error, so that a script does not go on as if the job were done.
    pub fn ask(&self, question: &str) -> Result<()> {
        // Standard input may be carrying a Secret's new value.
        let is_attended = !self.yes && (std::io::stdin().is_terminal() || std::io::stderr().is_terminal());
        let terminal: Box<dyn Read> = match std::fs::File::open("/dev/tty") {
            _ if is_attended && std::io::stdin().is_terminal() => Box::new(std::io::stdin()),
            Ok(terminal) if is_attended => Box::new(terminal),
            _ => return Ok(()),
        };
        write!(std::io::stderr(), "{question} [y/N] ")
            .context("cannot ask for consent; pass --yes to go on without")?;
        let mut answer = String::new();
        BufReader::new(terminal).read_line(&mut answer)?;
        if !["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
            bail!("cancelled; nothing was changed");
        }
        Ok(())
    }
}
