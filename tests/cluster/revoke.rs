//! When `wait` and `rotate` say that a value may be revoked. Each searches a whole cluster, so each test has its own.
//! ESO, the Deployment controller and the kubelet are stand-ins.

use crate::harness::process::{Process, run};
use crate::harness::proxy::Proxy;
use crate::harness::*;
use crate::site::SiteIn;
use crate::snapshots::pods;

const LEAKED: &str = "marker/7z3q+9c:é'=leak";
const FRESH: &str = "the-fresh-value";

/// A plain Secret `db` that has the value, and a Deployment `app` that reads it.
fn site_with<'a>(cluster: &'a Cluster, value: &str) -> SiteIn<'a> {
    let site = SiteIn::of(cluster);
    site.create(&secret(&site.ns, "db").with(json!({"stringData": {"password": value, "user": "shop"}})));
    deploy(&site, &deployment(&site.ns, "app", &["db"]));
    site
}

fn deploy(site: &SiteIn, app: &Value) {
    site.create(&app.with(json!({"spec": {"replicas": 1}})));
    site.cluster.with_kubelet(&site.ns, || await_pods(site));
}

fn await_pods(site: &SiteIn) {
    site.cluster.await_available(&site.ns);
    let pending = format!("/api/v1/namespaces/{}/pods?fieldSelector=status.phase=Pending", site.ns);
    eventually("the pods", || site.cluster.list(&pending).is_empty());
}

fn config_map(site: &SiteIn, name: &str, text: &str) -> Value {
    object("v1", "ConfigMap", &site.ns, name).with(json!({"data": {"k": text}}))
}

fn with_container(site: &SiteIn, name: &str, fields: Value) -> Value {
    let mut app = deployment(&site.ns, name, &[]);
    let main = &mut app["spec"]["template"]["spec"]["containers"][0];
    *main = main.with(fields);
    app
}

/// A ConfigMap, and a Deployment of the same name that reads it.
fn read_config_map(site: &SiteIn, name: &str, text: &str) -> Value {
    site.create(&config_map(site, name, text));
    deploy(site, &with_container(site, name, json!({"envFrom": [{"configMapRef": {"name": name}}]})));
    config_map(site, name, text)
}

fn set_password(site: &SiteIn, value: &str) {
    site.cluster.patch(&secret(&site.ns, "db"), json!({"stringData": {"password": value}})).ok();
}

/// Clearly later than everything before it.
fn restart(site: &SiteIn, names: &[&str]) {
    pods::next_second();
    for name in names {
        let restarted = json!({"spec": {"template": {"metadata": {"annotations": {"at": cluster::unique("t")}}}}});
        site.cluster.patch(&deployment(&site.ns, name, &[]), restarted).ok();
    }
    site.cluster.with_kubelet(&site.ns, || await_pods(site));
}

/// The arguments for a question about `db`, with a new file that has this text.
fn about(site: &SiteIn, text: &str) -> String {
    format!("db --old-value-file {}", site.cluster.dir.write(&cluster::unique("leaked"), text))
}

fn record_of(question: &str) -> String {
    format!("{}.record.json", question.rsplit(' ').next().unwrap())
}

fn last_line(output: &Output) -> &str {
    output.out.lines().last().unwrap()
}

#[test]
fn a_typo_a_whole_url_and_one_namespace_each_fail_to_hide_a_holder() {
    let cluster = pods::start_cluster();
    let (site, away) = (site_with(&cluster, "leaked-7z3q"), SiteIn::of(&cluster));
    let settings = read_config_map(&away, "settings", "leaked-7z3q");
    let [exact, typo, url] =
        ["leaked-7z3q\n", "leaked-7z3r", "postgres://shop:leaked-7z3q@db/shop"].map(|text| about(&site, text));
    for question in [&exact, &url] {
        assert_eq!(site.look(question), "1, not-rotated Secret/db, old-value ConfigMap/settings");
    }
    let login = site.run(&format!("wait {}", about(&site, "shop:leaked-7z3q")));
    assert_eq!(login.code, Some(2));
    assert_has(&login.out, &["the file has more than the value of", "key password of Secret"]);

    pods::next_second();
    set_password(&site, FRESH);
    // It ends at once, although it has five minutes.
    assert_eq!(verdict(&site.run(&format!("wait {typo} -o json"))), "2, possibly-stale Deployment/app");
    restart(&site, &["app"]);
    assert_has(&site.run(&format!("wait {typo}")).out, &["was not found", "Do not revoke yet"]);
    assert!(!std::fs::exists(record_of(&typo)).unwrap());
    let delivered = site.run("wait db").ok();
    assert_has(last_line(&delivered), &["Up to date", "Nobody searched"]);
    assert_eq!(delivered.out.matches("revoke").count(), 1, "{}", delivered.out);
    assert_eq!(site.run("wait db -o json").json()["summary"]["proves"], "delivery");

    cluster.patch(&settings, config_map(&away, "settings", FRESH)).ok();
    assert_eq!(site.look(&url), "1, possibly-stale Deployment/settings");
    restart(&away, &["settings"]);
    for question in [&exact, &url] {
        assert_has(
            last_line(&site.run(&format!("wait {question}")).ok()),
            &["Clear: you may revoke it", "the cluster"],
        );
    }
}

