//! The tests that need a program which does not come with envtest, such as Helm or kube-controller-manager. Where its
//! program is missing a test shows as ignored, and when `CI` is set it fails.
//!
//! A test is a public function that `main` lists. One that is not listed is dead code, which the compiler reports.

#[path = "../harness/mod.rs"]
mod harness;

mod access;
mod backfill;
mod bulk;
mod calls;
mod cap;
mod chart;
mod coverage;
mod delivery;
mod eso;
mod explain;
mod heal;
mod html;
mod lag;
mod monitoring;
mod pre_commit;
mod proof;
mod receipt;
mod reloader;
mod render;
mod reports;
mod restart;
mod restart_choice;
mod rollback;
mod shop;
mod staleness;

use std::process::ExitCode;
use std::sync::LazyLock;

use harness::binaries::locate;
use harness::install::Stack;
use harness::process::in_network_namespace;
use harness::process::run;
use harness::{assert_has, upstream};
use libtest_mimic::{Arguments, Trial};

const HELM: &str = "helm";
const CHROMEDRIVER: &str = "chromedriver";
const GO: &str = "go";
/// A test that needs this runs in a network namespace of its own, with its API server.
const NETWORK_NAMESPACE: &str = "unshare";
const IS_ISOLATED: &str = "SECRETWIRE_TEST_IS_ISOLATED";
const PROMETHEUS: &str = "prometheus";
const KUSTOMIZE: &str = "kustomize";
const PRE_COMMIT: &str = "pre-commit";
const CONTROLLERS: &str = "kube-controller-manager";

/// One cluster with default settings, for the tests that need only a namespace of their own.
static SHARED: LazyLock<Stack> = LazyLock::new(|| Stack::start("--log-level trace"));

/// Names each test after its function.
macro_rules! trials {
    ($($programs:expr => [$($test:path),+ $(,)?]),+ $(,)?) => {
        vec![$($(trial(stringify!($test), &$programs, $test)),+),+]
    };
}

