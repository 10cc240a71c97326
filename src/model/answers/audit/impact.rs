//! What a change board asks before injection: for each Secret, whom does a rotation restart today, and whom afterwards?

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use crate::model::effect::risk::{Caution, Risk, cautions};
use crate::model::effect::{Effect, Outcome};
use crate::model::index::Index;
use crate::model::policy::Context;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::wiring;

#[derive(Serialize)]
pub struct Impact {
    #[serde(flatten)]
    pub secret: Id,
    /// How many workloads a rotation restarts.
    pub today: usize,
    pub afterwards: usize,
    /// Present where the namespace's label keeps injection off: what `afterwards` would be without that label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub without_label: Option<usize>,
    /// Those that it restarts afterwards.
    pub workloads: Vec<RestartedWorkload>,
    /// Those that are paired afterwards, and keep their pods all the same.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kept: Vec<KeptWorkload>,
}

#[derive(Serialize)]
pub struct KeptWorkload {
    #[serde(flatten)]
    pub id: Id,
    pub reason: String,
}

#[derive(Serialize)]
pub struct RestartedWorkload {
    #[serde(flatten)]
    pub id: Id,
    /// A rotation does not restart it today.
    pub is_new: bool,
    pub cautions: Vec<Caution>,
    /// It has no pod for a while when it is restarted.
    pub risks_downtime: bool,
}

/// Largest first. A Secret that is not managed is there only if injection changes what it restarts.
pub fn of<'a>(index: &Index, objects: impl IntoIterator<Item = &'a Object>, now: Timestamp) -> Vec<Impact> {
    let mut by_secret = BTreeMap::<Id, Impact>::new();
    for object in objects {
        let Object::Workload(workload) = object else { continue };
        let cx = index.context_for_report(&workload.id.namespace, now);
        let namespace = index.namespace(cx.namespace);
        let mut secrets = namespace.secrets_of(object);
        secrets.extend(namespace.only_listed_by(workload).into_iter().map(|name| namespace.secret(name)));
        let injecting = Context { inject: true, ..cx };
        let on_wired_workload =
            wiring::after(&workload.annotations, wiring::plan(object, &secrets, &injecting).as_ref());
        let on_workload = if cx.inject { &on_wired_workload } else { &workload.annotations };
        for secret in secrets.iter().filter(|secret| secret.is_known() && !workload.deleting) {
            let id = Id::new(Kind::Secret, cx.namespace, &secret.name);
            let empty = || Impact {
                secret: id.clone(),
                today: 0,
                afterwards: 0,
                without_label: None,
                workloads: Vec::new(),
                kept: Vec::new(),
            };
            let impact = by_secret.entry(id.clone()).or_insert_with(empty);
            let restarts_today = Effect::of(workload, secret, &Context { inject: false, ..cx }).restarts();
            impact.today += usize::from(restarts_today);
            if !cx.inject {
                let would_restart =
                    Effect::with_annotations(workload, &on_wired_workload, secret, &injecting).restarts();
                *impact.without_label.get_or_insert(0) += usize::from(would_restart);
            }
            let afterwards = Effect::with_annotations(workload, on_workload, secret, &cx);
            if let Outcome::KeepsPods(kept_by) = &afterwards.outcome {
                impact.kept.push(KeptWorkload { id: workload.id.clone(), reason: kept_by.to_string() });
            } else if afterwards.restarts() {
                impact.afterwards += 1;
                let cautions = cautions(workload, &secret.name);
                impact.workloads.push(RestartedWorkload {
                    id: workload.id.clone(),
                    is_new: !restarts_today,
                    cautions,
                    risks_downtime: Risk::of(workload).goes_down(),
                });
            }
        }
    }
    let is_managed = |id: &Id| index.namespace(&id.namespace).secret(&id.name).is_managed(index.policy.producers);
    let mut impacts: Vec<_> = by_secret.into_values().collect();
    impacts.retain(|impact| impact.today != impact.afterwards || is_managed(&impact.secret));
    impacts.sort_by_key(|impact| (Reverse(impact.afterwards), impact.today));
    impacts
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::fixture::{Fixture, World, at, deployment, namespace, reloader, secret};

    #[test]
    fn a_namespace_whose_label_keeps_injection_off_has_both_counts() {
        let world =
            World::new([reloader(&[]), namespace("inject=off"), secret("db", "eso"), deployment("", "", &["db"])]);
        let impact = &of(&world.index, world.index.subjects(), at(0))[0];
        assert_eq!((impact.today, impact.afterwards, impact.without_label), (0, 0, Some(1)));
    }

    #[test]
    fn secrets_come_largest_first_with_who_is_new_and_what_to_mind() {
        let files = json!({"spec": {"replicas": 2, "template": {"spec": {
            "containers": [{"name": "main", "volumeMounts": [{"name": "v"}]}],
            "volumes": [{"name": "v", "secret": {"secretName": "db"}}],
        }}}});
        let world = World::new([
            namespace(""),
            reloader(&[]),
            deployment("", "", &["db"]).named("paused").with(json!({"spec": {"paused": true}})),
            secret("api", "eso"),
            secret("db", "eso"),
            secret("plain", ""),
            secret("matched", "match"),
            deployment("auto", "", &["db", "plain"]).named("a").with(json!({"spec": {"replicas": 3}})),
            deployment("", "", &["db", "api", "matched"])
                .named("b")
                .with(json!({"spec": {"strategy": {"type": "Recreate"}}})),
            deployment("auto=false", "", &["db"]).named("opted-out"),
            Fixture(Kind::StatefulSet, deployment("", "", &[]).named("c").with(files).1),
        ]);
        let impacts = of(&world.index, world.index.subjects(), at(0));
        let counts: Vec<_> =
            impacts.iter().map(|impact| (&*impact.secret.name, impact.today, impact.afterwards)).collect();
        assert_eq!(counts, [("db", 1, 3), ("api", 0, 1), ("matched", 0, 1)]);
        let of_db: Vec<_> =
            impacts[0].workloads.iter().map(|workload| (workload.is_new, &workload.cautions[..])).collect();
        assert_eq!(Vec::from_iter(impacts[0].kept.iter().map(|kept| &kept.reason)), ["it is paused"]);
        use Caution::*;
        assert_eq!(of_db, [(false, &[][..]), (true, &[SingleReplica, Recreate]), (true, &[StatefulSet, OnlyFiles])]);
    }
}
