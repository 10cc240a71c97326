//! The drill in `docs/rotate.md`, with its commands as they stand there.

use crate::chain::{Chain, PRINT};
use crate::harness::process::run;
use crate::harness::upstream::Provider;
use crate::harness::*;
use crate::node::running;

const LEAKED: &str = "the-leaked-password";

#[test]
fn at_the_moment_of_clear_no_container_has_the_leaked_value() {
    let chain = Chain::new();
    let node = &chain.node;
    node.release("");
    chain.install_reloader();
    let provider = Provider::new(node, &[("prod/db", LEAKED)]);
    let namespaces = [(); 3].map(|()| node.namespace(""));
    let writers = namespaces.each_ref().map(|ns| provider.fetching(ns, "db", "prod/db"));
    writers.iter().for_each(|writer| node.create_synced(writer));
    let by_hand =
        secret(&namespaces[1], "by-hand").with(json!({"data": {"password": base64(&format!("x://u:{LEAKED}@h"))}}));
    node.create(&by_hand).ok();
    let mut slow = running(&namespaces[0], "slow", &["db"], PRINT);
    slow["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = json!(15);
    let opts_out = running(&namespaces[2], "opts-out", &["db"], PRINT).annotated(IGNORE, "true");
    let apps = namespaces.iter().map(|ns| running(ns, "app", &["db"], PRINT));
    apps.chain([slow, opts_out, running(&namespaces[1], "copier", &["by-hand"], PRINT)])
        .for_each(|app| drop(node.create(&app).ok()));
    let holders =
        || Vec::from_iter(namespaces.iter().flat_map(|ns| chain.held(ns)).filter(|(_, held)| held.contains(LEAKED)));
    eventually("the pods", || holders().len() == 6);
    kubelet::let_time_pass();

    let page = std::fs::read_to_string(format!("{ROOT}/docs/rotate.md")).unwrap();
    let page = page.split("\n## ").find(|section| section.starts_with("A credential has leaked")).unwrap();
    let [see, bring, revoke] = Vec::from_iter(page.lines().filter(|line| line.starts_with("secretwire ")))[..] else {
        panic!("the page has other commands than this test");
    };
    node.dir.write("leaked.txt", format!("{LEAKED}\n"));
    let shell = |line: &str| {
        let line = line.replacen("secretwire", secretwire().get_program().to_str().unwrap(), 1);
        run(node.client("sh").current_dir(&node.dir.path).args(["-c", &line]), "")
    };
    assert_has(&shell(see).out, &["old-value", "/by-hand", "not-rotated"]);

    provider.set("prod/db", "the-second-password");
    // One has refreshed by itself, which once passed for all of them.
    node.force_sync(&writers[0]);
    assert_has(&shell(see).out, &["not-synced"]);
    shell(bring);

    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| (shell(revoke), holders()));
        let left = shell(see);
        assert_eq!(left.code, Some(1));
        assert_has(&left.out, &["/by-hand", "/opts-out"]);
        node.patch(&by_hand, json!({"data": {"password": base64("x://u:the-second-password@h")}})).ok();
        for (ns, name) in [(&namespaces[1], "copier"), (&namespaces[2], "opts-out")] {
            kubelet::let_time_pass();
            assert_has(&shell(see).out, &[&format!("{ns}/{name}")]);
            assert!(!waiting.is_finished());
            node.kubectl(&format!("-n {ns} rollout restart deployment/{name}"), "").ok();
        }
        let (output, holders) = waiting.join().unwrap();
        let receipt = std::fs::read_to_string(node.dir.file("receipt.html")).unwrap();
        assert!(output.success && holders.is_empty(), "{holders:?} {}", shell(see).out);
        assert!(receipt.contains("copier-") && !receipt.contains("-password"));
    });
}
