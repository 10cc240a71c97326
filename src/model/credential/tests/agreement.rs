//! In random clusters, every command and `serve` say the same of credentials, lag, failures and halts.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use jiff::Timestamp;

use super::*;
use crate::model::answers::explain::objects::ObjectsToExplain;
use crate::model::answers::inventory::{self, Inventory};
use crate::model::answers::monitoring::series::{self, NamedMetric};
use crate::model::answers::monitoring::{ObjectState, look, progress};
use crate::model::answers::wait::proof::BlockerState;
use crate::model::answers::wait::{WaitRequest, WaitResult};
use crate::model::credential::follow::{Following, Relation};
use crate::model::credential::secrets::SecretQuery;
use crate::model::findings::case::{Audience, Case};
use crate::model::findings::code::Code;
use crate::model::findings::fix::Fix;
use crate::model::policy::pace::Pace;
use crate::model::resource::id::Id;
use crate::model::resource::namespaces::Namespaces;
use crate::model::restart::delivery_periods::Periods;
use crate::model::restart::fixture::fault;
use crate::model::restart::owed::Duties;
use crate::model::restart::schedule::{Hold, Turn};

const NAMESPACES: [&str; 5] = ["a", "b", "c", "d", "e"];

/// Each namespace's Secret has the namespace's name, so that it can be asked about alone.
fn random_cluster(rng: &mut Rng) -> World {
    let doppler = json!({"doppler": {"auth": {"secretRef": {"dopplerToken": {"name": "token"}}}}});
    let providers = [vault(), vault(), vault(), json!({"vault": {"server": "https://other.example.org"}}), doppler];
    let mut objects = Vec::new();
    for namespace in NAMESPACES {
        let changed = rng.choice([0, 0, 3, 60, LONG_AGO, LONG_AGO]).unwrap();
        let synced = if changed == LONG_AGO {
            rng.choice([-900, -900, 150]).unwrap()
        } else {
            rng.choice([changed, 190]).unwrap()
        };
        let key = rng.choice(["prod/db", "prod/db", "prod/db", "prod/api"]).unwrap();
        let mut own = vec![
            store(rng.choice(&providers).unwrap().clone()),
            db(changed, "").named(namespace),
            fetching(key, synced).named(namespace),
        ];
        for name in &["x", "y"][..rng.usize(..3)] {
            let made = rng.choice([2 * LONG_AGO, -5000, -5000, 70, 70, 185]).unwrap();
            let states = [
                well(),
                well(),
                well(),
                lost_readiness(made),
                container(made, fault("CrashLoopBackOff")),
                container(made, fault("ImagePullBackOff")),
            ];
            let spec = json!({"containers": [{"name": "main", "envFrom": [{"secretRef": {"name": namespace}}]}]});
            let [workload, pod] = app(name, made, rng.choice(states).unwrap()).try_into().unwrap();
            own.extend([workload.with(json!({"spec": {"template": {"spec": spec}}})), pod.with(json!({"spec": spec}))]);
        }
        objects.extend(within(namespace, own));
    }
    World::new(objects)
}

/// What one output says: the namespaces whose Secret lags, and the workloads that fail on a new value or are halted.
#[derive(Debug, Default, PartialEq)]
struct Said {
    lagging: BTreeSet<String>,
    failing: BTreeSet<Id>,
    halted: BTreeMap<Id, Id>,
}

impl Said {
    fn of_findings<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Self {
        let mut said = Self::default();
        for Finding { subject, code, fix, .. } in findings {
            said.lagging.extend((*code == Code::LaggingSecret).then(|| subject.namespace.to_string()));
            said.failing.extend((*code == Code::FailingAfterRotation).then(|| subject.clone()));
            said.note(subject, fix);
        }
        said
    }

    fn note(&mut self, subject: &Id, fix: &Fix) {
        if let Fix::HoldRestart(failing) = fix {
            self.halted.insert(subject.clone(), failing.clone());
        }
    }
}

