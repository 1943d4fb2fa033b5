"""Hours, rates, periods still to come, and the questions about likely slips."""

import numpy as np
import pandas as pd
import pytest
from calibrate.models.climate.columns import LAYOUT as CLIMATE
from data.known_log import assert_noted, caveats, offered

from calibrate._core.notices import Question
from calibrate.model.copies import copies

HEAD = "date,hours,recordables\n"
nan = np.nan


def column(table, name):
    return table.columns[name][0]


def monthly(start="2023-01", **columns):
    length = len(next(iter(columns.values())))
    return pd.DataFrame({"date": pd.period_range(start, periods=length, freq="M"), **columns})


def test_an_empty_cell_is_missing_and_planned_hours_stay(read):
    table = read(HEAD + "2024-01,900,0\n2024-02,800,\n2024-03,0,0\n2024-04,700,1\n2024-05,600,\n")
    np.testing.assert_array_equal(column(table, "recordables"), [0, nan, nan, 1, nan])
    np.testing.assert_array_equal(column(table, "hours"), [900, 800, nan, 700, 600])
    assert_noted(table, "unexposed_zeros_left_out", periods="2024-03-01")


def test_zeros_beside_planned_hours_are_no_observations(read):
    start = "2026-10"
    plan = monthly(start, hours=[9000] * 5, recordables=[1, 0, 0, 0, 0])
    np.testing.assert_array_equal(column(read(plan), "recordables"), [1, 0, nan, nan, nan])
    np.testing.assert_array_equal(
        column(read(plan, to="2199-12-31"), "recordables"), [1, 0, 0, 0, 0]
    )
    scenario = monthly(start, hours=[9000] * 5, recordables=[1, 0, 0, 1, 0])
    np.testing.assert_array_equal(column(read(scenario), "recordables"), [1, 0, 0, 1, 0])


def test_an_old_plan_filled_with_zeros_is_asked_about(read, follow):
    log = monthly(hours=[9000] * 7, recordables=[1, 0, 1, 0, 0, 0, 0])
    assert not caveats(read(log))
    log["near_misses"] = [5, 7, 4, 6, 0, 0, 0]
    for table in (follow(log), read(log, to="2023-04-30")):
        assert np.isnan(column(table, "near_misses")[4:]).all() and len(table.axis) == 7
    # Unlike a last day, that answer cuts off no case that comes later.
    log.loc[5, "recordables"] = 2
    later = read(log, plan_from="2023-05-01")
    np.testing.assert_array_equal(column(later, "recordables"), [1, 0, 1, 0, 0, 2, nan])


def test_zeros_before_a_busy_record_with_no_hours_are_asked_about(follow):
    assert column(follow(monthly(trc=[0, 0, 0, 5, 3, 6, 2])), "recordables").tolist() == [
        5,
        3,
        6,
        2,
    ]


def test_a_log_of_zeros_is_ordinary(read):
    table = read(
        monthly(hours=[9000] * 12, recordables=[0] * 12, near_misses=[0] * 12, trir=[0] * 12)
    )
    assert column(table, "recordables").tolist() == [0] * 12 and not caveats(table)


def test_workers_give_hours(read):
    crew = monthly(headcount=[60, 90], trc=[0, 1])
    assert column(read(crew), "hours") == pytest.approx([10_000, 15_000])
    assert column(read(crew, hours_per_worker_year=2400), "hours") == pytest.approx([12e3, 18e3])


def test_an_audit_needs_no_hours(read):
    table = read(monthly(violations=[3, 5], workers_observed=[40, 50]))
    assert set(table.columns) == {"violations", "workers_observed"} and not caveats(table)


@pytest.mark.parametrize(
    ("headers", "cases", "definition"),
    [
        (["Lost time injuries", "Medical treatment cases"], 3, None),
        (["Fatalities", "LTI", "RWC", "MTC", "First aid"], 10, None),
        (["LTI", "TRC"], 2, None),
        (["LTI", "First aid"], 1, "lti"),
        (["Accidents"], 1, "accidents"),
    ],
)
def test_kinds_of_case(read, headers, cases, definition):
    table = read(monthly(hours=[9e4], **{name: [at] for at, name in enumerate(headers, 1)}))
    assert column(table, "recordables").tolist() == [cases]
    assert table.definitions.get("recordables") == definition


def test_a_list_is_summed_and_an_empty_part_is_asked_about(follow):
    log = monthly(Ours=[5000, 6000], Theirs=[500, 600], A=[1, 1], B=[2, None])
    columns = {"hours": ["Ours", "Theirs"], "recordables": ["A", "B"]}
    table = follow(log, "They are 0", columns=columns)
    assert column(table, "hours").tolist() == [5500, 6600]
    assert column(table, "recordables").tolist() == [3, 1]
    unknown = follow(log, "They are unknown", columns=columns)
    np.testing.assert_array_equal(column(unknown, "recordables"), [3, nan])


