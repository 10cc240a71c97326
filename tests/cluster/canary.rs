//! `verify --canary`. Reloader is a stand-in.

use crate::SHARED;
use crate::harness::*;

#[test]
fn the_canary_passes_only_when_reloader_alone_reacts_and_always_cleans_up() {
    let cluster = &SHARED.cluster;
    let cases = [
        ("STAKATER_CANARY_SECRET=1", true, "nothing else, reacted"),
        ("STAKATER_CANARY_SECRET=1 CHECKSUM=1", false, "something other"),
        ("", false, "nothing reacted"),
    ];
    for (variables, passes, said) in cases {
        let ns = cluster.namespace("");
        let react = || {
            let is_rotated = cluster
                .list(&secret(&ns, "").collection())
                .iter()
                .any(|secret| secret["data"]["canary"] == base64("after") && secret.is_wired());
            if is_rotated && !variables.is_empty() && cluster.deployments(&ns).iter().all(Manifest::is_wired) {
                cluster.kubectl(&format!("-n {ns} set env deployments --all {variables}"), "");
            }
        };
        let output = cluster.meanwhile(react, || {
            cluster.run(&format!("verify --canary -n {ns} --timeout {}s", if variables.is_empty() { 1 } else { 60 }))
        });
        assert_eq!(output.success, passes, "{output:?}");
        assert_has(&output.out, &[said]);
        assert!(cluster.deployments(&ns).is_empty() && cluster.list(&secret(&ns, "").collection()).is_empty());
    }
}
