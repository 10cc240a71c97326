//! A simulated cluster: replicas that read, stall and write in any order, and API servers that lag.

use std::time::Duration;

use proptest::prelude::*;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};

use super::*;
use crate::model::fixture::{NOW, seeded};
use crate::serve::tls::serving::provider;

const VALIDITY: SignedDuration = SignedDuration::from_secs(120);
const HOST: &str = "secretwire.secretwire.svc";

fn chains(leaf: &CertificateAndKey, bundle: &str, now: Timestamp) -> bool {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle.as_bytes()).flatten());
    let verifier = rustls::client::WebPkiServerVerifier::builder_with_provider(roots.into(), provider().into()).build();
    let leaf = CertificateDer::from_pem_slice(leaf.certificate.as_bytes()).unwrap();
    let now = UnixTime::since_unix_epoch(Duration::from_secs(now.as_second() as u64));
    verifier.is_ok_and(|verifier| verifier.verify_server_cert(&leaf, &[], &HOST.try_into().unwrap(), &[], now).is_ok())
}

struct Replica {
    rotation: CaRotation,
    leaf: Option<CertificateAndKey>,
    /// A step that it has decided on and not yet written, with the versions that it read.
    decided: Option<(Step, usize, [usize; 2])>,
}

impl Replica {
    fn new() -> Self {
        Self { rotation: CaRotation::new(VALIDITY), leaf: None, decided: None }
    }
}

struct World {
    now: Timestamp,
    secret: BTreeMap<String, String>,
    secret_version: usize,
    /// Each configuration's bundles, with when each was written.
    bundles: [Vec<(Timestamp, String)>; 2],
    replicas: [Replica; 2],
    authorities_served: Vec<String>,
}

#[derive(Clone, Debug)]
enum Event {
    Read(usize),
    Write(usize),
    WriteOneBundle(usize),
    Restart(usize),
    Pass(i64),
    LoseSecret(Option<usize>),
}

impl World {
    fn new() -> Self {
        let now = NOW.parse().unwrap();
        let bundles = [(); 2].map(|()| vec![(now, String::new())]);
        let replicas = [Replica::new(), Replica::new()];
        Self { now, secret: BTreeMap::new(), secret_version: 0, bundles, replicas, authorities_served: Vec::new() }
    }

    fn read(&mut self, n: usize) {
        let replica = &mut self.replicas[n];
        let bundles = self.bundles.each_ref().map(|history| history.last().unwrap().1.clone());
        let stored = Authorities::decode(&self.secret).unwrap();
        let step = replica.rotation.step(stored.as_ref(), &bundles, self.now).unwrap();
        replica.decided = Some((step, self.secret_version, self.bundles.each_ref().map(Vec::len)));
        if let Some(ca) = stored
            .and_then(|stored| stored.current)
            .filter(|ca| replica.rotation.serving.as_ref() != Some(&ca.certificate))
        {
            replica.leaf = Some(ca.issue(&[HOST.to_owned()], self.now).unwrap());
            replica.rotation.serving = Some(ca.certificate.clone());
            self.authorities_served.push(ca.certificate);
        }
    }

    fn write(&mut self, n: usize, configurations: usize) {
        match self.replicas[n].decided.take() {
            Some((Step::Store(new), version, _)) if version == self.secret_version => {
                self.secret = new.encode();
                self.secret_version += 1;
            }
            Some((Step::Publish(bundle), _, versions)) => {
                for (history, version) in self.bundles.iter_mut().zip(versions).take(configurations) {
                    if history.len() == version && history.last().unwrap().1 != bundle {
                        history.push((self.now, bundle.clone()));
                    }
                }
            }
            _ => {}
        }
    }

    fn apply(&mut self, event: &Event) {
        match *event {
            Event::Read(n) => self.read(n),
            Event::Write(n) => self.write(n, 2),
            Event::WriteOneBundle(n) => self.write(n, 1),
            Event::Restart(n) => self.replicas[n] = Replica::new(),
            Event::Pass(seconds) => self.now += SignedDuration::from_secs(seconds),
            Event::LoseSecret(damaged) => {
                match damaged.and_then(|n| self.secret.values_mut().nth(n)) {
                    Some(value) => value.truncate(value.len() / 2),
                    None => self.secret.clear(),
                }
                self.secret_version += 1;
            }
        }
    }

    /// Each replica gets its turn, as a watch or a timer would give it.
    fn catch_up(&mut self) {
        for n in [0, 0, 0, 1, 1, 1, 0] {
            self.read(n);
            self.write(n, 2);
        }
    }

    /// An API server may still use any bundle that was replaced less than the settling time ago.
    fn assert_every_certificate_is_trusted(&self) {
        for history in &self.bundles {
            let first = history.iter().rposition(|(written, _)| *written + SETTLE <= self.now).unwrap_or(0);
            for leaf in self.replicas.iter().filter_map(|replica| replica.leaf.as_ref()) {
                assert!(history[first..].iter().all(|(_, bundle)| chains(leaf, bundle, self.now)), "at {}", self.now);
            }
        }
    }
}

fn events() -> impl Strategy<Value = Event> {
    prop_oneof![
        8 => (0..2usize).prop_map(Event::Read),
        6 => (0..2usize).prop_map(Event::Write),
        2 => (0..2usize).prop_map(Event::WriteOneBundle),
        1 => (0..2usize).prop_map(Event::Restart),
        4 => (1..3i64).prop_map(Event::Pass),
    ]
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn every_served_certificate_chains_to_every_bundle_that_may_be_in_use(
        rounds in prop::collection::vec(prop::collection::vec(events(), 0..6), 45),
        losses in prop::collection::btree_map(0..40usize, prop::option::of(0..5usize), 0..3),
    ) {
        let mut world = World::new();
        for (round, events) in rounds.iter().enumerate() {
            let loss = losses.get(&round).map(|&damaged| Event::LoseSecret(damaged));
            for event in loss.iter().chain(events).chain(&[Event::Pass(4)]) {
                world.apply(event);
                world.assert_every_certificate_is_trusted();
            }
            world.catch_up();
            world.assert_every_certificate_is_trusted();
        }
        world.authorities_served.sort();
        world.authorities_served.dedup();
        prop_assert!(world.authorities_served.len() >= 3);
    }
}

#[test]
fn after_an_outage_past_the_cas_expiry_a_new_one_takes_over_and_the_old_one_is_retired() {
    let mut world = World::new();
    for seconds in [0, 5, 100_000, 5, 30] {
        world.apply(&Event::Pass(seconds));
        world.catch_up();
    }
    world.assert_every_certificate_is_trusted();
    let bundle = &world.bundles[0].last().unwrap().1;
    assert_eq!(certificates(bundle).count(), 1);
    let leaf = world.replicas[0].leaf.as_ref().unwrap();
    assert_eq!(issue::validity(&leaf.certificate).unwrap().1, issue::validity(bundle).unwrap().1);
}

#[test]
fn format_1_has_these_keys_and_a_later_format_is_left_alone() {
    let now = NOW.parse().unwrap();
    let ca = || CertificateAndKey::new_ca(now, VALIDITY).unwrap();
    let full =
        Authorities { current: Some(ca()), next: Some(ca()), retiring: vec![ca().certificate], retire_at: Some(now) };
    let mut data = full.encode();
    let keys: Vec<_> = data.keys().collect();
    assert_eq!(keys, ["current.crt", "current.key", "format", "next.crt", "next.key", "retire-at", "retiring.crt"]);
    assert!(Authorities::decode(&data).unwrap() == Some(full));
    data.insert("format".into(), "2".into());
    assert!(Authorities::decode(&data).is_err());
}
