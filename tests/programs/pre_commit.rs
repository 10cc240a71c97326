//! The hook that we ship, under the real pre-commit.

use std::path::Path;
use std::process::Command;

use crate::harness::binaries::locate;
use crate::harness::process::{Scratch, run};
use crate::harness::*;

pub fn the_system_hook_runs_the_installed_program() {
    let dir = Scratch::new();
    let installed = Path::new(env!("CARGO_BIN_EXE_secretwire")).parent().unwrap();
    let path = format!("{}:{}", installed.display(), std::env::var("PATH").unwrap());
    let in_folder = |folder: &str, program: &str, args: &str| {
        let mut command = Command::new(locate(program).unwrap());
        command.env_clear().env("PATH", &path).env("HOME", &dir.path).current_dir(dir.file(folder));
        run(command.args(args.split_whitespace()), "")
    };
    dir.write("hooks/.pre-commit-hooks.yaml", include_str!("../../.pre-commit-hooks.yaml"));
    for args in ["init", "add .", "-c user.name=test -c user.email=test@example.com commit -m hooks"] {
        in_folder("hooks", "git", args).ok();
    }
    let rev = in_folder("hooks", "git", "rev-parse HEAD").ok().out;
    let hooks = json!([{"id": "secretwire-system", "args": ["--strict", "."]}]);
    let config = json!({"repos": [{"repo": dir.file("hooks"), "rev": rev.trim(), "hooks": hooks}]});
    dir.write("fleet/.pre-commit-config.yaml", config.to_string());
    in_folder("fleet", "git", "init").ok();
    let stage_and_run = || {
        in_folder("fleet", "git", "add .").ok();
        in_folder("fleet", "pre-commit", "run")
    };

    dir.write("fleet/shop.yaml", include_str!("../demo/shop.yaml"));
    assert_has(&stage_and_run().out, &["Failed", "exit code: 1", "missing-search"]);
    run(secretwire().args(["check", "--fix", &dir.file("fleet")]), "").ok();
    assert_has(&stage_and_run().ok().out, &["Passed"]);
    dir.write("fleet/chart/Chart.yaml", "apiVersion: v2\nname: web\n");
    assert_has(&stage_and_run().out, &["Failed", "exit code: 2", "Helm charts that were not rendered"]);
}