def test_a_dash_is_a_zero_unless_many_cases_were_due(read, follow):
    assert column(read(monthly(hours=[9e4] * 3, trc=[2, "-", 0])), "recordables").sum() == 2
    large = follow(monthly(hours=[9e6] * 3, trc=[90, "-", 85]), "Unknown")
    np.testing.assert_array_equal(column(large, "recordables"), [90, nan, 85])


@pytest.mark.parametrize(
    ("header", "hours", "label"),
    [
        ("rate", 2e5, "200,000 hours"),
        ("TRIR (per 200k hrs)", 2e5, "200,000 hours"),
        ("TRIR (1,000,000 h)", 1e6, "1,000,000 hours"),
        ("TRIR per million", 1e6, "1,000,000 hours"),
        ("rate_per_1000000_hours", 1e6, "1,000,000 hours"),
        ("Rate/1M man-hours", 1e6, "1,000,000 hours"),
        ("Recordables per million hours worked", 1e6, "1,000,000 hours"),
        ("TRIFR", 1e6, "1,000,000 hours"),
        ("AFR per 100,000 hours", 1e5, "100,000 hours"),
        ("Rate per 100 FTE", 2e5, "100 full-time workers"),
        ("Injuries per 1.000 employees", 2e6, "1,000 workers"),
        ("Incidence rate (per 100 000 workers)", 2e8, "100,000 workers"),
    ],
)
def test_a_header_names_its_base(read, header, hours, label):
    table = read(pd.DataFrame({"year": [2022, 2023], header: [2.4, 2.3]}))
    assert (table.rate_base.hours, table.rate_base.label) == (hours, label)
    assert column(table, "rate").tolist() == [2.4, 2.3]


@pytest.mark.parametrize(
    "text",
    [
        "Rates are per million hours worked\nyear,rate\n2023,2.3\n",
        'year,rate\n2023,2.3\n"* per 1,000,000 hours"\n',
        "year,rate\n,per million hours\n2023,2.3\n",
        ",Per million hours\nyear,rate\n2023,2.3\n",
    ],
)
def test_a_title_a_footnote_or_a_unit_names_the_base(read, text):
    assert read(text).rate_base.hours == 1e6


@pytest.mark.parametrize("header", ["AFR", "Rate per 100000", "Rate per 1000 shifts", "Rate (%)"])
def test_an_unclear_base_is_never_the_default(refusal, header):
    assert "rate_per" in refusal(f"year,{header}\n2023,2.3\n", columns={"rate": header})


def test_a_setting_cannot_contradict_a_header(refusal):
    assert "rate_per" in refusal("year,Rate per million hours\n2023,2.3\n", rate_per="200000 hours")


def test_a_sites_rate_gives_back_its_counts(read, question):
    hours, cases = np.array([12137, 9800, 30500, 14250]), np.array([1, 0, 3, 2])
    table = read(monthly(hours=hours, TRIR=np.round(cases / hours * 2e5, 1)))
    assert column(table, "recordables").tolist() == cases.tolist() and not caveats(table)
    mislabelled = monthly(hours=hours, TRIR=np.round(cases / hours * 1e6, 1))
    assert offered(question(mislabelled))[0] == {"rate_per": "1,000,000 hours"}
    assert column(read(mislabelled, rate_per="1000000 hours"), "recordables").tolist() == [
        1,
        0,
        3,
        2,
    ]


def test_a_rate_that_does_not_pin_its_counts_stays_a_rate(read, question):
    national = read("year,hours,rate\n2022,14000000000,2.4\n2023,15000000000,2.3\n")
    assert "recordables" not in national.columns and not caveats(national)
    log = monthly(hours=[12137, 9800, 14250], TRIR=[3.12, 3.05, 2.98])
    assert question(log).code == "rate_as_if_rolling"
    rolling = read(log, cumulative=[])
    assert "recordables" not in rolling.columns


@pytest.mark.parametrize(("scaled", "base_hours"), [(12, 2e6), (1, 2e6 / 12)])
def test_a_monthly_rate_per_workers_may_or_may_not_be_yearly(read, refusal, scaled, base_hours):
    workers, cases = np.array([230, 310, 275]), np.array([1, 0, 2])
    log = monthly(workers=workers)
    log["Rate per 1,000 workers"] = np.round(scaled * cases / workers * 1000, 2)
    table = read(log)
    assert column(table, "recordables").tolist() == [1, 0, 2]
    assert table.rate_base.hours == pytest.approx(base_hours)
    assert "1,000 workers a month" in refusal(log.drop(columns="workers"))


def test_a_rate_per_workers_stands_for_their_own_hours(read):
    table = read("year,workers,hours,Rate per 100 workers\n2023,200,500000,3.5\n")
    assert column(table, "recordables").tolist() == [7] and table.rate_base.hours == 250_000


