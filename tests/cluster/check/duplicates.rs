//! Names that several folders define.

use super::*;

#[test]
fn every_definition_of_a_consumer_counts_in_any_order_of_the_files() {
    let app = deployment("shop", "app", &["db"]);
    let searching = app.annotated(SEARCH, "true");
    let others = [app.annotated(AUTO, "true"), app.annotated(AUTO, "false"), deployment("shop", "app", &[])];
    for definer in [external_secret("shop", "db"), managed_secret("shop", "db")] {
        let expected = [format!("missing-match {}/db", definer["kind"].as_str().unwrap())];
        for other in &others {
            for position in 0..3 {
                let dir = tree(&[("secret.yaml", &definer.to_string())]);
                for n in 0..3 {
                    dir.write(&format!("{n}/app.yaml"), if n == position { &searching } else { other }.to_string());
                }
                assert_eq!(findings(&check(&dir, ". -o json")), expected, "{position} among {other}");
            }
        }
    }
}

#[test]
fn a_folder_with_its_own_secret_is_not_blamed_for_anothers_consumer() {
    let (app, writer) = (deployment("shop", "app", &["db"]), external_secret("shop", "db"));
    for (automatic, searching) in [("a", "b"), ("b", "a")] {
        let dir = Scratch::new();
        dir.write(&format!("{automatic}/all.yaml"), format!("{writer}\n{}", app.annotated(AUTO, "true")));
        dir.write(&format!("{searching}/all.yaml"), format!("{writer}\n{}", app.annotated(SEARCH, "true")));
        let report = check(&dir, ". -o json");
        assert_eq!(findings(&report), ["missing-match ExternalSecret/db"]);
        assert_eq!(report.json()["findings"][0]["file"], format!("{searching}/all.yaml"));
    }
}