#[test]
fn audit_explain_inventory_wait_the_metrics_and_the_scheduler_agree() {
    let mut seen = [0; 3];
    for seed in 0..300 {
        let world = random_cluster(&mut Rng::with_seed(seed));
        let (index, status) = (&world.index, &world.status(NOW));
        let by_audit = Said::of_findings(&audit(&world).findings);
        for (count, found) in
            seen.iter_mut().zip([by_audit.lagging.len(), by_audit.failing.len(), by_audit.halted.len()])
        {
            *count += found;
        }

        let rows = inventory::in_order(Inventory::of(status, index.subjects(), None).rows);
        assert_eq!(
            BTreeSet::from_iter(rows.iter().filter(|row| row.lags).map(|row| row.namespace.to_string())),
            by_audit.lagging,
            "inventory, seed {seed}"
        );

        let (mut by_wait, mut by_explain, mut drawn_as_lagging) = (Said::default(), Vec::new(), BTreeSet::new());
        for row in &rows {
            let (query, namespace) = (&SecretQuery::Secret(row.name.clone()), &row.namespace);
            let result = WaitResult::of(&WaitRequest {
                status,
                namespaces: &[&Namespaces::All],
                following: Following::only(query),
                soak: Default::default(),
            });
            let followed = result
                .secrets
                .iter()
                .filter(|secret| !matches!(secret.followed_because, Relation::MaybeSameRemoteKey(_)));
            let grouped = rows.iter().filter(|other| other.credential == row.credential).map(|other| &other.namespace);
            assert_eq!(
                BTreeSet::from_iter(followed.map(|secret| &secret.id.namespace)),
                grouped.collect(),
                "credentials, seed {seed}"
            );
            let own = Vec::from_iter(result.blockers().iter().filter(|blocker| blocker.id.namespace == *namespace));
            for blocker in &own {
                by_wait.lagging.extend((blocker.state == BlockerState::NotSynced).then(|| namespace.to_string()));
                by_wait.failing.extend((blocker.state == BlockerState::Failing).then(|| blocker.id.clone()));
                by_wait.note(&blocker.id, &blocker.fix);
            }
            let is_finished = matches!(
                progress::of(&Id::new(Kind::Secret, namespace, &row.name), status),
                progress::RotationProgress::Finished(_)
            );
            assert_eq!(is_finished, own.is_empty(), "RotationFinished in {namespace}, seed {seed}");

            let objects = ObjectsToExplain::of_secrets(status, query, &Namespaces::All).unwrap();
            by_explain.extend(objects.audit().findings);
            let explained = objects.explain(&BTreeMap::new());
            assert_eq!(explained.len(), result.secrets.len(), "explain's credential, seed {seed}");
            drawn_as_lagging.extend(
                explained
                    .iter()
                    .filter(|secret| secret.lags == Some(true))
                    .map(|secret| secret.id.namespace.to_string()),
            );
        }
        assert_eq!(by_wait, by_audit, "wait, seed {seed}");
        assert_eq!(
            (&Said::of_findings(&by_explain), &drawn_as_lagging),
            (&by_audit, &by_audit.lagging),
            "explain, seed {seed}"
        );

        let state_of = |object| {
            let id = crate::model::resource::object::Object::id(object);
            let (namespace, cx) = (index.namespace(&id.namespace), status.context(0, &id.namespace));
            let secrets = namespace.secrets_of(object);
            (
                id,
                look(
                    &Case::new(object, &secrets, namespace, Audience::Reconciler, &cx).knowing(status),
                    &ObjectState::default(),
                )
                .state,
            )
        };
        let states = Vec::from_iter(index.subjects().map(state_of));
        assert_eq!(
            Said::of_findings(states.iter().flat_map(|(_, state)| &state.evaluation.findings)),
            by_audit,
            "Events, seed {seed}"
        );
        let series = series::choose(states.iter().map(|(id, state)| (*id, state))).kept;
        let lagging = series
            .iter()
            .filter(|each| each.metric == NamedMetric::LaggingSecret)
            .map(|each| each.subject.namespace.to_string());
        let failing = series
            .iter()
            .filter(|each| each.about == Code::FailingAfterRotation.name())
            .map(|each| each.subject.clone());
        assert_eq!(
            (&lagging.collect(), &failing.collect()),
            (&by_audit.lagging, &by_audit.failing),
            "metrics, seed {seed}"
        );

        let pace = &Pace { heal_grace: Some(Default::default()), ..Pace::DEFAULT };
        let (periods, behind) = (
            &Periods::default().updated(index, Timestamp::MIN, at(NOW)),
            &index.subjects().map(|each| each.id().clone()).collect(),
        );
        let round = Duties { pace, periods, behind, memory: &Default::default() }.round(
            status,
            &BTreeMap::new(),
            &BTreeMap::new(),
        );
        let mut halted = BTreeMap::new();
        for (id, standing) in round.standings {
            let lags = by_audit.lagging.contains(&*id.namespace);
            match standing.turn {
                Some(Turn::Wait(Hold::Halted(failing))) => drop(halted.insert(id, failing)),
                Some(Turn::Wait(Hold::Lagging(_))) => assert!(lags, "{id}, seed {seed}"),
                _ => assert!(
                    !lags || standing.observed.group().is_down(at(NOW)),
                    "{id} would get an old value, seed {seed}"
                ),
            }
        }
        assert_eq!(halted, by_audit.halted, "scheduler, seed {seed}");
    }
    assert!(seen.iter().all(|&count| count >= 20), "the clusters are too tame: {seen:?}");
}