#[test]
fn the_readers_of_what_had_the_value_hold_whatever_became_of_it_and_no_others() {
    let cluster = pods::start_cluster();
    let site = site_with(&cluster, LEAKED);
    let [edited, remade, deleted, emptied] =
        ["edited", "remade", "deleted", "emptied"].map(|name| read_config_map(&site, name, LEAKED));
    let (hasty, routine) = (read_config_map(&site, "hasty", LEAKED), read_config_map(&site, "routine", "1"));
    pods::next_second();
    cluster.patch(&hasty, config_map(&site, "hasty", FRESH)).ok();
    let question = about(&site, LEAKED);
    let first = site.run(&format!("wait {question} --timeout 0s"));
    assert_has(&first.err, &["is recorded in", &record_of(&question)]);
    assert_has(&first.out, &[&format!("--assume configmap/{}/hasty", site.ns)]);

    pods::next_second();
    set_password(&site, FRESH);
    cluster.patch(&edited, config_map(&site, "edited", FRESH)).ok();
    cluster.patch(&emptied, json!({"data": null})).ok();
    cluster.patch(&routine, config_map(&site, "routine", "2")).ok();
    [&remade, &deleted].into_iter().for_each(|gone| cluster.delete(gone));
    site.create(&config_map(&site, "remade", FRESH));
    restart(&site, &["app"]);
    let held =
        ["deleted", "edited", "emptied", "hasty", "remade"].map(|name| format!(", possibly-stale Deployment/{name}"));
    assert_eq!(site.look(&question), format!("1{}", held.concat()));
    assert_has(
        &site.run(&format!("wait {question} --timeout 0s")).out,
        &["a new pod would not start, so first restore"],
    );

    restart(&site, &["edited", "emptied", "remade"]);
    cluster.kubectl(&format!("delete deployment,pod -n {} -l app=deleted", site.ns), "").ok();
    // Once a run has seen the new pods, a later edit of what was fixed does not bring them back.
    site.look(&question);
    pods::next_second();
    cluster.patch(&edited, json!({"data": {"other": "1"}})).ok();
    assert_eq!(site.look(&question), "1, possibly-stale Deployment/hasty");
    let overruling = format!("wait {question} --assume cm/{}/hasty", site.ns);
    let summary = site.run(&format!("{overruling} -o json")).ok().json()["summary"].take();
    let fates = summary["holders"].as_array().unwrap().iter().map(|each| format!("{} {}", each["name"], each["fate"]));
    assert_eq!(
        Vec::from_iter(fates).join(", ").replace('"', ""),
        "db changed, deleted deleted, edited changed, emptied changed, remade changed"
    );
    assert_eq!((&summary["proves"], summary["overruled"].as_array().unwrap().len()), (&json!("revocation"), 1));
    let (receipt, user) = (site.run(&format!("{overruling} -o html")).ok().out, &summary["clusters"][0]["user"]);
    let parts = [
        "you may revoke it",
        "The proof begins",
        "Overruled",
        "/hasty",
        "read by Deployment",
        "Helm",
        user.as_str().unwrap(),
    ];
    assert_has(&receipt, &parts);
}

