//! Reports say what they cover and what they left out.

use crate::harness::process::run;
use crate::harness::*;
use crate::site::Site;
use crate::snapshots::pods;

fn last_line(output: &Output) -> &str {
    output.out.lines().last().unwrap()
}

#[test]
fn commands_that_read_take_the_installations_coverage_and_those_that_write_name_it() {
    let cluster = pods::start_cluster();
    let objects = cluster.render_kustomization("manifests");
    let mut installed = install::find(&objects, "Deployment");
    cluster.install_objects(objects, true);
    let variables = installed["spec"]["template"]["spec"]["containers"][0]["env"].as_array_mut().unwrap();
    variables.iter_mut().find(|variable| variable["name"] == "SECRETWIRE_SECRETS").unwrap()["value"] = json!("all");
    cluster.create(&namespace("data", "")).ok();
    pods::run_for_an_hour(&cluster, &deployment("data", "app", &["plain"]));
    pods::create_changed(&cluster, &secret("data", "plain"));
    let is_stale = |flags: &str| {
        findings(&cluster.run(&format!("audit -n data -o json {flags}"))).contains(&"stale Deployment/app".into())
    };

    cluster.create(&installed.with(json!({"metadata": {"namespace": "data"}}))).ok();
    assert!(!is_stale(""), "a tenant's look-alike was believed");
    cluster.create(&installed).ok();
    assert!(is_stale("") && !is_stale("--secrets eso"));
    let summary = cluster.run("audit -n data -o json").json()["summary"].take();
    assert_eq!((&summary["scope"]["secrets"], &summary["scope"]["from_installation"]), (&json!(["all"]), &json!(true)));
    assert_eq!(summary["cluster"], cluster.url);
    assert!(summary["generated_at"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
    assert_has(&cluster.run("audit -n data").out, &["secretwire restart deployment/app -n data --secrets all"]);
    assert_has(&cluster.run("unwire -n data --dry-run").out, &["secretwire unwire -n data --secrets all"]);
    let narrow = cluster.run("restart -n data --max-restarts 1").ok();
    assert_has(&narrow.out, &["secretwire restart -n data --secrets all --max-restarts 1"]);
    assert_has(last_line(&narrow), &["namespace data", "--secrets eso"]);
    assert!(!cluster.run("restart -n data --secrets all --dry-run").ok().out.contains("covers more"));
    let rotate = format!("rotate secret/plain -n data --from-file {}", cluster.dir.write("password", "new"));
    assert_has(&cluster.run(&format!("{rotate} --dry-run")).out, &[&format!("secretwire {rotate} --secrets all")]);
}

#[test]
fn what_is_skipped_or_switched_off_leaves_a_trace() {
    let site = Site::with_db();
    site.deploy(&deployment(&site.ns, "quiet", &["db"]).annotated("secretwire.dev/rotation-check", "disabled"));
    assert_has(&site.run("audit").out, &["/quiet: staleness, as it has secretwire.dev/rotation-check: disabled"]);
    assert_eq!(site.run("audit --strict --fail-on never").code, Some(2));
    assert_eq!(site.run("explain db --strict --fail-on never").code, Some(2));
    assert_has(&site.run("audit -l app=x").out, &["nothing has the labels app=x"]);

    let system = Site { cluster: site.cluster, ns: "kube-system".to_owned() };
    system.create(&system.db());
    system.pod("agent", "db", None);
    let everywhere = site.cluster.run("audit -A");
    assert_has(last_line(&everywhere), &["in every namespace (except kube-system, secretwire)"]);
    assert_has(&everywhere.out, &["namespace kube-system: it is out of scope, and pods there read managed Secrets"]);
}

#[test]
fn a_viewer_is_told_on_the_last_line_that_staleness_was_not_checked() {
    let site = Site::with_db();
    let rbac = |kind| object("rbac.authorization.k8s.io/v1", kind, &site.ns, "viewers");
    let rule = json!({"apiGroups": ["", "apps", "external-secrets.io"], "resources": ["pods", "deployments", "externalsecrets"], "verbs": ["list"]});
    site.create(&rbac("Role").with(json!({"rules": [rule]})));
    site.create(&rbac("RoleBinding").with(
        json!({"roleRef": {"kind": "Role", "name": "viewers"}, "subjects": [{"kind": "Group", "name": "viewers"}]}),
    ));
    let viewer = "--as viewer --as-group staff --as-group viewers";
    eventually("the role", || site.run(&format!("audit {viewer}")).success);
    assert_has(last_line(&site.run(&format!("audit {viewer}"))), &["0 errors", "; staleness was not checked"]);
    assert_eq!(site.run(&format!("audit {viewer} --strict")).code, Some(2));
    assert_eq!(site.run("audit --as viewer").code, Some(2));
    let blind = site.run(&format!("wait db {viewer}"));
    assert_eq!(blind.code, Some(2));
    assert_has(&blind.err, &["you may not list secrets"]);
}

#[test]
fn a_version_of_external_secrets_that_we_do_not_know_is_unchecked() {
    let cluster = Cluster::start_without_controllers();
    cluster.create(&managed_secret("default", "db")).ok();
    cluster.run("audit --strict").ok();
    cluster.define_external_secrets("v9");
    eventually("discovery", || {
        cluster.run("audit").out.contains("the cluster serves them as v9, and this release reads only v1")
    });
    assert_eq!((cluster.run("audit --strict").code, cluster.run("wait db").code), (Some(2), Some(2)));

    let serve = Serve::start(&cluster, &cluster.install(), "");
    eventually("the warning", || serve.process.log().contains("reads no version that the cluster serves"));
    eventually("the gauge", || serve.ops("/metrics").1.contains("secretwire_watch_up{kind=\"ExternalSecret\"} 0"));
}

#[test]
fn audit_puts_old_data_first_and_fits_the_terminal() {
    let estate = &crate::snapshots::estate::ESTATE;
    for columns in [60, 80, 120] {
        let mut command = secretwire();
        command.env("KUBECONFIG", &estate.cluster.kubeconfig).env("COLUMNS", columns.to_string());
        let text = run(command.args(["audit", "-A"]), "").out;
        // A command is never broken, so that it can be pasted.
        let can_be_broken = |line: &&str| line.trim().contains(' ') && printed_commands(line).is_empty();
        let too_long: Vec<_> = text.lines().filter(|line| line.len() > columns).filter(can_be_broken).collect();
        assert_eq!(too_long, [""; 0], "at {columns} columns");
        assert!(text.rfind(" possibly-stale ").unwrap() < text.find(" missing-search ").unwrap());
    }
}

#[test]
fn a_server_that_never_answers_is_given_up_on_as_the_user_asks() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let cluster = &crate::site::STACK.cluster;
    let kubeconfig = cluster.write_kubeconfig("silent", &format!("https://{}", silent.local_addr().unwrap()), "token");
    for limit in ["1", "1000ms"] {
        let output = cluster.run(&format!("audit --kubeconfig {kubeconfig} --request-timeout {limit}"));
        assert_has(&output.refused(), &["no answer within the --request-timeout of 1s"]);
    }
}
