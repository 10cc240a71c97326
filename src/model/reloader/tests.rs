use serde_json::{Value, json};

use super::access::{Access, AccessQuestion};
use super::*;
use crate::model::fixture::{Fixture, World, deployment, external_secret, policy, reloader, secret};
use crate::model::pairing::no_reloader;
use crate::model::policy::Policy;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::wiring::{self, Plan, marker};

const SEARCH: &str = "--auto-search-annotation=acme.io/search";
const AUTO: &str = "--auto-annotation=acme.io/auto";

fn reloader_in(namespace: &str, args: &[&str]) -> Fixture {
    reloader(args).with(json!({"metadata": {"namespace": namespace}}))
}

fn stopped(reloader: &Fixture) -> Fixture {
    reloader.clone().with(json!({"status": {"readyReplicas": 0}}))
}

/// The accounts in `tools` may act anywhere, and any other in its own namespace.
fn rbac(question: &AccessQuestion) -> Access {
    let home = &*question.account.namespace;
    if home == "tools" || home == question.namespace.api_name() { Access::Allowed } else { Access::Denied }
}

/// With an ExternalSecret `db`.
fn cluster(reloaders: impl IntoIterator<Item = Fixture>, answer: impl Fn(&AccessQuestion) -> Access) -> World {
    reloaders.into_iter().fold(World::new([external_secret("db", "")]), World::with).with_access(answer)
}

fn decode(world: &World, fixture: &Fixture) -> Object {
    Object::decode(fixture.0, &fixture.1, &world.index.reloader.decode_options).unwrap()
}

fn plan(world: &World, object: &Object) -> Option<Plan> {
    wiring::plan(object, &world.index.namespace("shop").secrets_of(object), &world.context())
}

fn admit(world: &World, fixture: &Fixture) -> Fixture {
    let (object, cx) = (decode(world, fixture), world.context());
    let Some(plan) = plan(world, &object) else { return fixture.clone() };
    let mut changes: Value = plan.edits().into_iter().map(|(annotation, value)| (cx.key(annotation), value)).collect();
    marker::edits(&plan, &object, cx.keys()).into_iter().for_each(|(key, value)| changes[key] = json!(value));
    fixture.clone().with(json!({"metadata": {"annotations": changes}}))
}

fn keys(fixture: &Fixture) -> Vec<&str> {
    fixture.1["metadata"]["annotations"].as_object().unwrap().keys().map(String::as_str).collect()
}

fn missing_reloader(world: &World, app: &Fixture) -> Option<String> {
    let Object::Workload(workload) = decode(world, app) else { panic!("not a workload") };
    Some(
        no_reloader::why(&workload, &world.index.namespace("shop").secret(&"db".into()), &world.context())?.to_string(),
    )
}

#[test]
fn renamed_keys_outlast_a_reloader_that_is_stopped_or_deleted() {
    for scope in ["--namespaces=", "--namespaces=shop"] {
        let running = reloader_in("tools", &[SEARCH, scope]);
        let world = cluster([running.clone()], rbac);
        assert!(world.index.reloader.is_up());
        let mut world = world.with(stopped(&running));
        assert_eq!((world.context().key(Annotation::Search), world.index.reloader.is_up()), ("acme.io/search", false));
        assert!(missing_reloader(&world, &deployment("", "", &["db"])).unwrap().contains("no ready pod"));
        world.index.remove(running.object().id());
        assert_eq!(world.context().key(Annotation::Search), "acme.io/search");
    }
}

#[test]
fn a_tenants_reloader_changes_nothing_in_another_namespace() {
    let real = reloader_in("tools", &[AUTO]);
    for beside in [vec![], vec![real.clone()], vec![stopped(&real)]] {
        for scope in ["--namespaces=", "--namespaces=shop", "--namespaces=tenant,shop"] {
            let mut world = cluster(beside.clone(), rbac);
            let state = |world: &World| {
                let reloader = &world.index.reloader;
                let options = reloader.decode_options.in_namespace("shop");
                let missing = missing_reloader(world, &deployment("", "", &["db"]));
                (options.keys.clone(), options.secret_labels.clone(), reloader.reloads_all("shop", None, None), missing)
            };
            let before = state(&world);
            for flag in [SEARCH, "--auto-reload-all", "--resource-label-selector=a", "--resource-label-selector=("] {
                let mut affected = world.index.insert(reloader_in("tenant", &[scope, flag]).object());
                assert_eq!(state(&world), before);
                let answers = world.index.access_questions().iter().map(|each| (each.clone(), rbac(each))).collect();
                affected.extend(world.index.set_access(answers));
                assert_eq!(state(&world), before);
                assert!(affected.iter().all(|id| &*id.namespace == "tenant"));
            }
        }
    }
}