fn main() -> ExitCode {
    // They start in this order, so the longest come first.
    let trials = trials! {
        [GO, HELM, CONTROLLERS, NETWORK_NAMESPACE, "ip"] => [
            reloader::explain_says_what_reloader_restarts_before_and_after_wiring,
            reloader::explain_says_what_reloader_restarts_under_auto_reload_all,
            reloader::a_match_that_comes_in_the_rotating_write_is_in_the_plan,
            delivery::a_rotation_during_either_switch_is_neither_lost_nor_doubled,
        ],
        [GO, HELM, CONTROLLERS] => [
            lag::a_lag_is_a_warning_then_an_error_and_its_command_ends_it,
            lag::delivery_forces_a_lagging_secret_when_its_pods_fail_or_the_new_value_works,
            lag::a_push_secret_and_a_cluster_external_secret_are_followed_by_name,
            lag::the_child_of_a_cluster_external_secret_is_synced_however_busy_eso_is,
        ],
        [HELM, GO] => [
            reports::reports_follow_the_findings_under_either_definition_and_settle,
            reports::more_stale_workloads_than_there_are_series_fit_the_metrics_and_the_reports_and_settle,
            reports::a_secrets_value_reaches_no_report_page_record_or_series,
        ],
        [HELM, CONTROLLERS] => [
            delivery::delivery_goes_by_key_one_first_and_every_command_knows_the_mode,
            delivery::delivery_catches_up_once_after_its_own_downtime,
            delivery::a_lease_that_is_deleted_or_damaged_loses_no_restart,
            delivery::an_outage_of_the_api_server_halts_nothing,
            delivery::a_silent_watch_frees_no_slot_and_shows_in_a_metric,
            delivery::without_its_rights_delivery_says_so_and_the_wiring_stays,
            delivery::rotate_follows_the_restarts_of_serve_and_makes_none_itself,
            heal::bad_data_halts_the_consumers_of_its_secret_and_other_namespaces_go_on,
            heal::a_workload_whose_status_keeps_changing_is_healed_at_the_first_attempt,
            heal::two_replicas_heal_what_reloader_left_within_the_cap_the_window_and_three_attempts,
        ],
        [GO, CONTROLLERS] => [
            eso::fix_leaves_a_generator_alone_and_its_advice_rotates_nothing,
            eso::rotating_one_of_two_merged_writers_leaves_the_other_alone_and_is_not_misled_by_it,
            eso::the_child_of_a_cluster_external_secret_syncs_once_and_its_siblings_not_at_all,
            proof::siblings_hold_until_each_has_the_value_and_a_sync_that_changes_nothing_is_no_rotation,
            proof::a_secret_that_eso_has_left_behind_holds_or_is_named,
            proof::a_copy_by_the_kubernetes_provider_lags_until_it_syncs,
            proof::a_pinned_version_is_held_after_the_sync_that_we_advise,
            proof::a_spec_that_eso_has_not_synced_holds_and_is_reported,
        ],
        [HELM] => [
            access::the_table_of_rights_is_what_each_profile_renders,
            access::with_no_access_to_secrets_everything_else_works_and_nothing_is_forbidden,
            backfill::helm_installs_a_workload_before_its_external_secret_and_it_ends_up_wired,
            calls::one_call_gives_the_warnings_and_denials_of_two_each_once,
            calls::what_a_later_webhook_mends_is_never_denied_and_with_always_validate_not_warned_of,
            calls::helms_labels_keep_no_secret_from_admission_where_the_backfill_could_not_make_up_for_it,
            calls::with_cert_manager_a_change_of_values_leaves_no_half_of_a_webhook_behind,
            chart::every_option_renders_the_same_twice_and_the_api_server_accepts_it,
            chart::warn_only_is_one_value_and_another_value_drops_write_access,
            chart::values_that_cannot_work_are_refused_by_name,
            coverage::each_choice_of_secrets_is_sent_and_wires_just_its_own,
            coverage::a_rotation_that_wipes_the_annotations_keeps_match_only_while_the_webhook_is_up,
            heal::argo_rollouts_are_wired_audited_and_restarted_when_named,
            rollback::helm_may_roll_back_to_a_fault_and_may_not_upgrade_to_one,
        ],
        [HELM] => [
            render::charts::a_chart_is_pulled_only_when_asked_and_once_for_all_its_releases,
            render::charts::a_chart_dir_supplies_a_folder_or_an_archive_of_the_right_version,
            render::charts::a_dependency_is_pulled_to_a_temporary_folder,
            render::charts::what_a_kustomization_would_fetch_is_left_out_and_hides_no_other_object,
            render::layouts::overlays_with_kubectl,
            render::layouts::a_local_chart_with_its_defaults,
            render::layouts::helm_releases_with_their_names_namespaces_and_values,
            render::layouts::a_post_renderer_counts_and_values_that_no_manifest_gives_withhold_the_verdict,
            render::layouts::applications_of_a_chart_a_kustomization_and_a_folder,
            render::layouts::a_chart_is_rendered_with_argos_override_files_for_a_cluster_that_has_eso,
            render::layouts::roots_are_clusters_of_their_own_until_flux_or_argo_joins_them,
            render::layouts::two_flux_clusters_share_a_folder_with_their_own_variables,
            render::deployers::kustomizations_in_a_circle_and_documents_that_kustomize_drops_are_unchecked,
            render::deployers::what_argo_expands_is_unchecked_and_what_it_drops_is_dropped,
            render::deployers::a_deployer_edits_the_folders_own_kustomization,
            render::deployers::flux_strips_quotes_and_line_breaks_ignores_files_and_pins_by_digest,
            render::safety::a_failed_render_has_the_programs_own_message_and_hides_no_other,
            render::safety::without_the_programs_the_files_are_judged_as_they_are_written,
            render::safety::a_render_that_does_not_end_is_stopped,
            render::safety::an_interrupt_stops_the_programs_and_removes_the_temporary_files,
            render::safety::no_plugin_runs_and_no_name_becomes_an_option,
            render::safety::a_programs_message_shows_no_secrets_data,
            render::sources::fix_edits_a_base_and_no_template,
            render::sources::fix_leaves_a_base_that_another_overlay_changes_or_that_was_not_given,
        ],
        [HELM, KUSTOMIZE] => [
            render::layouts::overlays_with_kustomize,
            render::layouts::a_kustomization_with_helm_charts,
        ],
        [PRE_COMMIT, "git"] => [pre_commit::the_system_hook_runs_the_installed_program],
        [CONTROLLERS] => [
            backfill::pairs_are_wired_in_either_order_with_no_new_replica_set,
            backfill::what_an_outage_missed_is_wired_and_unwired_with_no_new_replica_set,
            cap::a_rollout_that_cannot_be_read_keeps_its_slot,
            cap::running_restart_again_breaks_nothing_more_and_finishes_once_the_data_is_mended,
            cap::rotate_follows_many_consumers_over_a_few_connections,
            explain::explain_tells_who_restarts_why_and_what_caused_the_last_rollout,
            restart::stale_workloads_are_restarted_two_at_a_time,
            restart::held_and_opted_out_workloads_are_reported_and_left_alone,
            restart::a_refused_or_reverted_patch_hides_nothing_and_an_unready_rollout_stops_the_rest,
            restart::a_workload_that_was_broken_before_does_not_stop_the_rest,
            restart::rotate_never_calls_fresh_what_it_did_not_follow_or_may_not_restart,
            restart::rotate_writes_a_plain_secret_and_restarts_those_that_reloader_does_not,
            restart::rotate_forces_an_external_secret_until_its_data_changes_and_names_who_is_left,
            restart_choice::restart_takes_workloads_by_name_and_says_what_a_selector_matched,
            restart_choice::a_secret_that_changes_again_during_restart_is_not_called_fresh,
            restart_choice::ctrl_c_names_who_is_left_and_a_command_that_finishes_the_job,
            restart::the_restart_that_a_report_suggests_keeps_the_reloader_flags_and_works_as_printed,
            rollback::a_rollback_to_a_faulty_revision_is_not_denied,
            staleness::only_a_change_of_data_makes_a_workload_stale,
            staleness::a_secret_that_is_deleted_and_made_again_has_its_consumers_reported,
            staleness::a_rotation_in_an_outage_is_reported_afterwards_and_a_corrupt_stamp_is_repaired,
        ],
        [HELM, PROMETHEUS] => [monitoring::every_query_of_the_dashboard_has_data_and_the_alerts_name_their_objects],
        [CHROMEDRIVER] => [
            html::the_page_makes_no_request_keeps_text_as_text_and_is_filtered_by_keyboard,
            html::the_counts_and_commands_follow_the_filter_which_is_kept_in_the_address,
            html::a_lagging_secret_is_never_green_and_a_pod_shows_its_age_and_its_health,
            html::a_filter_chooses_pairs_and_every_row_and_count_follows,
            html::each_of_several_clusters_has_its_own_counts_and_an_unread_one_is_never_hidden,
            html::a_held_receipt_shows_all_its_evidence_on_a_phone,
            receipt::the_receipt_stands_alone_and_fits_a_phone,
            html::a_command_copied_from_the_page_clears_its_finding,
            html::the_page_is_whole_with_scripts_off_in_the_dark_and_in_print,
        ],
    };
    let mut arguments = Arguments::from_args();
    arguments.test_threads = arguments.test_threads.or_else(|| std::env::var("RUST_TEST_THREADS").ok()?.parse().ok());
    libtest_mimic::run(&arguments, trials).exit_code()
}

