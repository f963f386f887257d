import pytest
from hypothesis import HealthCheck, example, given
from hypothesis import settings as property_settings
from hypothesis import strategies as st

from config.document import Document
from config.loader import PRESETS, load_settings
from core import BarcastError


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **options):
        (tmp_path / "my.yaml").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / "my.yaml", **options)

    return load


def test_a_file_changes_only_what_it_names(load):
    settings = load("model: {horizon: 5}\nstrategy: {exit_edge: -0.1}", defaults=PRESETS / "demo.yaml")
    assert (settings.model.name, settings.model.horizon) == ("blend", 5)
    assert (settings.strategy.enter_edge, settings.strategy.exit_edge) == (0.25, -0.1)
    strategy = load("strategy: {stop_deviations: 2}", defaults=PRESETS / "demo.yaml").strategy
    assert (strategy.name, strategy.bars, strategy.stop_deviations) == ("trend", 20, 2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_read_as_editors_save_them(load, encoding):
    text = "# Größe\r\nModel: garch\r\n\r\nrisk:\r\n\tMax-Lots: 1e-1\r\npaper:\r\n  # balance: 5\r\n"
    settings = load(text, encoding)
    assert (settings.risk.max_lots, settings.paper.balance) == (0.1, 10_000)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("22:00", "22:00"),
        ("NO", "NO"),
        ("0123", "0123"),
        (r"C:\new\terminal64.exe", r"C:\new\terminal64.exe"),
        (r'"C:\Users\Bo\new\terminal64.exe"', r"C:\Users\Bo\new\terminal64.exe"),
        (r'"C:\\new\\terminal64.exe"', r"C:\new\terminal64.exe"),
        (r'"\\host\share"', r"\\host\share"),
    ],
)
def test_values_mean_what_was_typed(tmp_path, typed, meant):
    (tmp_path / "my.yaml").write_text(f"key: {typed}")
    assert Document.read(tmp_path / "my.yaml").values == {"key": meant}


def test_a_model_folder_is_found_beside_the_settings(load, tmp_path):
    (tmp_path / "mine/model").mkdir(parents=True)
    assert load("model: mine").model.name == str((tmp_path / "mine").resolve())
    assert load("model: NeoQuasar/Kronos-mini").model.name == "NeoQuasar/Kronos-mini"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("risk:\n  max_lot: 1", "line 3: risk.max_lot: there is no such setting. Did you mean max_lots?"),
        ("balance: 5", "line 2: balance: there is no such setting. It belongs under paper."),
        (
            "symbols:\n  EURUSD: {digit: 5}",
            "line 3: symbols.EURUSD.digit: there is no such setting. Did you mean digits",
        ),
        ("risk: {}\nrisk: {}", "line 3: risk is already set on line 2."),
        (
            "paper:\n  balance: 10,000",
            'line 3: paper.balance: should be a plain number such as 0.5 or 10000, not "10,000"',
        ),
        ("paper:\n  balance: inf", "line 3: paper.balance: should be a finite number"),
        (
            "risk:\n  risk_per_trade_percent: 50",
            "line 3: risk.risk_per_trade_percent: should be less than or equal to 10",
        ),
        ("strategy: {exit_edge: 1}", "line 2: strategy: exit_edge is above enter_edge"),
        ("risk:\n  max_lots: 1\n max_margin_percent: 2", "line 4: "),
        ("a: " + "[" * 5000, "nests over 12 deep"),
        ("a: &a [*a]", "nests over 12 deep"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)), "50,000 values"),
        ("#" * 300_000, "too large"),
        ("risk: {max_lots:0.05}", "line 2: risk.max_lots: there is no such setting. Put a space"),
        ("paper: {balance: 10,000}", "quote a value that holds commas"),
        ("symbols:\n  EURUSD: {max_lots: 1}\n  eurusd: {max_lots: 2}", "line 4: EURUSD is already set on line 3"),
    ],
    ids=range(16),
)
def test_mistakes_name_the_file_line_and_key(load, text, message):
    with pytest.raises(BarcastError, match=r"my\.yaml") as caught:
        load(f"model: garch\n{text}")
    assert message in str(caught.value)


def test_a_reset_time_and_a_percent_mean_what_was_typed(load):
    risk = load("model: garch\nrisk:\n  drawdown: 10%\n  daily_loss: {percent: 5, reset: 22:00, clock: UTC}").risk
    assert (risk.drawdown.percent, risk.daily_loss.reset, risk.daily_loss.clock.name) == (10, 22 * 3600, "utc")


@pytest.mark.parametrize("typed", ["{password: hunter2}", "{password:hunter2}", "\n  password:hunter2"])
def test_a_password_in_the_file_is_refused_and_not_shown(load, typed):
    with pytest.raises(BarcastError, match="terminal") as caught:
        load(f"model: garch\nterminal: {typed}")
    assert "hunter2" not in str(caught.value)


def test_settings_pasted_from_a_web_page_read_as_if_typed(load):
    settings = load("```yaml\nmodel:\xa0garch\nterminal:\n\xa0\xa0server:\xa0My\xa0Broker\n```\n")
    assert (settings.model.name, settings.terminal.server) == ("garch", "My\xa0Broker")


def test_a_western_ansi_path_keeps_its_letters(load):
    assert load("model: garch\nterminal:\n  path: C:\\Jürgen", "cp1252").terminal.path == "C:\\Jürgen"


@property_settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.text(st.characters(min_codepoint=0x4E00, max_codepoint=0x9FA5) | st.characters(categories=["Lo"]), min_size=1)
)
@example("交易")
def test_valid_utf_8_is_never_taken_for_a_code_page(load, folder):
    assert load(f"model: garch\nterminal:\n  path: C:\\{folder}").terminal.path == f"C:\\{folder}"


@pytest.mark.parametrize(
    ("folder", "encoding"), [("我的交易软件", "gbk"), ("取引ツール", "shift_jis"), ("Торговля", "cp1251")]
)
def test_a_path_in_an_eastern_code_page_keeps_its_letters(load, folder, encoding):
    assert load(f"model: garch\nterminal:\n  path: C:\\{folder}", encoding).terminal.path == f"C:\\{folder}"


@pytest.mark.parametrize(
    "broken",
    [
        b"risk: [1",
        b"risk:\n  a: 1\n b: 2",
        b"risk:\n  a: 1\n  a: 2",
        b"mode: paper",
        b"risk 5",
        b"risk: '",
        b"risk: \0\xff",
    ],
)
@pytest.mark.parametrize("before", [b"", b"# mine\n"])
def test_a_lenient_reading_loses_only_the_broken_block(tmp_path, broken, before):
    path = tmp_path / "my.yaml"
    path.write_bytes(before + b"mode: direct\n" + broken + b"\nmarkets:\n- A H1\nterminal:\n  login: 7\n")
    with pytest.raises(BarcastError):
        Document.read(path)
    document = Document.read(path, lenient=True)
    assert document.values == {"mode": "direct", "markets": ["A H1"], "terminal": {"login": "7"}}
    assert document.lines["terminal", "login"] == path.read_bytes().count(b"\n")


def test_model_limits_apply_to_settings(load):
    with pytest.raises(BarcastError, match=r"line 3: model\.paths: must be a whole number from 1"):
        load("model:\n  name: garch\n  paths: 0")
