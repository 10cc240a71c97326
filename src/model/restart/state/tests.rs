use super::*;
use crate::model::fixture::{annotations, at};
use crate::model::restart::fixture::{App, passing_failure};

fn stale() -> App {
    App::stale("app")
}

/// Our restart at second 10, with a deadline at second 100.
fn restart() -> Restart {
    Restart { at: at(10), generation: 1, was_ready: true, deadline: at(100) }
}

fn left_to_reloader() -> State {
    State::Waiting(Wait { when_idle: WhenIdle::GiveUpAt(at(60)), was_ready: true, deadline: at(100) })
}

fn after(state: State, app: &App, second: i64) -> State {
    step(state, &app.observation(second), at(second))
}

#[test]
fn a_stale_workload_is_restarted_and_followed_until_its_pods_are_fresh() {
    assert_eq!(after(State::to_restart(at(100)), &stale(), 10), State::Due(restart()));
    let sent = after_patch(restart(), PatchResult::Accepted);
    assert_eq!(after(sent.clone(), &stale(), 11), sent);
    let rolling = after(sent, &stale().restarted(10, Progress::Replacing), 12);
    assert_eq!(rolling, State::Rolling(restart()));
    assert_eq!(after(rolling, &stale().restarted(10, Progress::Settled), 13), State::Done(Outcome::Restarted));
}

#[test]
fn a_restart_waits_until_new_pods_can_be_told_from_old_ones() {
    let waiting = State::to_restart(at(100));
    assert_eq!(after(waiting.clone(), &stale(), 2), waiting);
    assert!(matches!(after(waiting, &stale(), 3), State::Due(_)));
}

#[test]
fn someone_elses_rollout_is_followed_and_never_doubled() {
    let following = after(State::to_restart(at(100)), &App { progress: Progress::Replacing, ..stale() }, 10);
    assert!(matches!(following, State::Following(_)));
    let unready = App { progress: Progress::Unready, pods: vec![11], ..stale() };
    assert_eq!(after(following.clone(), &unready, 12), following);
    assert_eq!(after(following.clone(), &App { pods: vec![11], ..stale() }, 13), State::Done(Outcome::Fresh));
    assert!(matches!(after(following, &stale(), 13), State::Due(_)));
}

#[test]
fn a_conflict_leads_to_another_look_and_a_refusal_ends_it() {
    assert_eq!(after_patch(restart(), PatchResult::Conflict), State::to_restart(at(100)));
    let refused = PatchResult::Failed(Failure { cause: "no".into(), may_pass: false });
    assert_eq!(after_patch(restart(), refused), State::Done(Outcome::Failed("no".into())));
}

#[test]
fn a_rollout_that_fails_speaks_against_the_data_only_if_the_workload_was_ready() {
    let (slow, failed) = (stale().restarted(10, Progress::Replacing), stale().restarted(10, Progress::Failed));
    assert_eq!(after(State::Sent(restart()), &slow, 101), State::Done(Outcome::NotReady));
    assert_eq!(after(State::Sent(restart()), &failed, 20), State::Done(Outcome::NotReady));
    let broken = Restart { was_ready: false, ..restart() };
    assert_eq!(after(State::Sent(broken), &slow, 101), State::Done(Outcome::StillNotReady));
}

#[test]
fn an_accepted_patch_is_no_success() {
    let reverted = App { generation: 3, ..stale() };
    assert_eq!(after(State::Sent(restart()), &reverted, 12), State::Done(Outcome::Reverted));
    let same_pods = App { generation: 2, restarted_at: Some(10), ..stale() };
    assert_eq!(after(State::Sent(restart()), &same_pods, 12), State::Checking(restart()));
    assert_eq!(after(State::Sent(restart()), &same_pods, 101), State::Done(Outcome::NotReplaced));
}

#[test]
fn a_paused_or_deleted_workload_is_left() {
    for state in [State::to_restart(at(100)), left_to_reloader()] {
        let paused = after(state.clone(), &App { paused: true, ..stale() }, 10);
        assert!(matches!(paused, State::Done(Outcome::LeftAlone(_))));
        assert_eq!(step(state, &Observation::Deleted, at(10)), State::Done(Outcome::Deleted));
    }
}

#[test]
fn reloaders_own_pause_is_waited_out_and_halts_nobody() {
    for progress in [Progress::Settled, Progress::Replacing] {
        let Observation::Present(mut observed) = App { progress, ..stale() }.observation(70) else { unreachable!() };
        let pause = annotations(&format!("pause-period=1h paused-at={}", at(0)));
        let paused = App { progress, paused: true, ..stale() }.objects().remove(0);
        observed.workload = paused.with(serde_json::json!({"metadata": {"annotations": pause}})).workload();
        let after = |second| step(left_to_reloader(), &Observation::Present(observed.clone()), at(second));
        assert!(!matches!(after(70), State::Done(_)));
        assert!(matches!(after(1000), State::Done(Outcome::LeftAlone(NoRestart::Blocked(_)))));
    }
}

#[test]
fn reloader_has_its_head_start_and_no_more() {
    assert_eq!(after(left_to_reloader(), &stale(), 59), left_to_reloader());
    assert_eq!(after(left_to_reloader(), &stale(), 60), State::Done(Outcome::NotReplaced));
}

#[test]
fn a_rollout_that_cannot_be_read_is_followed_on_and_in_the_end_speaks_against_new_data() {
    let (rolling, unreadable) = (State::Rolling(restart()), Observation::Unreadable(passing_failure()));
    assert_eq!(step(rolling.clone(), &unreadable, at(100)), rolling);
    assert!(matches!(step(rolling, &unreadable, at(101)), State::Done(outcome) if outcome.speaks_against_new_data()));
}

#[test]
fn a_patch_with_no_clear_answer_counts_as_made_until_it_is_seen_not_to_be() {
    let sent = after_patch(restart(), PatchResult::Failed(passing_failure()));
    assert_eq!(after(sent.clone(), &stale().restarted(10, Progress::Replacing), 11), State::Rolling(restart()));
    assert_eq!(after(sent.clone(), &stale(), 14), sent);
    assert_eq!(after(sent, &stale(), 15), State::to_restart(at(100)));
}

#[test]
fn a_workload_that_an_earlier_run_broke_does_not_count_as_broken_before() {
    for progress in [Progress::Replacing, Progress::Unready] {
        let broken = stale().restarted(10, progress);
        assert_eq!(after(State::to_restart(at(100)), &broken, 101), State::Done(Outcome::NotReady));
    }
    let broken_before = App { restarted_unready: true, ..stale().restarted(10, Progress::Replacing) };
    assert_eq!(after(State::to_restart(at(100)), &broken_before, 101), State::Done(Outcome::StillNotReady));
}

#[test]
fn our_stuck_rollout_is_restarted_again_once_the_data_has_changed_since() {
    let mended = stale().restarted(10, Progress::Failed).observation_after_change(50, 60);
    assert!(matches!(step(State::to_restart(at(100)), &mended, at(60)), State::Due(Restart { was_ready: true, .. })));
}

#[test]
fn pods_are_judged_against_the_secret_as_it_is_now() {
    let done = stale().restarted(10, Progress::Settled);
    // The second change is too close to the pod's start to be sure about.
    for changed_at in [11, 20] {
        let observation = done.observation_after_change(changed_at, 30);
        assert_eq!(step(State::Rolling(restart()), &observation, at(30)), State::Done(Outcome::ChangedAgain));
    }
}
