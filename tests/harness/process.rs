//! Child processes and scratch folders that do not outlive us, however we end.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

/// Set for a program that stands in for the `secretwire` binary by calling `secretwire::run`.
pub const AS_SECRETWIRE: &str = "RUN_AS_SECRETWIRE";

/// The program under test, with none of the user's own settings.
pub fn secretwire() -> Command {
    let mut command = match option_env!("CARGO_BIN_EXE_secretwire") {
        Some(path) => Command::new(path),
        None => Command::new(std::env::current_exe().unwrap()),
    };
    command.env_clear().env(AS_SECRETWIRE, "1").env("KUBECONFIG", "/nonexistent").arg0("secretwire");
    // A test of the soak passes its own.
    command.env("SECRETWIRE_SOAK", "0s");
    command
}

/// Runs a script when our end of its input closes, which it does even if we are killed.
fn janitor(script: &str, argument: impl AsRef<std::ffi::OsStr>) -> Child {
    let mut sh = Command::new("sh");
    sh.args(["-c", &format!("read -r _; {script}"), "sh"]).arg(argument).process_group(0);
    sh.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

fn end(child: &mut Child) {
    let _ = child.kill();
    let _ = child.wait();
}

pub struct Scratch {
    pub path: PathBuf,
    janitor: Child,
}

impl Scratch {
    pub fn new() -> Self {
        let path = tempfile::Builder::new().prefix("secretwire-").tempdir().unwrap().keep();
        Self { janitor: janitor(r#"sleep 1; rm -rf "$1""#, &path), path }
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        self.file(name)
    }

    pub fn file(&self, name: &str) -> String {
        self.path.join(name).to_str().unwrap().to_owned()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
        end(&mut self.janitor);
    }
}

pub struct Process {
    child: Child,
    janitor: Child,
    log: PathBuf,
}

impl Process {
    pub fn spawn(command: &mut Command, log: impl AsRef<Path>) -> Self {
        let file = File::options().create(true).append(true).open(&log).unwrap();
        command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).process_group(0);
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Self { janitor: janitor(r#"kill -9 "$1""#, child.id().to_string()), child, log: log.as_ref().to_owned() }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn signal(&self, name: &str) {
        assert!(run(Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.id())]), "").success);
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap().inspect(|_| end(&mut self.janitor))
    }

    /// Waits for a condition, and gives up with the log if the process ends first.
    pub fn until(&mut self, what: &str, mut holds: impl FnMut() -> bool) {
        eventually(what, || {
            assert!(self.exit_status().is_none(), "the process ended while we waited for {what}:\n{}", self.log());
            holds()
        });
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() && self.exit_status().is_some() {
            eprintln!("the process that wrote {} had already ended:\n{}", self.log.display(), self.log());
        }
        end(&mut self.janitor);
        end(&mut self.child);
    }
}

#[derive(Debug)]
pub struct Output {
    pub success: bool,
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.success, "exit {:?}\n{}{}", self.code, self.out, self.err);
        self
    }

    /// What it said on standard error, given that it failed.
    #[track_caller]
    pub fn refused(self) -> String {
        assert!(!self.success, "it succeeded:\n{}{}", self.out, self.err);
        self.err
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("not JSON:\n{}{}", self.out, self.err))
    }
}

pub fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Output {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Output { success: output.status.success(), code: output.status.code(), out, err }
}

/// The limit is there to end a failing test, and measures nothing.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200)));
    }
}

/// A port below the ephemeral range, so that no outgoing connection takes it before it is used.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let candidate =
        || (12_000 + (std::process::id() % 40 * 500 + NEXT.fetch_add(1, Ordering::Relaxed)) % 20_000) as u16;
    std::iter::repeat_with(candidate).take(20_000).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

/// The program in a network namespace of its own, which has only loopback.
pub fn in_network_namespace(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut unshare = Command::new("unshare");
    unshare.args(["--map-root-user", "--net", "sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"]).arg(program);
    unshare
}
