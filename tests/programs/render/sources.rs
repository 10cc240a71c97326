//! `--fix` with `--render`.

use super::fixture::*;
use crate::harness::*;

pub fn fix_edits_a_base_and_no_template() {
    let repo = Repo::new();
    repo.base("base");
    repo.write("prod/kustomization.yaml", "namespace: prod\nnameSuffix: -v2\nresources: [../base]\n");
    repo.write(
        "base/shop.yaml",
        &SHOP.replace("spec:\n  secretStoreRef", "spec:\n  target: {name: db-creds}\n  secretStoreRef"),
    );
    write_chart(&repo.dir, "chart", "1.0.0");
    let before = repo.files();
    let report = repo.check(". --render --fix -o json");
    let changed: Vec<_> = repo.files().into_iter().filter(|(path, content)| before[path] != *content).collect();
    assert!(matches!(&changed[..], [(path, _)] if path.ends_with("base/shop.yaml")));
    assert_eq!(subjects(&report), ["default default-creds", "default release-name-web"]);
    assert_eq!(report.json()["summary"]["fixed"], 2);
    assert_has(
        &report.json()["summary"]["not_fixed"].to_string(),
        &["web.yaml", "cannot tell where the annotation belongs"],
    );
}

pub fn fix_leaves_a_base_that_another_overlay_changes_or_that_was_not_given() {
    let repo = Repo::new();
    repo.base("base");
    repo.write("dev/kustomization.yaml", "namespace: dev\nresources: [../base]\n");
    let before = repo.files();
    let report = repo.check("dev --render --fix -o json");
    assert_eq!(places(&report), ["missing-match base/shop.yaml 4", "missing-search base/shop.yaml 31"]);
    assert_eq!(repo.files(), before);

    // On the base, `search` would hide the annotation that this overlay puts on the pod template.
    repo.write("prod/kustomization.yaml", "namespace: prod\nresources: [../base]\npatches: [{path: auto.yaml}]\n");
    repo.objects("prod/auto.yaml", &[object("apps/v1", "Deployment", "", "checkout").pod_annotated(AUTO, "true")]);
    assert_has(&repo.check(". --render --fix").out, &["another render of this object does not need"]);
    assert!(!std::fs::read_to_string(repo.dir.file("base/shop.yaml")).unwrap().contains(SEARCH));

    // What an overlay that fails would do to it is not known.
    repo.write("prod/kustomization.yaml", "resources: [../base, absent.yaml]\n");
    std::fs::remove_file(repo.dir.file("prod/auto.yaml")).unwrap();
    assert_eq!(repo.check(". --render --fix -o json").json()["summary"]["fixed"], 0);
}