#[test]
fn a_teams_own_reloader_does_not_hide_that_the_clusters_is_down() {
    let own = reloader_in("tenant", &["--namespaces=tenant"]);
    assert!(cluster([own.clone()], rbac).index.reloader.is_up());
    assert!(!cluster([own, stopped(&reloader_in("tools", &[]))], rbac).index.reloader.is_up());
}

#[test]
fn the_labels_of_a_namespace_choose_among_reloaders() {
    let second = reloader_in("tools", &["--namespace-selector=team=b", SEARCH]).named("second");
    let mut world = cluster([reloader_in("tools", &["--namespace-selector=team=a"]), second], rbac);
    for (team, key) in [("b", "acme.io/search"), ("a", "reloader.stakater.com/search")] {
        world = world.with(Fixture(Kind::Namespace, json!({"metadata": {"name": "shop", "labels": {"team": team}}})));
        assert_eq!(world.context().key(Annotation::Search), key);
    }
}

#[test]
fn no_reloader_that_counts_is_harmed_by_wiring_for_another() {
    let flags =
        ["--namespaces=shop", AUTO, "--configmap-annotation=acme.io/maps", "--ignore-annotation=acme.io/ignore"];
    let world = cluster([reloader_in("tools", &[]), reloader_in("shop", &flags)], rbac);
    let is_wired = |fixture: &Fixture| keys(&admit(&world, fixture)).contains(&"secretwire.dev/wired");
    assert!(is_wired(&deployment("", "", &["db"])) && is_wired(&secret("db", "")));
    for (metadata, template) in
        [("acme.io/auto=false", ""), ("", "acme.io/auto=false"), ("auto=false", ""), ("", "acme.io/maps=settings")]
    {
        assert!(!is_wired(&deployment(metadata, template, &["db"])), "{metadata} | {template}");
        assert!(
            !is_wired(&deployment(&format!("{metadata} search wired"), template, &["db"])),
            "{metadata} | {template}"
        );
    }
    assert!(!is_wired(&secret("db", "acme.io/ignore")));

    // It is paired already, but only for as long as the Reloader that reads that key runs.
    let paired = deployment("acme.io/auto", "", &["db"]);
    assert!(!is_wired(&paired));
    assert_eq!(missing_reloader(&world, &paired), None);
    let world = world.with(stopped(&reloader_in("shop", &flags)));
    assert!(missing_reloader(&world, &paired).unwrap().contains("shop/reloader"));
}

#[test]
fn declared_namespaces_and_deployments_are_believed_unasked_and_no_others() {
    let mirrored = reloader_in("mirror", &[]).with(json!({"spec": {"template": {"spec": {"containers": [
        {"name": "proxy"}, {"name": "reloader", "image": "registry/tool-17", "args": [SEARCH]},
    ]}}}}));
    let declared = Declared {
        namespaces: vec!["tools".to_owned()],
        deployments: vec![mirrored.object().id().clone()],
        ..Declared::default()
    };
    let mut world = World::under(Policy { reloader: declared, ..policy() }, [reloader_in("kube-system", &[AUTO])]);
    assert!(!world.index.reloader.is_up());
    world.index.insert(decode(&world, &mirrored));
    assert_eq!(world.context().key(Annotation::Search), "acme.io/search");
    let world = world.with(reloader_in("tools", &[]));
    assert_eq!((world.context().keys().others.len(), world.index.access_questions().len()), (1, 0));
}

