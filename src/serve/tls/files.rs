//! A certificate from `tls.crt` and `tls.key`. The files are polled, because the kubelet replaces them by swapping
//! a symbolic link, which file watchers are apt to miss.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::issue::CertificateAndKey;
use super::serving::Serving;
use crate::serve::metrics::Metrics;

const POLL: Duration = Duration::from_secs(1);

/// Loads the pair now, and gives the task that keeps it up to date.
pub fn follow(dir: PathBuf, serving: Arc<Serving>, metrics: Arc<Metrics>) -> Result<impl Future<Output = ()>> {
    let mut loaded = None;
    refresh(&dir, &serving, &mut loaded)?;
    Ok(async move {
        let mut complaint = None;
        loop {
            tokio::time::sleep(POLL).await;
            let error = refresh(&dir, &serving, &mut loaded).err().map(|error| format!("{error:#}"));
            if error.is_some() {
                metrics.certificate_errors.inc();
                if error != complaint {
                    tracing::warn!(error, "keeping the last good certificate");
                }
            }
            complaint = error;
        }
    })
}

fn refresh(dir: &Path, serving: &Serving, loaded: &mut Option<CertificateAndKey>) -> Result<()> {
    let read = |name| {
        let path = dir.join(name);
        std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
    };
    let pair = CertificateAndKey { certificate: read("tls.crt")?, key: read("tls.key")? };
    if loaded.as_ref() != Some(&pair) {
        serving.load(&pair).with_context(|| format!("cannot use tls.crt and tls.key in {}", dir.display()))?;
        *loaded = Some(pair);
    }
    Ok(())
}
