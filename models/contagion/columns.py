"""The columns of a site's safety log, under the names that people give them."""

from calibrate.model import Column, Layout, spellings
from calibrate.model.layout import CaseClass, CaseDefinition

from .formats import BLS_FLAT_FILE, OSHA_300A


def _negated(names: tuple[str, ...]) -> tuple[str, ...]:
    # "No LTI" may be short for their number, so "no" stands only before whole words.
    worded = (f"no {name}" for name in names if " " in name)
    return (*worded, *(f"{word} {name}" for word in ("non", "without") for name in names))


# A bare "Days away" may count days or cases, so it is a name of both.
_DAYS_AWAY = spellings("days away, days away from work")

_DEATHS = CaseClass(
    "deaths", spellings("fatality, fatal, fat, ftl, killed"), essential=False, rare=True
)
_AWAY = CaseClass(
    "days_away_cases",
    _DAYS_AWAY
    + spellings(
        """lost time, time loss, loss time, time lost, away from work, lost workday, lost day cases,
        lost days cases, lost workdays cases, lti, ltc, lta, lwc, lwdc, lwdi, dafw, dafwc, dawc,
        lt, ltid, indemnity"""
    ),
)
_RESTRICTED = CaseClass(
    "restricted_cases",
    spellings(
        """restricted, restriction, restricted duty, restricted workday, restricted activity,
        job transfer, transfer, modified, modified duty, light duty, alternate duty,
        alternative duty, alternate work, alternative work, suitable duty, djtr, rwc, rwi, rwdc,
        rdi, rdc, mw, mwc, mwi, adi, sdi"""
    ),
    essential=False,
)
_OTHER = CaseClass(
    "other_cases",
    spellings(
        """medical, medical treatment, medically treated, medical aid, medical attention,
        medical treatment beyond first aid, other recordable, recordable other, mtc, mti, mto,
        mt, ma, mai, orc, cases other, doctor, minor recordable"""
    )
    + _negated(("dart",)),
)
_DART = CaseClass(
    "dart_cases",
    spellings(
        """dart, days away restricted or transferred, days away restricted or transfer,
        days away from work job transfer or restriction, disabling"""
    ),
)
_NO_LOST_TIME = CaseClass(
    "no_lost_time_cases",
    spellings("nlt, nlti, health care") + _negated((*_AWAY.aliases, "lost days", "lost workdays")),
    residual=True,
)
_NON_FATAL = CaseClass("non_fatal_injuries", ("non fatal",), residual=True)
_SPECIFIED = CaseClass("specified_injuries", spellings("specified, major injury, major"))


def _by_absence(name: str, bounds: str, numbers: str, *initials: str) -> CaseClass:
    names = (
        f"{before} {bound} {number} {unit} {after}"
        for before, after in (
            ("", ""),
            ("lti", ""),
            ("lost time", ""),
            ("", "lti"),
            ("", "absence"),
            ("", "incapacitation"),
        )
        for bound in spellings(bounds)
        for number in spellings(numbers)
        for unit in ("day", "days")
    )
    return CaseClass(name, (*names, *initials))


_OVER_7 = _by_absence("over_7_day_injuries", ", over, more than", "7, seven", "o7d")
_OVER_3 = _by_absence("over_3_day_injuries", ", over, more than", "3, three", "o3d")
_UNDER_7 = _by_absence("under_7_day_injuries", "under, less than, up to, 1, 1 to", "7, seven")
_UNDER_3 = _by_absence("under_3_day_injuries", "under, less than, up to, 1, 1 to", "3, three")

_PER_MILLION = "1,000,000 hours"