#[test]
fn what_had_the_value_must_work_without_it_wherever_it_now_gets_its_password() {
    let cluster = pods::start_cluster();
    let site = site_with(&cluster, LEAKED);
    let settings = read_config_map(&site, "settings", LEAKED);
    let literal = |value| with_container(&site, "literal", json!({"env": [{"name": "P", "value": value}]}));
    deploy(&site, &literal(LEAKED));
    let question = about(&site, LEAKED);
    site.look(&question);

    pods::next_second();
    set_password(&site, FRESH);
    cluster.patch(&settings, config_map(&site, "settings", "a-typo")).ok();
    cluster.patch(&literal(""), literal("a-typo").with(json!({"spec": {"replicas": 1}}))).ok();
    restart(&site, &["app", "settings", "literal"]);
    assert_has(last_line(&site.run(&format!("wait {question}")).ok()), &["3 pods checked"]);
    let soaking = "1, starting Deployment/app, starting Deployment/literal, starting Deployment/settings";
    assert_eq!(site.look(&format!("{question} --soak 1h")), soaking);

    let crashing = json!({"name": "main", "ready": false, "state": {"waiting": {"reason": "CrashLoopBackOff"}}});
    for pod in cluster.list(&format!("/api/v1/namespaces/{}/pods?labelSelector=app!%3Dapp", site.ns)) {
        let pod = object("v1", "Pod", &site.ns, pod["metadata"]["name"].as_str().unwrap());
        let conditions = json!([{"type": "Ready", "status": "False", "lastTransitionTime": kubelet::now()}]);
        pods::set_status(&cluster, &pod, json!({"containerStatuses": [crashing], "conditions": conditions}));
    }
    assert_eq!(site.look(&question), "1, failing Deployment/literal, failing Deployment/settings");
}

#[test]
fn a_holder_may_get_the_value_back_between_two_runs_but_a_label_changes_nothing() {
    let cluster = pods::start_cluster();
    let site = site_with(&cluster, LEAKED);
    let (settings, routine) = (read_config_map(&site, "settings", LEAKED), read_config_map(&site, "routine", "1"));
    let set = |value| {
        pods::next_second();
        cluster.patch(&settings, config_map(&site, "settings", value)).ok();
    };
    let label = |object: &Value| {
        kubelet::let_time_pass();
        let name = object["metadata"]["name"].as_str().unwrap();
        cluster.kubectl(&format!("label configmap {name} -n {} a=b", site.ns), "").ok();
    };
    label(&routine);
    let question = about(&site, LEAKED);
    site.look(&question);
    set(FRESH);
    set_password(&site, FRESH);
    restart(&site, &["app", "settings"]);
    label(&settings);
    assert_eq!(site.look(&question), "0");

    set(LEAKED);
    restart(&site, &["settings"]);
    set(FRESH);
    assert_eq!(site.look(&question), "1, possibly-stale Deployment/settings");
    restart(&site, &["settings"]);
    assert_eq!(site.look(&question), "0");
}

#[test]
fn saving_the_same_value_again_loses_no_holder_and_a_part_of_the_file_is_named_wherever_it_is() {
    let cluster = pods::start_cluster();
    let site = site_with(&cluster, "leaked-7z3q");
    let settings = read_config_map(&site, "settings", "leaked-7z3q");
    let wrapped = site.run(&format!("wait {}", about(&site, "login shop leaked-7z3q")));
    assert_eq!(wrapped.code, Some(2));
    assert_has(&wrapped.out, &["key k of ConfigMap", "key password of Secret"]);

    let question = about(&site, "leaked-7z3q");
    site.look(&question);
    pods::next_second();
    cluster.patch(&settings, json!({"data": null})).ok();
    std::fs::write(question.rsplit(' ').next().unwrap(), "leaked-7z3q\n").unwrap();
    let again = site.run(&format!("wait {question} --timeout 0s -o json"));
    assert!(!again.err.contains("warning"), "{}", again.err);
    assert_has(&again.json()["summary"]["holders"].to_string(), &["settings"]);
    assert_eq!(verdict(&again), "1, not-rotated Secret/db, possibly-stale Deployment/settings");
}

#[test]
fn rotate_takes_a_name_in_one_namespace_and_never_takes_a_changed_text_for_a_changed_password() {
    let cluster = pods::start_cluster();
    let (site, away) = (site_with(&cluster, "login leaked-7z3q host-1"), site_with(&cluster, "unrelated-value"));
    let file = cluster.dir.write("moved/password", "login leaked-7z3q host-2");
    kubelet::let_time_pass();
    let output = cluster.with_kubelet(&site.ns, || site.run(&format!("rotate db -A --yes --from-file {file}")));
    assert_has(&output.out, &["nobody searched for copies", "Every consumer is fresh"]);
    assert!(!output.out.contains("revoke") && !output.out.contains(&away.ns), "{}", output.out);
    assert_eq!(cluster.get(&secret(&away.ns, "db"))["data"]["password"], base64("unrelated-value"));
}