#[test]
fn unknown_rights_never_wire_unwire_or_deny() {
    let world = cluster([reloader_in("tools", &[AUTO])], |_| Access::Unknown);
    for metadata in ["", "acme.io/auto=false", "acme.io/auto=false search wired"] {
        assert_eq!(plan(&world, &decode(&world, &deployment(metadata, "", &["db"]))), None, "{metadata}");
    }
    assert!(world.index.reloader.may_pair_unseen("shop", None));

    for (home, flag) in [("tools", "--log-level=info"), ("kube-system", AUTO)] {
        let world = cluster([reloader_in(home, &[flag])], |_| Access::Unknown);
        assert!(matches!(plan(&world, &decode(&world, &deployment("", "", &["db"]))), Some(Plan::Wire { .. })));
    }
}

#[test]
fn a_command_that_may_not_ask_heeds_every_opt_out_and_says_what_it_presumed() {
    let world = cluster([reloader_in("a-tenant", &[]), reloader_in("tools", &[AUTO])], |_| Access::Presumed);
    assert_eq!(plan(&world, &decode(&world, &deployment("acme.io/auto=false", "", &["db"]))), None);
    let app = deployment("search", "", &["db"]).object();
    assert_eq!(crate::model::answers::audit::AuditResult::of(&world.status(0), [&app]).unchecked.len(), 2);
}

#[test]
fn one_namespace_can_cause_only_so_many_questions() {
    let names = (0..3000).map(|n| format!("n{n}")).collect::<Vec<_>>().join(",");
    let world = cluster([reloader_in("a", &[&format!("--namespaces={names}")]), reloader_in("tools", &[])], rbac);
    assert_eq!(world.index.access_questions().len(), 1001);
    let world = world.with(reloader_in("a", &["--namespaces=more"]).named("second"));
    assert_eq!(world.index.access_questions().len(), 1001);
    assert!(world.index.reloader.is_up());
}

#[test]
fn what_we_added_stays_ours_through_any_renames() {
    let flags =
        [vec![], vec![SEARCH, "--search-match-annotation=acme.io/match"], vec!["--auto-search-annotation=b.io/s"]];
    let worlds = flags.map(|flags| cluster([reloader_in("tools", &flags)], rbac));
    for start in [deployment("mine", "", &["db"]), secret("db", "mine")] {
        for order in 0..81 {
            let [a, b, c, last] = [1, 3, 9, 27].map(|place| &worlds[order / place % 3]);
            let wired = [a, b, c].iter().fold(start.clone(), |object, world| admit(world, &object));
            // Replicas that know these keys have come to rest.
            assert!([a, b, c].iter().all(|world| plan(world, &decode(world, &wired)).is_none()));
            let object = decode(last, &wired);
            assert_eq!(marker::ours(&object, last.context().keys()).len(), keys(&wired).len() - 1);
            let opted_out = wired.with(json!({"metadata": {"annotations": {"secretwire.dev/ignore": "true"}}}));
            assert_eq!(keys(&admit(last, &opted_out)), ["mine", "secretwire.dev/ignore"]);
        }
    }
}

#[test]
fn a_key_that_someone_else_set_is_not_taken_for_ours() {
    let (usual, renamed) = (cluster([], rbac), cluster([reloader_in("tools", &[SEARCH])], rbac));
    let wired = admit(&renamed, &deployment("search", "", &["db"]));
    assert_eq!(admit(&usual, &wired).1, wired.1);
    let opted_out = wired.with(json!({"metadata": {"annotations": {"secretwire.dev/ignore": "true"}}}));
    assert_eq!(keys(&admit(&usual, &opted_out)), ["reloader.stakater.com/search", "secretwire.dev/ignore"]);
}

#[test]
fn a_marker_with_no_list_or_a_dead_one_gets_the_key_in_use() {
    let renamed = cluster([reloader_in("tools", &[SEARCH])], rbac);
    for list in ["", "secretwire.dev/wired-keys=gone,,secretwire.dev/wired"] {
        let listed = admit(&renamed, &deployment(&format!("acme.io/search wired {list}"), "", &["db"]));
        assert_eq!(listed.1["metadata"]["annotations"]["secretwire.dev/wired-keys"], "acme.io/search");
    }
}
