//! Rollbacks get through under `deny`.

use crate::SHARED;
use crate::harness::*;

pub fn a_rollback_to_a_faulty_revision_is_not_denied() {
    for (kind, revisions) in
        [("Deployment", "replicasets"), ("StatefulSet", "controllerrevisions"), ("DaemonSet", "controllerrevisions")]
    {
        let cluster = &SHARED.cluster;
        let ns = cluster.namespace("inject=off");
        cluster.create(&external_secret(&ns, "db").annotated(MATCH, "true")).ok();
        let await_revisions = |n| {
            eventually("a revision", || cluster.list(&format!("/apis/apps/v1/namespaces/{ns}/{revisions}")).len() == n)
        };
        let app = workload(kind, &ns, "app", &["db"]);
        cluster.create(&app).ok();
        await_revisions(1);
        cluster.patch(&app, app.pod_annotated(SEARCH, "true")).ok();
        await_revisions(2);
        cluster.deny_from_now_on(&ns);

        let new_fault = json!({"spec": {"template": {"metadata": {"annotations": {SEARCH: null, "round": "3"}}}}});
        assert_eq!(cluster.patch(&app, new_fault).status, 403, "{kind}");
        let relabelled = json!({"spec": {"template": {"metadata": {"annotations": null, "labels": {"version": "2"}}}}});
        assert_eq!(cluster.patch(&app, relabelled).status, 403, "{kind}");
        assert_has(&cluster.kubectl(&format!("-n {ns} rollout undo {kind}/app"), "").ok().err, &["missing-search"]);
    }
}

pub fn helm_may_roll_back_to_a_fault_and_may_not_upgrade_to_one() {
    let cluster = &SHARED.cluster;
    let ns = cluster.namespace("inject=off");
    let helm = |args: &[&str]| process::run(cluster.client("helm").args(args).args(["-n", &ns]), "");
    let upgrade = |objects: [Value; 2]| {
        cluster.dir.write(&format!("{ns}/Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}");
        for (n, object) in objects.iter().enumerate() {
            cluster.dir.write(&format!("{ns}/templates/{n}.yaml"), serde_json::to_string_pretty(object).unwrap());
        }
        helm(&["upgrade", "--install", "app", &cluster.dir.file(&ns)])
    };
    let bare = [external_secret(&ns, "db"), deployment(&ns, "app", &["db"])];
    upgrade(bare.clone()).ok();
    upgrade([bare[0].annotated(MATCH, "true"), bare[1].annotated(SEARCH, "true")]).ok();
    cluster.deny_from_now_on(&ns);
    assert_has(&upgrade(bare.clone()).refused(), &["denied"]);
    helm(&["rollback", "app", "1"]).ok();
    assert_eq!(cluster.get(&bare[1]).annotation(SEARCH), None);
}