def test_counts_come_before_a_rate(read, question):
    log = monthly(hours=[20_000] * 5, trc=[1] * 5, TRIR=[10, 100, 10, 10, 10])
    assert question(log).place == 'DataFrame, row 1, "TRIR"'
    rolling = read(log.assign(TRIR=[3, 4, 3, 2, 3]))
    assert column(rolling, "recordables").tolist() == [1] * 5 and "rate" not in rolling.columns
    assert read(log.assign(TRIR=10), rate_per="1000000 hours").rate_base.hours == 1e6
    assert "rate" not in read(monthly(hours=[20_000], trc=[3], LTIFR=[50])).columns


@pytest.mark.parametrize(
    ("columns", "code", "hours"),
    [
        ({"hours": [9000, 95000, 9200, 9100]}, "hours_out_of_scale", 36_800),
        ({"hours": [9000, 950, 9200, 9100]}, "hours_out_of_scale", 36_800),
        ({"hours": [9.0, 9.5, 9.2, 9.1]}, "hours_in_other_unit", 36_800),
        ({"hours": [9000] * 4, "workers": [50, 5, 50, 50]}, "hours_against_workers", 36_000),
        ({"hours": [9000] * 4, "trc": [1, None, None, 2]}, "blanks_may_be_zeros", 36_000),
        ({"hours": [9000, None, 9000, 9000]}, "periods_may_be_quiet", 36_000),
        ({"hours": [9000] * 4, "site": ["North"] * 3 + ["Nrth"]}, "site_misspelt", 36_000),
        ({"hours": [9000] * 4, "trc": [3, None, None, 4]}, "blanks_may_be_zeros", 36_000),
    ],
)
def test_likely_slips_are_asked_about(question, follow, columns, code, hours):
    log = monthly(**{"trc": [1, 0, 2, 1], **columns})
    assert question(log).code == code
    table = follow(log)
    assert table.columns["hours"].sum() == pytest.approx(hours) and not table.pooled
    assert np.isfinite(table.columns["recordables"]).all()


def test_a_column_that_may_hold_another_series_is_asked_about(read):
    frame = monthly(hours=[9000] * 4, trc=[1, 0, 2, 1], **{"Near misses Q": [3] * 4})
    with pytest.raises(Question) as asked:
        read(frame)
    notice = asked.value.notice
    assert (notice.code, notice.values["headers"]) == ("column_could_count", ["Near misses Q"])
    use, leave = notice.remedies
    assert read(frame, columns=use.keys).columns["near_misses"].sum() == 12
    assert not read(frame, **leave.keys).has("near_misses")


def test_a_site_may_be_the_total_of_the_others(read, follow):
    hours = {"A": [9000, 8000], "B": [500, 700], "Group": [9500, 8700]}
    sites = pd.concat(monthly(hours=each, trc=[0, 0], site=name) for name, each in hours.items())
    assert follow(sites).sites == ("A", "B")
    assert follow(sites, "They are no total").sites == read(sites[:-1]).sites == tuple(hours)


def test_a_project_that_ramps_up_and_down_is_not_flagged(read):
    hours = [400, 4000, 15000, 42000, 60000, 51000, 20000, 2500, 300]
    assert not caveats(read(monthly(hours=hours, trc=[0, 0, 1, 0, 2, 1, 0, 0, 0])))


def test_copies_and_functions_are_found(read):
    random = np.random.default_rng(0)
    near_misses, other = random.uniform(1, 10, (2, 19))
    frame = pd.DataFrame({"month": range(19), "spc10": near_misses, "spe14": other})
    table = read(frame.assign(spf3=np.log(near_misses), spf4=near_misses.round(4)), CLIMATE)
    assert (
        copies(table) == {"spf3": "spf4", "spc10": "spf4"}
        and caveats(table) == ["series_derived"] * 2
    )
    trends = read(frame.assign(spc10=np.sort(near_misses), spe14=np.sort(other)), CLIMATE)
    assert copies(trends) == {} and not caveats(trends)


@pytest.mark.parametrize(
    ("header", "rates", "name"),
    [
        ("TRIR", (4, 2), "TRIR"),
        ("Monthly trifr (per million hours)", (20, 10), "TRIFR"),
        ("Recordable Incident Rate", (4, 2), "recordable incident rate"),
        ("Rate", (4, 2), ""),
        ("TRIR", (20, 10), "TRIR"),
        ("TRIR", (7, 9), ""),
        ("LTIFR", (10, 0), ""),
    ],
)
def test_the_rate_keeps_the_files_name_if_it_is_the_rate_of_the_cases(read, header, rates, name):
    text = f"Month,Hours,TRC,{header}\n2025-01,100000,2,{rates[0]}\n2025-02,100000,1,{rates[1]}\n"
    assert read(text).rate_name == name
