//! Runs Kustomize or Helm: with no shell, no input and no cluster, in a temporary folder, and within limits.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use super::job::RenderFailure;
use super::options::Options;
use crate::check::interrupt;

const MAX_OUTPUT_BYTES: u64 = 256 << 20;
const MAX_MESSAGE_BYTES: u64 = 64 << 10;

pub fn is_installed(program: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}

/// Gives what it printed. `folder` is a temporary one.
pub fn run(mut command: Command, folder: &Path, options: &Options) -> Result<String, RenderFailure> {
    let program = command.get_program().to_string_lossy().into_owned();
    // Files need no thread to drain them, and a grandchild that holds one open does not keep us waiting.
    let (mut output, mut errors) = (tempfile::tempfile_in(folder)?, tempfile::tempfile_in(folder)?);
    command.current_dir(folder).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(errors.try_clone()?);
    command.env("TMPDIR", folder).env("KUBECONFIG", "/dev/null");
    let mut child = command.spawn().map_err(|error| match error.kind() {
        ErrorKind::NotFound => RenderFailure::failed(format!("{program} is not on PATH")),
        _ => RenderFailure::failed(format!("cannot run {program}: {error}")),
    })?;
    let status = wait(&mut child, [&output, &errors], options.timeout).map_err(|reason| {
        let _ = child.kill();
        let _ = child.wait();
        RenderFailure::failed(format!("{program} was stopped, as {reason}"))
    })?;
    if status.success() {
        return Ok(read(&mut output, MAX_OUTPUT_BYTES)?);
    }
    let said = read(&mut errors, MAX_MESSAGE_BYTES)?;
    // Warnings come first.
    let error =
        said.find("Error: ").into_iter().chain(said.find("error: ")).min().map_or(said.trim(), |at| said[at..].trim());
    Err(RenderFailure::failed(if error.is_empty() {
        format!("{program} ended with {status}")
    } else {
        format!("{program}: {error}")
    }))
}

fn wait(child: &mut Child, outputs: [&File; 2], timeout: Duration) -> Result<ExitStatus, String> {
    let started = Instant::now();
    loop {
        let status = child.try_wait().map_err(|error| error.to_string())?;
        if outputs.iter().any(|file| file.metadata().is_ok_and(|metadata| metadata.len() > MAX_OUTPUT_BYTES)) {
            return Err("its output is over the limit of 256 MiB".to_owned());
        }
        if let Some(status) = status {
            return Ok(status);
        }
        if interrupt::is_pending() {
            return Err("secretwire was interrupted".to_owned());
        }
        if started.elapsed() > timeout {
            return Err(format!("it took over {timeout:?}; --render-timeout allows more"));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn read(file: &mut File, limit: u64) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
