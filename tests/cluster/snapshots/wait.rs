//! `wait`

use super::estate::ESTATE;
use super::transcript::{as_user, assert_snapshot, online};

#[test]
fn one_look() {
    let commands = [
        "wait secret/db -n staleness --timeout 0s",
        "wait secret/unstamped -n staleness --timeout 0s -o json",
        "wait secret/unowned -n staleness --timeout 0s",
        "wait secret/plain -n wiring --timeout 0s",
        "wait --remote-key failing -A --timeout 0s",
        "wait secret/absent -n wiring",
        "wait deployment/fresh -n staleness",
        "wait secret/db --since yesterday",
    ];
    assert_snapshot(
        "wait",
        &(online(&ESTATE.cluster, &commands) + &as_user(&ESTATE.developer, &["wait db -n wiring"])),
    );
}