LAYOUT = Layout(
    columns=(
        Column(
            "hours",
            "hours",
            "hours worked",
            spellings(
                """man hours, work hours, labour hours, person hours, worker hours, exposure hours,
                hours of exposure, mh, exposure"""
            ),
        ),
        Column(
            "workers",
            "workers",
            "the average number of workers",
            spellings(
                """employees, headcount, workforce, manpower, staff, personnel, fte, operatives,
                employment"""
            ),
        ),
        Column(
            "recordables",
            "count",
            "recordable cases",
            spellings("osha cases, trc, tri, rec"),
            stand_ins=spellings(
                """accidents, injuries, injured, incidents, cases, claims, riddor, reportables,
                injuries and illnesses, injuries or illnesses, injury illness, serious claims,
                wsib, wcb, wc, workers comp, workers compensation, notifiable"""
            ),
            definitions=(
                CaseDefinition((_DEATHS, _AWAY, _RESTRICTED, _OTHER)),
                CaseDefinition((_DEATHS, _DART, _OTHER)),
                CaseDefinition((_DEATHS, _OVER_7, _UNDER_7, _RESTRICTED, _OTHER)),
                CaseDefinition((_DEATHS, _OVER_3, _UNDER_3, _RESTRICTED, _OTHER)),
                CaseDefinition(
                    (_DEATHS, _SPECIFIED, _OVER_7),
                    "RIDDOR deaths, specified and over-7-day injuries",
                ),
                CaseDefinition(
                    (_DEATHS, _SPECIFIED, _OVER_3),
                    "RIDDOR deaths, major and over-3-day injuries",
                ),
                CaseDefinition(
                    (_DEATHS, _AWAY, _NO_LOST_TIME), "lost-time and no-lost-time claims"
                ),
                CaseDefinition((_DEATHS, _NON_FATAL), "fatal and non-fatal injuries"),
            ),
        ),
        Column(
            "rate",
            "rate",
            "the rate of recordable cases",
            spellings(
                """trir, trcr, tcir, tcr, rir, trc rate, trifr, trcf, trcfr, trif, incident rate,
                incidence rate, osha rate, recordable rate, recordable incident rate,
                recordable injury rate, recordable case rate, recordable incidence rate,
                recordable injury frequency rate"""
            ),
            rate_of="recordables",
            stand_ins=spellings(
                """ltifr, ltif, ltir, lti rate, lost time injury frequency rate, lost time rate,
                lost time injury rate, lost time incident rate, dart rate, dafw rate, afr, aifr,
                accident rate, injury rate, frequency rate, accident frequency rate,
                injury frequency rate, accident incidence rate"""
            ),
            bases={
                **dict.fromkeys(
                    spellings(
                        """trifr, trcf, trcfr, ltifr, ltif, lost time injury frequency rate,
                        recordable injury frequency rate"""
                    ),
                    _PER_MILLION,
                ),
                **dict.fromkeys(
                    spellings(
                        """afr, aifr, trif, frequency rate, accident frequency rate,
                        injury frequency rate, accident incidence rate"""
                    )
                ),
            },
        ),
        Column(
            "near_misses",
            "count",
            "near misses written down",
            spellings("near miss reports, near miss events, near hits, close calls, nm"),
        ),
        Column(
            "violations",
            "count",
            "safety violations written down",
            spellings(
                """rule violations, violations observed, observed violations, unsafe acts,
                unsafe behaviours, at risk behaviours"""
            ),
            per="workers_observed",
        ),
        # No aliases: a column of "observations" usually counts cards handed in.
        Column("workers_observed", "trials", "workers watched in a behaviour audit"),
    ),
    formats=(OSHA_300A, BLS_FLAT_FILE),
    outcomes=(
        Column(
            "days_lost",
            "days",
            "days lost",
            _DAYS_AWAY
            + spellings(
                """lost days, lost workdays, workdays lost, lost man days, man days lost, days off,
                days absent, days of absence, absence days, calendar days lost, shifts lost"""
            ),
        ),
        Column(
            "cost", "money", "the cost of cases", spellings("incurred, usd, gbp, eur, aud, cad")
        ),
    ),
    non_cases=spellings(
        """first aid, fa, fac, fai, non recordable, not recordable, non reportable, non riddor,
        not reportable, non work related, not work related, non occupational, no injury, non injury,
        no treatment, report only, record only, commuting, public, non worker, incident only, mop,
        1st aid, minor injury, minor accident, member of public, void, voided, duplicate, cancelled,
        evaluation, diagnostic, precautionary"""
    ),
    unrelated=spellings(
        """minor, information, notification, journey, dangerous occurrence, high potential, hipo,
        hpi, potential, sif, psif, property, damage, pd, vehicle, auto, motor, mva, mvi, mvc, rta,
        traffic, environment, environmental, env, spill, fire, theft, security, utility,
        service strike, cable strike, hazard, unsafe condition, observation, good catch, card,
        inspection, audit, tour, walk, visit, toolbox, tbt, talk, meeting, briefing, induction,
        orientation, training, trained, drill, permit, ptw, jsa, jha, assessment, action, finding,
        ncr, non conformance, citation, notice, warning, fine, penalty, complaint, investigation,
        investigated, closed, open, overdue, stop work, test, drug, alcohol, award, campaign,
        suggestion, score, severity, free, without, since, safe, hours lost, lost hours, downtime,
        delay, weather, rain, leave, holiday, vacation, pto, sick, absence, machine, equipment,
        plant, crane, km, mile, fuel, waste, water, tonne, ton, m 2, m 3, sq, ft, yd, kwh, litre,
        gallon, volume, output, production, invoice, revenue, turnover, sales, spend, payroll cost,
        contract cost, id, ref, reference, serial, sn, sr, sl, code, naics, zip, age, version, row,
        driving, absenteeism, emr, rank, officer, safety staff, safety personnel, hse staff,
        concrete, steel, earthworks, delivery, electricity, energy, carbon, co 2, wage, salary,
        insurance, premium, exam, examination, screening, surveillance, starter, leaver,
        liability, hours paid, paid hours, rework, idle, earned, remaining, square, road"""
    ),
    details=spellings(
        """fall, slip, trip, struck, caught, handling, lifting, electrical, heat, burn, cut,
        laceration, fracture, sprain, strain, hand, finger, eye, head, back, foot, leg, arm,
        hospital, clinic, ambulance, hospitalization, hospitalisation, amputation"""
    ),
)
