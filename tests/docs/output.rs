//! Each `console` block of the manual is the output of a real run: it equals one of the tests' snapshots.
//!
//! The line `<!-- snapshot: NAME -->` above a block names its file in `tests/cluster/snapshots/expected`. With
//! `INSTA_UPDATE=always`, the blocks are written again from those files.

use regex::{Captures, Regex};

use super::{pages, read, root};

fn snapshot(name: &str) -> String {
    let file = read(&root().join(format!("tests/cluster/snapshots/expected/{name}.snap")));
    let (_header, text) = file.split_once("\n---\n").expect("a snapshot begins with a header");
    format!("{}\n", text.trim_end())
}

#[test]
fn each_block_of_output_is_a_snapshot() {
    let block = Regex::new(r"(?ms)^(?:<!-- snapshot: (\S+) -->\n)?```console\n.*?^```").unwrap();
    let is_updating = std::env::var("INSTA_UPDATE").is_ok_and(|value| value == "always");
    let mut outdated = Vec::new();
    for page in pages() {
        let text = read(&page);
        let expected = block.replace_all(&text, |found: &Captures| {
            let Some(name) = found.get(1).map(|name| name.as_str()) else {
                panic!("{}: put <!-- snapshot: NAME --> above\n{}", page.display(), &found[0])
            };
            format!("<!-- snapshot: {name} -->\n```console\n{}```", snapshot(name))
        });
        if expected != text && is_updating {
            std::fs::write(&page, &*expected).unwrap();
        } else if expected != text {
            outdated.push(page);
        }
    }
    assert!(
        outdated.is_empty(),
        "run INSTA_UPDATE=always cargo test --test docs, and read the change of {outdated:#?}"
    );
}

#[test]
fn each_task_page_shows_output() {
    for page in [
        "README.md",
        "docs/install.md",
        "docs/wiring.md",
        "docs/restarts.md",
        "docs/outage.md",
        "docs/rotate.md",
        "docs/check.md",
    ] {
        assert!(read(&root().join(page)).contains("\n```console\n"), "{page}");
    }
}