fn is_missing(program: &str) -> bool {
    // Some systems have the program, and allow only root to use it.
    locate(program).is_none() || (program == NETWORK_NAMESPACE && !run(&mut in_network_namespace("true"), "").success)
}

fn run_isolated(name: &str) {
    // The namespace has no route to a registry.
    for program in ["reloader", "external-secrets"] {
        upstream::built(program);
    }
    let mut this_test = in_network_namespace(std::env::current_exe().unwrap());
    let output = run(this_test.args(["--exact", name]).env(IS_ISOLATED, "1"), "").ok();
    assert_has(&output.out, &["1 passed"]);
}

fn trial(name: &str, programs: &[&str], test: fn()) -> Trial {
    let missing: Vec<_> = programs.iter().copied().filter(|program| is_missing(program)).collect();
    if missing.is_empty() {
        let (isolates, own_name) =
            (programs.contains(&NETWORK_NAMESPACE) && std::env::var_os(IS_ISOLATED).is_none(), name.to_owned());
        return Trial::test(name, move || {
            if isolates {
                run_isolated(&own_name)
            } else {
                test()
            }
            Ok(())
        });
    }
    let needs = format!("needs {}", missing.join(" and "));
    let failure = format!("it {needs}; put that on PATH; .ci/run shows how to install each");
    let is_ci = std::env::var_os("CI").is_some();
    Trial::test(name, move || Err(failure.into())).with_kind(needs).with_ignored_flag(!is_ci)
}
