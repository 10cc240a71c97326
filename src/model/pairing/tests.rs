use super::*;
use crate::model::fixture::{World, deployment, secret};

fn pairing(metadata: &str, template: &str, on_secret: &str) -> Pairing {
    let world = World::new([secret("db", &format!("eso {on_secret}"))]);
    let workload = deployment(metadata, template, &["db"]).workload();
    Pair::new(&workload, &world.index.namespace("shop").secret(&"db".into())).pairing(&world.context())
}

#[test]
fn reloaders_real_behaviour_decides_and_the_rest_says_why_not() {
    use Annotation::{Auto, ConfigMapReload, Ignore, Match, Search, SecretExclude};
    let table = [
        ("search", "", "match", Pairing::Restarts(Rule::SearchAndMatch)),
        ("search auto=false", "", "match", Pairing::Restarts(Rule::SearchAndMatch)),
        ("auto", "", "match=false", Pairing::Restarts(Rule::Auto)),
        ("auto opt-out", "", "opt-out", Pairing::Restarts(Rule::Auto)),
        ("auto", "", "ignore", Pairing::OptedOut(OptOut::Secret(Ignore))),
        ("search", "", "match=false", Pairing::OptedOut(OptOut::Secret(Match))),
        ("search", "", "opt-out", Pairing::OptedOut(OptOut::Secret(Annotation::OptOut))),
        ("auto exclude=db", "", "", Pairing::OptedOut(OptOut::Workload(SecretExclude))),
        ("auto=false", "", "match", Pairing::OptedOut(OptOut::Workload(Auto))),
        ("", "search=false", "match", Pairing::OptedOut(OptOut::PodTemplate(Search))),
        ("", "", "match", Pairing::Unpaired(Gap::NoSearch)),
        ("search auto=false", "", "", Pairing::Unpaired(Gap::NoMatch)),
        ("search", "", "", Pairing::Unpaired(Gap::NoMatch)),
        ("search", "", "match=True", Pairing::Unpaired(Gap::MisreadMatch)),
        ("auto=yes", "", "match", Pairing::Unpaired(Gap::MisreadOnWorkload(Auto))),
        ("", "cm-reload=a", "match", Pairing::Unpaired(Gap::CannotAddSearch(Obstacle::Hides(ConfigMapReload)))),
    ];
    for (metadata, template, on_secret, expected) in table {
        assert_eq!(pairing(metadata, template, on_secret), expected, "{metadata} | {template} | {on_secret}");
    }
}
