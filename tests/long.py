"""The tests that are long by their nature, which the everyday run leaves out.

`pytest --all` runs them too, as CI does, and so does naming a file or a folder. Each feature keeps a quick test in the
everyday run. An entry is the start of a test's id, without `tests/`.
"""

import pytest

LONG = {
    "the manual's examples": ["docs/test_examples.py::test_the_examples_work_in_order"],
    "every order of imports": ["test_suite.py::test_each_module_can_be_imported_first"],
    "Wine": ["wine/"],
    "sanitizers": ["bridge/expert/test_source.py::test_no_memory_is_used_after_it_has_moved"],
    "published model sizes": ["core/models/kronos/test_reference.py::test_published_shapes_agree"],
    "days and weeks of trading": [
        "bridge/live/test_month.py",
        "bridge/live/test_runner.py::test_a_full_disk_stops_trades",
        "bridge/live/test_runner.py::test_every_n_bars",
        "bridge/backtest/test_beside_a_run.py",
        "bridge/cli/test_demo_command.py::test_the_demo_needs_no_arguments",
    ],
    "years of real bars": [
        "core/test_evaluation.py::test_garch_scores_its_known_crps_on_real_bars",
        "core/test_calibration.py::test_a_biased_narrow_model_is_mended_on_real_bars",
        "core/models/hidformer/test_forecasts.py::test_it_beats_garch_on_real_bars",
        "core/barfile/test_real_files.py::test_market_files_have",
        "core/market/test_hours.py::test_real_next_bars_are_predicted",
        "bridge/cli/test_demo_command.py::test_kronos_trades_real_exports",
    ],
    "verdicts on thousands of forecasts": [
        "core/test_evaluation.py::test_the_verdict_finds_a_planted_edge",
        "core/test_evaluation.py::test_a_suspect_bar_is_named",
        "bridge/backtest/test_results.py::test_no_edge_is_found_in_a_random_walk",
    ],
    "clusters and training in processes of their own": [
        "core/test_evaluation.py::test_all_cores_and_a_real_cluster",
        "core/training/test_hidformer.py::test_the_command_trains_from_scratch",
        "bridge/backtest/test_command.py::test_a_sweep_of_a_users_strategy",
        "bridge/cli/test_train_command.py::test_file_that_only_validates",
        "bridge/cli/test_verify_command.py::test_a_mismatch_fails",
        "bridge/live/test_retraining.py::test_the_real_worker",
    ],
    "outages waited out in real time": [
        "bridge/reporting/dashboard/test_browser.py::test_a_page_that_loses_its_server",
        "bridge/reporting/dashboard/test_browser.py::test_a_market_chosen_without_contact",
        "bridge/reporting/dashboard/test_browser.py::test_a_phone_keeps_the_age",
        "bridge/reporting/alerts/test_commands.py::test_a_hung_service",
    ],
    "the real loop and its commands, in real time": [
        "bridge/live/test_commands.py::test_run_signals_at_the_close",
        "bridge/live/test_commands.py::test_doctor_says_when_the_balance",
        "bridge/live/test_flatten.py::test_flatten_works_beside_the_loop[paper",
        "bridge/live/test_flatten.py::test_flatten_works_with_the_loop_dead",
        "bridge/live/test_flatten.py::test_a_paper_position_on_a_withdrawn_symbol",
        "bridge/live/test_flatten.py::test_flatten_outwaits",
        "bridge/live/test_flatten.py::test_flatten_leaves_a_deliberate_neighbour",
        "bridge/live/test_flatten.py::test_settings_that_left_a_position_behind_do_not_start[mode: paper",
        "bridge/mt5/test_child.py::test_the_child_does_not_outlive_its_parent[hang",
        "bridge/reporting/alerts/test_commands.py::test_doctor_sends_a_test",
        "bridge/reporting/dashboard/test_process.py::test_beside_run",
        "bridge/cli/test_bench_command.py::test_it_reports_each_model",
    ],
    "pages at a phone's width": [
        "bridge/reporting/dashboard/test_browser.py::test_hostile_names",
        "bridge/reporting/dashboard/test_browser.py::test_the_longest_header",
        "bridge/reporting/test_pages.py::test_a_page_draws_on_a_phone",
    ],
    "rare faults and planted bugs": [
        "bridge/execution/test_simulation.py::test_a_sample_of_schedules_with_a_full_disk",
        "bridge/execution/test_simulation.py::test_a_bug_planted",
        "bridge/execution/test_simulation.py::test_a_safeguard",
    ],
    "kills at every step": [
        "bridge/execution/test_restarts.py::test_a_kill_at_each_write_and_send",
        "bridge/cli/test_demo_command.py::test_a_killed_demo",
        "bridge/backtest/test_command.py::test_a_killed_backtest",
        "bridge/backtest/test_replay.py::test_a_crash_around_any_write",
    ],
}
PREFIXES = tuple(f"tests/{entry}" for entries in LONG.values() for entry in entries)
COLLECTED = pytest.StashKey[list[str]]()


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="Also run the long tests that tests/long.py lists.")


def _is_everyday(config):
    return not config.getoption("--all") and config.args_source is not pytest.Config.ArgsSource.ARGS


def pytest_collection_modifyitems(config, items):
    config.stash[COLLECTED] = [item.nodeid for item in items]
    if _is_everyday(config):
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid.startswith(PREFIXES)])
        items[:] = [item for item in items if not item.nodeid.startswith(PREFIXES)]


def pytest_terminal_summary(terminalreporter, config):
    if _is_everyday(config):
        terminalreporter.write_line(f"The long tests were left out: {', '.join(LONG)}. Add --all to run them too.")
