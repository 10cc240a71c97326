//! What `--fix` must not write, or leave behind.

use std::os::unix::fs::symlink;

use super::*;
use crate::harness::process::Process;

#[test]
fn fix_does_not_edit_through_a_link_that_leaves_the_given_paths() {
    let dir = tree(&[("outside/shop.yaml", SHOP), ("given/other.yaml", "")]);
    symlink("../outside/shop.yaml", dir.file("given/shop.yaml")).unwrap();
    for paths in ["given", "given/shop.yaml"] {
        let report = check(&dir, &format!("{paths} --fix"));
        assert_has(&report.out, &["a link to a file outside the paths to check"]);
        assert_eq!((report.code, &*std::fs::read_to_string(dir.file("outside/shop.yaml")).unwrap()), (Some(1), SHOP));
    }
    assert_has(&check(&dir, "given outside --fix").ok().out, &["Added 2 annotations"]);
}

#[test]
fn an_interrupted_fix_leaves_whole_files_and_no_others() {
    const FILES: usize = 300;
    let original = |n| SHOP.replace("\nmetadata:\n", &format!("\nmetadata:\n  namespace: team-{n}\n"));
    for signal in ["INT", "TERM", "INT", "TERM"] {
        let (dir, logs) = (Scratch::new(), Scratch::new());
        let paths: Vec<_> = (0..FILES).map(|n| dir.write(&format!("{n:03}.yaml"), original(n))).collect();
        let read = |n: usize| std::fs::read_to_string(&paths[n]).unwrap();
        let mut process = Process::spawn(secretwire().args(["check", "--fix"]).arg(&dir.path), logs.file("log"));
        eventually("the first edit", || read(0) != original(0));
        process.signal(signal);
        eventually("check to end", || process.exit_status().is_some());
        assert_eq!(std::fs::read_dir(&dir.path).unwrap().count(), FILES);
        assert!((0..FILES).all(|n| read(n) == original(n) || [SEARCH, MATCH].iter().all(|key| read(n).contains(key))));
    }
}
