//! Finds Kubernetes' programs: in a folder that the user names, else from conda-forge, else from the envtest release.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, bail, ensure};

const REQUIRED: [&str; 3] = ["kube-apiserver", "etcd", "kubectl"];
const CONDA_PACKAGES: [&str; 4] =
    ["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16", "kubernetes-helm=4.2.0"];
const ENVTEST: &str = "envtest-v1.34.1";
const ENVTEST_RELEASES: &str = "https://github.com/kubernetes-sigs/controller-tools/releases/download";
/// SHA-512, as published in `envtest-releases.yaml` of kubernetes-sigs/controller-tools.
const ENVTEST_CHECKSUMS: [(&str, &str); 4] = [
    (
        "linux-amd64",
        "c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd",
    ),
    (
        "linux-arm64",
        "bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903",
    ),
    (
        "darwin-amd64",
        "d9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0",
    ),
    (
        "darwin-arm64",
        "43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffcaf759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809",
    ),
];

fn folder() -> &'static Path {
    static FOLDER: OnceLock<Result<PathBuf, String>> = OnceLock::new();
    let found = FOLDER.get_or_init(|| find().map_err(|error| format!("{error:#}")));
    found.as_deref().unwrap_or_else(|error| panic!("no Kubernetes programs: {error}"))
}

fn find() -> Result<PathBuf> {
    for variable in ["SECRETWIRE_TEST_BIN", "KUBEBUILDER_ASSETS"] {
        if let Some(dir) = std::env::var_os(variable).filter(|dir| !dir.is_empty()) {
            return complete(std::path::absolute(dir)?).with_context(|| format!("{variable} is set"));
        }
    }
    let cache = Path::new(super::ROOT).join("target/tools");
    fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;
    match ["micromamba", "mamba", "conda"].into_iter().find_map(on_path) {
        Some(conda) => from_conda(&conda, &cache.join(CONDA_PACKAGES[0].replace('=', "-"))),
        None => {
            let os = std::env::consts::OS.replace("macos", "darwin");
            let platform =
                format!("{os}-{}", std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64"));
            let known = ENVTEST_CHECKSUMS.iter().find(|(name, _)| *name == platform);
            let (_, checksum) = known.with_context(|| format!("no envtest for {platform}; set SECRETWIRE_TEST_BIN"))?;
            let url = format!("{ENVTEST_RELEASES}/{ENVTEST}/{ENVTEST}-{platform}.tar.gz");
            from_envtest(&url, checksum, &cache.join(ENVTEST))
        }
    }
}

fn complete(dir: PathBuf) -> Result<PathBuf> {
    match REQUIRED.iter().find(|name| !dir.join(name).is_file()) {
        Some(name) => bail!("{} has no {name}", dir.display()),
        None => Ok(dir),
    }
}

fn from_conda(conda: &Path, prefix: &Path) -> Result<PathBuf> {
    let stamp = prefix.join("installed");
    if fs::read_to_string(&stamp).ok() != Some(CONDA_PACKAGES.join(" ")) {
        announce(&format!("Installing {} from conda-forge", CONDA_PACKAGES.join(", ")));
        let _ = fs::remove_dir_all(prefix);
        let mut create = Command::new(conda);
        create.args(["create", "-y", "-q", "--override-channels", "-c", "conda-forge", "-p"]).arg(prefix);
        let output = create.args(CONDA_PACKAGES).output()?;
        ensure!(output.status.success(), "{} failed: {}", conda.display(), String::from_utf8_lossy(&output.stderr));
        fs::write(stamp, CONDA_PACKAGES.join(" "))?;
    }
    complete(prefix.join("bin"))
}

/// Nothing is unpacked unless the checksum is right, and `dir` appears only once it is whole.
pub fn from_envtest(url: &str, sha512: &str, dir: &Path) -> Result<PathBuf> {
    if !dir.exists() {
        announce(&format!("Downloading {url}"));
        install_crypto();
        let download = || ureq::get(url).call()?.into_body().into_with_config().limit(1 << 30).read_to_vec();
        let archive = download().with_context(|| format!("cannot download {url}; set SECRETWIRE_TEST_BIN"))?;
        let found = sha512_of(&archive);
        ensure!(found == sha512, "{url} has the checksum {found}, not the pinned {sha512}");
        let draft = tempfile::tempdir_in(dir.parent().context("no parent folder")?)?;
        fs::write(draft.path().join("envtest.tar.gz"), archive)?;
        ensure!(
            Command::new("tar").args(["-xzf", "envtest.tar.gz"]).current_dir(&draft).status()?.success(),
            "tar failed"
        );
        fs::rename(complete(draft.path().join("controller-tools/envtest"))?, dir)?;
    }
    complete(dir.to_owned())
}

#[allow(deprecated, reason = "the same provider as the product's")]
pub fn install_crypto() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}

pub fn sha512_of(bytes: &[u8]) -> String {
    ring::digest::digest(&ring::digest::SHA512, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn on_path(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|dir| dir.join(name)).find(|path| path.is_file())
}

/// envtest has neither Helm nor kube-controller-manager. The tests that need one are in `tests/programs`.
pub fn locate(name: &str) -> Option<PathBuf> {
    Some(folder().join(name)).filter(|path| path.is_file()).or_else(|| on_path(name))
}

pub fn command(name: &str) -> Command {
    Command::new(locate(name).unwrap_or_else(|| panic!("{name} is not in {} or on PATH", folder().display())))
}

/// Goes past the test runner's capture of output.
pub fn announce(text: &str) {
    let _ = writeln!(std::io::stderr(), "{text}");
}