#[test]
fn the_value_is_found_in_every_kind_and_form_and_goes_nowhere() {
    let cluster = pods::start_cluster();
    let site = SiteIn::of(&cluster);
    let ns = &site.ns;
    let with = |name: &str, text: String| site.create(&secret(ns, name).with(json!({"stringData": {"k": text}})));
    with("url", "postgres://app:marker%2F7z3q%2B9c%3A%C3%A9%27%3Dleak@db".into());
    with("pull", json!({"auths": {"r": {"auth": base64(&format!("me:{LEAKED}"))}}}).to_string());
    with("innocent", "marker/7z3q".into());
    let files = [
        ("json", r#"{"p": "marker\/7z3q\u002B9c:\u00e9'=leak"}"#),
        ("xml", "<p>marker/7z3q+9c:&#233;&#x27;=leak</p>"),
        ("properties", r"p=marker/7z3q+9c\:\u00E9'\=leak"),
        ("yaml", "p: 'marker/7z3q+9c:é''=leak'"),
    ];
    files.iter().for_each(|(name, text)| drop(site.create(&config_map(&site, name, text))));
    site.deploy(&with_container(&site, "variable", json!({"env": [{"name": "P", "value": LEAKED}]})));
    site.create(&with_container(
        &site,
        "probe",
        json!({"livenessProbe": {"exec": {"command": ["cli", "-a", LEAKED]}}}),
    ));

    let proxy = Proxy::start(&cluster, &cluster.kubeconfig);
    let (requests, seen) = std::sync::mpsc::channel();
    proxy.intercept(move |line| requests.send(line.to_owned()).err().map(|_| 500));
    let record = cluster.dir.file("piped.json");
    let ask = |format: &str| {
        let args = ["wait", "--old-value-file", "-", "--record", &record, "--timeout", "0s", "-o", format];
        run(secretwire().env("KUBECONFIG", &proxy.kubeconfig).args(args), format!("{LEAKED}\r\n"))
    };
    let outputs = ["json", "text", "html"].map(ask);
    let names = "Deployment/probe Deployment/variable Secret/pull Secret/url ConfigMap/json ConfigMap/properties ConfigMap/xml ConfigMap/yaml";
    assert_eq!(verdict(&outputs[0]), format!("1, old-value {}", names.replace(' ', ", old-value ")));

    let requests = Vec::from_iter(seen.try_iter());
    let only_reads = |line: &String| line.starts_with("GET ") || line.contains("/selfsubjectreviews");
    assert!(requests.len() > 10 && requests.iter().all(only_reads), "{requests:?}");
    let (digest, record) = (regex::Regex::new("[0-9a-f]{16}").unwrap(), std::fs::read_to_string(&record).unwrap());
    assert_has(&record, &["properties", "variable P"]);
    for text in outputs.iter().flat_map(|output| [&output.out, &output.err]).chain(&requests).chain([&record]) {
        assert!(!text.contains("7z3q") && !text.contains(&base64(LEAKED)[..12]), "{text}");
        assert!(!digest.is_match(text), "a digest in {text}");
    }
}

#[test]
fn a_name_or_an_error_that_has_the_value_is_hidden_and_the_record_still_knows_the_object() {
    const VALUE: &str = "marker-7z3q9c";
    let cluster = pods::start_cluster();
    let site = site_with(&cluster, VALUE);
    let named = site.create(&object("v1", "ConfigMap", &site.ns, VALUE).with(json!({"data": {VALUE: VALUE}})));
    deploy(&site, &with_container(&site, "reader", json!({"envFrom": [{"configMapRef": {"name": VALUE}}]})));
    let question = about(&site, VALUE);
    let mut outputs = Vec::from(
        ["text", "json", "html"].map(|format| site.run(&format!("wait {question} --timeout 0s -o {format}"))),
    );
    // A proxy's error may quote what it was asked.
    let proxy = Proxy::start(&cluster, &cluster.kubeconfig);
    proxy.quote_in_errors(VALUE);
    proxy.intercept(|line| line.contains("/pods?").then_some(400));
    outputs.push(site.run(&format!("wait {} --kubeconfig {}", about(&site, VALUE), proxy.kubeconfig)));
    outputs.push(cluster.run(&format!("wait {} -n {VALUE}", about(&site, VALUE))));
    assert_has(&outputs[0].out, &["ConfigMap", "/[hidden]"]);
    assert_has(&outputs[3].err, &["cannot list pods", "[hidden]"]);
    assert_has(&outputs[4].err, &["namespace [hidden]"]);
    assert_eq!(verdict(&outputs[1]), "1, not-rotated Secret/db, old-value ConfigMap/[hidden]");

    pods::next_second();
    set_password(&site, FRESH);
    cluster.patch(&named, json!({"data": {VALUE: FRESH}})).ok();
    restart(&site, &["app"]);
    assert_eq!(site.look(&question), "1, possibly-stale Deployment/reader");
    let record = std::fs::read_to_string(record_of(&question)).unwrap();
    for text in outputs.iter().flat_map(|output| [&output.out, &output.err]).chain([&record]) {
        assert!(!text.contains("7z3q"), "{text}");
    }
}

#[test]
fn a_common_word_is_no_holder_as_a_name_or_an_image_and_a_new_value_may_contain_the_old() {
    let cluster = pods::start_cluster();
    for (old, new) in [("password", FRESH), ("postgres", "another-value"), ("leaked-value", "leaked-value-2")] {
        let site = site_with(&cluster, old);
        let variable = json!({"name": "password", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}});
        deploy(&site, &with_container(&site, "postgres", json!({"image": "postgres", "env": [variable]})));
        let question = about(&site, old);
        assert_eq!(site.look(&question), "1, not-rotated Secret/db");
        pods::next_second();
        set_password(&site, new);
        site.create(&config_map(&site, "settings", &format!("password: {new}\nurl: postgres://shop:{new}@db")));
        restart(&site, &["app", "postgres"]);
        assert_eq!(site.look(&question), "0", "{old}");
    }
}

