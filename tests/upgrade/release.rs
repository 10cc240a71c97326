//! The previous release and the working tree, each as a program and a chart.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::harness::process::run;
use crate::harness::{Cluster, ROOT, secretwire};

const PREVIOUS_COMMIT: &str = "facc524";

/// The previous release's source, from the repository's history.
static SOURCE: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(PREVIOUS_COMMIT);
    fs::create_dir_all(&folder).unwrap();
    let archive = folder.with_extension("tar");
    run(Command::new("git").args(["-C", ROOT, "archive", PREVIOUS_COMMIT, "-o"]).arg(&archive), "").ok();
    run(Command::new("tar").arg("-xf").arg(&archive).arg("-C").arg(&folder), "").ok();
    folder
});

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(ready) = std::env::var_os("SECRETWIRE_RELEASED_BIN") {
        return ready.into();
    }
    let mut cargo = Command::new(env!("CARGO"));
    run(cargo.current_dir(&*SOURCE).args(["build", "--locked", "--bin", "secretwire", "--target-dir", "target"]), "")
        .ok();
    SOURCE.join("target/debug/secretwire")
});

#[derive(Clone, Copy, Debug)]
pub enum Release {
    Previous,
    Current,
}

impl Release {
    pub fn program(self) -> Command {
        match self {
            Self::Current => secretwire(),
            Self::Previous => {
                let mut command = Command::new(&*PROGRAM);
                command.env_clear();
                command
            }
        }
    }

    /// A copy of its chart. With no node there is nothing behind a Service, so the webhooks call a loopback port.
    pub fn chart(self, cluster: &Cluster, port: u16) -> String {
        let root = match self {
            Self::Previous => &SOURCE,
            Self::Current => Path::new(ROOT),
        };
        let copy = cluster.dir.file(&format!("{self:?}"));
        run(Command::new("cp").arg("-R").arg(root.join("manifests/chart")).arg(&copy), "").ok();
        let helpers = format!("{copy}/templates/_helpers.tpl");
        let service = regex::Regex::new(r"service:\n.*\n.*\n +path: (.*)\n +port: 443").unwrap();
        let text = fs::read_to_string(&helpers).unwrap();
        assert!(service.is_match(&text), "{helpers} names the Service in another way");
        fs::write(&helpers, &*service.replace(&text, format!("url: https://127.0.0.1:{port}$1"))).unwrap();
        copy
    }
}
