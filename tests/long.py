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
    "weeks of trading": [
        "bridge/live/test_month.py",
        "bridge/backtest/test_beside_a_run.py::test_a_month_of_real_bars",
        "bridge/cli/test_demo_command.py::test_the_demo_needs_no_arguments",
    ],
    "years of real bars": [
        "core/test_evaluation.py::test_garch_scores_its_known_crps_on_real_bars",
        "core/test_calibration.py::test_a_biased_narrow_model_is_mended_on_real_bars",
        "core/models/hidformer/test_forecasts.py::test_it_beats_garch_on_real_bars",
        "core/barfile/test_real_files.py::test_market_files_have",
        "core/market/test_hours.py::test_real_next_bars_are_predicted",
    ],
    "planted bugs": [
        "bridge/execution/test_simulation.py::test_a_bug_planted",
        "bridge/execution/test_simulation.py::test_a_safeguard",
    ],
    "kills at every step": [
        "bridge/execution/test_restarts.py::test_a_kill_at_each_write_and_send",
        "bridge/cli/test_demo_command.py::test_a_killed_demo",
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
