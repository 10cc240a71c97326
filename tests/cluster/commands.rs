//! `verify`, `unwire` and completions.

use std::os::unix::process::CommandExt;

use crate::SHARED;
use crate::harness::install::Stack;
use crate::harness::process::run;
use crate::harness::*;

#[test]
fn verify_proves_all_five_webhooks_in_any_mode_and_writes_nothing() {
    let cluster = &SHARED.cluster;
    for (modes, said) in [("", "inject on, validate warn"), ("inject=off validate=off", "inject off, validate off")] {
        let ns = cluster.namespace(modes);
        assert_eq!(cluster.run(&format!("verify -n {ns}")).ok().out.matches(said).count(), 5);
        assert!(cluster.list(&secret(&ns, "").collection()).is_empty());
    }
    cluster.create(&object("v1", "ServiceAccount", "default", "powerless")).ok();
    let powerless = cluster.run(&format!("verify --kubeconfig {}", cluster.kubeconfig_for("default", "powerless")));
    assert_has(&powerless.refused(), &["could not be checked"]);
    assert_has(&cluster.run("verify -n kube-system").out, &["namespaceSelector leaves out"]);
    assert_has(&cluster.run("verify -n absent").refused(), &["not found"]);
}

#[test]
fn verify_names_each_broken_link() {
    let cluster = Cluster::start();
    let says = |cause: &str| {
        eventually(cause, || {
            let output = cluster.run("verify");
            output.code == Some(1) && output.out.contains(cause)
        });
    };
    says("secretwire is not installed");
    cluster.install_objects(cluster.render_kustomization("manifests"), false);
    says("no caBundle");
    let install = cluster.install();
    says("nothing answers at");
    let _accepts_and_never_answers = std::net::TcpListener::bind(("127.0.0.1", install.port)).unwrap();
    says("firewall");
}

#[test]
fn unwire_waits_for_injection_to_end_names_who_loses_and_removes_only_ours() {
    let Stack { cluster, .. } = &*SHARED;
    let ns = cluster.namespace("");
    let db = managed_secret(&ns, "db");
    let wired = deployment(&ns, "wired", &["db"]).with(json!({"metadata": {"labels": {"tier": "web"}}}));
    let own = deployment(&ns, "own", &["db"]).annotated(SEARCH, "true");
    for object in [&db, &wired, &own, &deployment(&ns, "auto", &["db"]).annotated(AUTO, "true")] {
        cluster.create(object).ok();
    }
    let unwire = |args: &str| cluster.run(&format!("unwire -n {ns} {args}"));
    let refusal = unwire("");
    assert_eq!(refusal.code, Some(2));
    assert_has(&refusal.err, &["injection would put the annotations back", "nothing was changed"]);

    cluster.patch(&namespace(&ns, ""), namespace(&ns, "inject=off validate=deny")).ok();
    eventually("the new mode", || unwire("--dry-run").err.contains("set validate to warn"));
    assert_has(&unwire("").refused(), &["set validate to warn"]);
    cluster.patch(&namespace(&ns, ""), namespace(&ns, "validate=warn")).ok();
    let plan = unwire("--dry-run").ok().out;
    assert_has(&plan, &["/wired will no longer restart when Secret db rotates", "/own will no longer"]);
    assert!(!plan.contains("/auto") && cluster.get(&db).is_wired() && cluster.get(&wired).is_wired());

    assert!(!unwire("-l tier=web").ok().out.contains("/own"));
    assert!(cluster.get(&db).is_wired() && cluster.get(&wired).annotation(SEARCH).is_none());
    unwire("").ok();
    assert_eq!(cluster.get(&db)["metadata"]["annotations"], db["metadata"]["annotations"]);
    assert_eq!(cluster.get(&own).annotation(SEARCH), Some("true"));
    assert_has(&unwire("").ok().out, &["Nothing in namespace"]);
}

#[test]
fn it_works_as_a_kubectl_plugin_with_completions() {
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_kubectl-secretwire")).parent().unwrap();
    let help = run(SHARED.cluster.client("kubectl").env("PATH", folder).args(["secretwire", "--help"]), "").ok();
    assert_has(&help.out, &["Usage: kubectl secretwire"]);
    assert_has(&run(secretwire().args(["completions", "bash"]), "").ok().out, &["--all-namespaces"]);
    let complete = |words: &[&str]| run(secretwire().arg0("kubectl_complete-secretwire").args(words), "").ok().out;
    assert_eq!(complete(&["unw"]), "unwire\n:4\n");
    assert_eq!(complete(&["unwire", "--dry"]), "--dry-run\n:4\n");
    assert_eq!(complete(&["serve", "--validate", "d"]), "deny\n:4\n");
}

#[test]
fn serve_refuses_flags_that_need_the_secrets_it_may_not_read() {
    for (args, cause) in [("--heal", "--heal needs --read-secrets on"), ("--secrets all", "needs --secrets eso")] {
        let output = run(secretwire().args(["serve", "--read-secrets", "off"]).args(args.split(' ')), "");
        assert_has(&output.refused(), &[cause]);
    }
}
