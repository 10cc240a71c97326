//! The same text, through `check` and through kubectl and the real API server, gives the same findings.

use std::collections::BTreeSet;

use crate::SHARED;
use crate::harness::process::run;
use crate::harness::*;

/// Each finding as its code and its Secret.
fn by_check(text: &[u8], args: &str) -> BTreeSet<String> {
    let report = run(secretwire().args(["check", "-", "-o", "json"]).args(args.split_whitespace()), text);
    assert_ne!(report.code, Some(2), "{}", report.err);
    let pair =
        |finding: &Value| format!("{}:{}", finding["code"].as_str().unwrap(), finding["secret"].as_str().unwrap());
    report.json()["findings"].as_array().unwrap().iter().map(pair).collect()
}

#[test]
fn check_and_admission_agree_on_every_finding_with_injection_off_and_on() {
    let cluster = &SHARED.cluster;
    for inject in ["off", "on"] {
        let ns = cluster.namespace(&format!("inject={inject}"));
        let app = |name: &str| deployment(&ns, name, &[name]);
        let volume =
            json!({"spec": {"template": {"spec": {"volumes": [{"name": "v", "secret": {"secretName": "unseen"}}]}}}});
        let apps = [
            app("bare"),
            app("searching").annotated(SEARCH, "true"),
            app("automatic").pod_annotated(AUTO, "true"),
            app("hidden").pod_annotated(CONFIGMAP_RELOAD, "c"),
            app("wrong").annotated(SEARCH, "True"),
            app("crashing").annotated(RELOAD, "("),
            app("shadowing").annotated(SEARCH, "true").pod_annotated(AUTO, "true"),
            app("muddled").annotated(MATCH, "true"),
            app("paused").annotated(SEARCH, "true").with(json!({"spec": {"paused": true}})),
            app("ignored").annotated(IGNORE, "true"),
            deployment(&ns, "unseen", &[]).annotated(AUTO, "true").with(volume),
            needing_key(&ns, "starved", "starved", "user"),
        ];
        let mut objects: Vec<_> =
            apps.iter().map(|app| external_secret(&ns, app["metadata"]["name"].as_str().unwrap())).collect();
        objects.push(
            external_secret(&ns, "dropped")
                .annotated(MATCH, "true")
                .with(json!({"spec": {"target": {"template": {}}}})),
        );
        objects.push(managed_secret(&ns, "odd").annotated(MATCH, "yes"));
        objects.extend(apps);
        let text = serde_saphyr::to_string_multiple(&objects).unwrap();
        let expected = by_check(text.as_bytes(), &format!("--inject {inject}"));
        assert_eq!(
            expected.iter().map(|pair| pair.split(':').next()).collect::<BTreeSet<_>>().len(),
            if inject == "on" { 8 } else { 10 }
        );

        cluster.kubectl("create -f -", &text).ok();
        let admitted = || {
            let entries = cluster
                .audit(&ns)
                .into_iter()
                .flat_map(|entry| entry["annotations"].as_object().cloned().unwrap_or_default());
            let lists = entries
                .filter(|(key, _)| key.ends_with("secretwire.dev/findings"))
                .map(|(_, list)| list.as_str().unwrap().replace(":-", ":"));
            lists.flat_map(|list| list.split(',').map(str::to_owned).collect::<Vec<_>>()).collect::<BTreeSet<_>>()
        };
        eventually("the audit log", || admitted().contains("missing-key:starved"));
        assert_eq!(admitted(), expected);
    }
}

#[test]
fn check_reads_each_spelling_as_kubectl_does() {
    let cluster = &SHARED.cluster;
    let shop = include_str!("../demo/shop.yaml");
    let under_name =
        |lines: &str| shop.replace("  name: checkout\nspec:\n", &format!("  name: checkout\n{lines}spec:\n"));
    let utf16 =
        |to_bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{shop}").encode_utf16().flat_map(to_bytes).collect::<Vec<_>>();
    let objects = install::parse(shop);
    let texts = [
        shop.replace('\n', "\r\n"),
        format!("\u{feff}---\n# only a comment\n---\n\n--- # note\n{shop}...\n---\n"),
        shop.replace("---\n", "...\n"),
        under_name("  annotations:\n  labels: ~\n")
            .replace("      containers:", "      volumes: null\n      containers:"),
        under_name(&format!("  annotations: {{\n  {SEARCH}: !!str true\n}}\n").replace("\n}", "\n  }")),
        under_name(&format!("  annotations:\n    {SEARCH}: 'yes'\n    {SEARCH}: \"\\x74rue\"\n")),
        under_name(&format!(
            "  annotations:\n    {SEARCH}: 'True'\n    <<: [{{{SEARCH}: 'true'}}, {{{SEARCH}: 'false'}}]\n"
        )),
        under_name(&format!("  annotations: &a\n    {AUTO}: >-\n      true\n"))
            .replace("    metadata:\n", "    metadata:\n      annotations: *a\n"),
        shop.replace("spec:\n  selector", "spec:\n  paused: On\n  replicas: 0x0\n  selector")
            .replace("    metadata:\n", &format!("    metadata:\n      annotations: {{{AUTO}: 't'}}\n")),
        format!(
            "{:#}\n{}",
            objects[0],
            objects[1].annotated("a", "SMILE").to_string().replace("SMILE", r"\ud83d\ude00\/")
        ),
        serde_saphyr::to_string(&json!({"apiVersion": "v1", "items": objects, "kind": "List"})).unwrap(),
    ];
    let latin_1 = [b"# caf\xe9\n", shop.as_bytes()].concat();
    let mut outcomes = BTreeSet::new();
    for text in
        texts.map(String::into_bytes).into_iter().chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), latin_1])
    {
        let as_kubectl_reads_it =
            cluster.kubectl("create --dry-run=client --validate=false -o json -f -", &text).ok().out;
        let found = by_check(&text, "");
        assert_eq!(found, by_check(as_kubectl_reads_it.as_bytes(), ""), "{}", String::from_utf8_lossy(&text));
        outcomes.insert(found);
    }
    assert_eq!(outcomes.len(), 4);
}