#[test]
fn a_record_that_cannot_be_used_is_left_whole_and_one_that_cannot_be_kept_is_said_to_be() {
    let cluster = pods::start_cluster();
    let site = site_with(&cluster, LEAKED);
    let question = about(&site, LEAKED);
    site.look(&question);
    let (path, file) = (record_of(&question), question.rsplit(' ').next().unwrap());
    let good = std::fs::read_to_string(&path).unwrap();
    let cases = [
        (good[..good.len() / 2].to_owned(), "is damaged"),
        (good.replace("holders", "others"), "is damaged"),
        (LEAKED.to_owned(), "is no record"),
        (good.replace("record\": 1", "record\": 2"), "needs a newer secretwire"),
        (good.replace(&cluster.url, "https://elsewhere"), "is for other clusters (https://elsewhere)"),
    ];
    for (content, cause) in cases {
        std::fs::write(&path, &content).unwrap();
        assert_has(&site.run(&format!("wait {question}")).refused(), &[cause]);
        assert_eq!(std::fs::read_to_string(&path).unwrap(), content);
    }
    std::fs::write(&path, &good).unwrap();

    let piped = |flags: &str, value: &str| {
        let args = format!("wait db -n {} --timeout 0s --old-value-file - {flags}", site.ns);
        run(secretwire().env("KUBECONFIG", &cluster.kubeconfig).args(args.split_whitespace()), value)
    };
    for flags in ["", &format!("--record {}", cluster.dir.file("no-folder/record"))] {
        let output = piped(flags, LEAKED);
        assert_eq!(output.code, Some(1));
        assert_has(&output.err, &["warning", "--record"]);
    }
    let kept = format!("--record {}", cluster.dir.file("piped.json"));
    assert_eq!(piped(&kept, LEAKED).code, Some(1));
    assert_has(&piped(&kept, "another-value").out, &["not the one in the record"]);

    pods::next_second();
    set_password(&site, FRESH);
    restart(&site, &["app"]);
    assert_has(&piped(&kept, LEAKED).ok().out, &["Nothing shows that the piped value is that one"]);
    std::fs::write(file, "a-typo-of-it").unwrap();
    assert_eq!((site.look(&question), std::fs::read_to_string(&path).unwrap()), ("2".into(), good.clone()));
    std::fs::write(file, FRESH).unwrap();
    assert_has(&site.run(&format!("wait {question} --timeout 0s")).err, &["knows nothing of what earlier runs saw"]);
    assert_eq!(std::fs::read_to_string(format!("{path}.previous")).unwrap(), good);
}

