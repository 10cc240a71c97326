//! `secretwire certs`

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};

use crate::report::terminal::say;
use crate::serve::tls::issue::{CertificateAndKey, parse_host};

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write to
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// A DNS name or IP address that the webhook is called by
    #[arg(long, required = true, num_args = 1.., value_delimiter = ',', value_name = "NAME", value_parser = parse_host)]
    host: Vec<String>,
    /// How long the certificates are valid
    #[arg(long, default_value_t = 365, value_parser = clap::value_parser!(u16).range(1..=3650))]
    days: u16,
    /// Replace files that are already there
    #[arg(long)]
    force: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let now = Timestamp::now();
    let ca = CertificateAndKey::new_ca(now, SignedDuration::from_hours(24 * i64::from(args.days)))?;
    let leaf = ca.issue(&args.host, now)?;
    let files =
        [("ca.crt", &ca.certificate, 0o644), ("tls.crt", &leaf.certificate, 0o644), ("tls.key", &leaf.key, 0o600)];
    for (name, ..) in files {
        let path = args.out.join(name);
        if path.exists() && !args.force {
            bail!("{} exists, and may be in use; pass --force to replace it", path.display());
        }
    }
    fs::create_dir_all(&args.out).with_context(|| format!("cannot create {}", args.out.display()))?;
    for (name, text, mode) in files {
        let path = args.out.join(name);
        write(&path, text, mode).with_context(|| format!("cannot write {}", path.display()))?;
    }
    say!("Wrote ca.crt, tls.crt and tls.key to {} for {}", args.out.display(), args.host.join(", "));
    Ok(ExitCode::SUCCESS)
}

/// Writes beside the file and renames, so that a running `serve` never reads half of one.
fn write(path: &Path, text: &str, mode: u32) -> std::io::Result<()> {
    let draft = path.with_extension(format!("{}.tmp", std::process::id()));
    OpenOptions::new().write(true).create_new(true).mode(mode).open(&draft)?.write_all(text.as_bytes())?;
    fs::rename(draft, path)
}