#[test]
fn a_user_who_may_read_one_namespace_is_told_what_holds_there_and_gets_no_verdict() {
    let cluster = pods::start_cluster();
    let site = site_with(&cluster, LEAKED);
    let rbac = |kind| object("rbac.authorization.k8s.io/v1", kind, &site.ns, "team");
    site.create(&rbac("Role").with(json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]}]})));
    site.create(
        &rbac("RoleBinding")
            .with(json!({"roleRef": {"kind": "Role", "name": "team"}, "subjects": [{"kind": "User", "name": "dev"}]})),
    );
    eventually("the role", || site.run("wait db --as dev").success);
    let output = site.run(&format!("wait {} --as dev -o json", about(&site, LEAKED)));
    assert_eq!(verdict(&output), "2, not-rotated Secret/db");
    assert_has(&output.json()["summary"]["unchecked"].to_string(), &["the other namespaces"]);
}

#[test]
fn a_pod_holds_what_its_volume_was_mounted_with() {
    let cluster = pods::start_cluster();
    let site = site_with(&cluster, LEAKED);
    let csi = json!({"driver": "d", "volumeHandle": "h", "nodeStageSecretRef": {"namespace": site.ns, "name": "db"}});
    let claim = json!({"namespace": site.ns, "name": "data"});
    let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "csi": csi, "claimRef": claim});
    site.create(&object("v1", "PersistentVolume", "", "blob").with(json!({"spec": spec})));
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    deploy(
        &site,
        &deployment(&site.ns, "mounts", &[]).with(json!({"spec": {"template": {"spec": {"volumes": volumes}}}})),
    );
    let question = about(&site, LEAKED);
    assert_eq!(site.look(&question), "1, not-rotated Secret/db");
    pods::next_second();
    set_password(&site, FRESH);
    restart(&site, &["app"]);
    assert_eq!([site.look(&question), site.look("db")], ["1, possibly-stale Deployment/mounts"; 2]);
    restart(&site, &["mounts"]);
    assert_eq!(site.look(&question), "0");
}

#[test]
fn rotate_alone_finds_a_copy_says_what_it_waits_for_and_ends_in_the_same_verdict() {
    let cluster = pods::start_cluster();
    let (site, away) = (site_with(&cluster, LEAKED), SiteIn::of(&cluster));
    let (settings, routine) = (read_config_map(&away, "settings", LEAKED), read_config_map(&away, "routine", "1"));
    let file = |value: &str| cluster.dir.write(&format!("{}/password", cluster::unique("new")), value);
    let rotate = format!("rotate db -A --from-file {}", file(FRESH));
    let plan = cluster.run(&format!("{rotate} --dry-run"));
    assert_eq!(plan.code, Some(1));
    assert_has(&plan.out, &["/settings: has a copy in k"]);
    assert_eq!(cluster.run(&format!("{rotate} --dry-run -o json")).json()["summary"]["steps"][2]["name"], "settings");
    site.run(&format!("{} --dry-run", rotate.replace(" -A", ""))).ok();

    kubelet::let_time_pass();
    let mut command = secretwire();
    command.env("KUBECONFIG", &cluster.kubeconfig).args(rotate.split(' ')).args(["-o", "html"]);
    let mut process = Process::spawn(&mut command, cluster.dir.file("rotate.log"));
    let await_line = |words: &str| eventually(words, || process.log().contains(words));
    cluster.with_kubelet(&site.ns, || await_line("Waiting for 1 old-value (ConfigMap"));
    cluster.patch(&routine, config_map(&away, "routine", "2")).ok();
    cluster.patch(&settings, config_map(&away, "settings", FRESH)).ok();
    await_line("kubectl rollout restart deployment/settings");
    restart(&away, &["settings"]);
    eventually("it to end", || process.exit_status().is_some());
    let log = process.log();
    assert_eq!(process.exit_status().unwrap().code(), Some(0), "{log}");
    assert_has(&log, &["Clear: you may revoke it", "What rotate did", "replaced in password of Secret"]);
    assert!(!log.contains("7z3q") && !log.contains(FRESH) && !log.contains("routine"), "{log}");

    // Without -A it answers for its namespace, a copy there included, and does not wait for a person.
    site.create(&config_map(&site, "near", FRESH));
    kubelet::let_time_pass();
    let again = format!("rotate db --from-file {} -o json", file("the-third-value"));
    let output = cluster.with_kubelet(&site.ns, || site.run(&again));
    assert_eq!(
        (verdict(&output), &output.json()["summary"]["proves"]),
        ("1, old-value ConfigMap/near".into(), &json!("delivery"))
    );
    assert!(!(output.out + &output.err).contains("revoke"));
}
