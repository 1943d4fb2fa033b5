import pytest

from calibrate._core.errors import InputError

TOP = """
<aux name="rate"><eqn>3</eqn></aux>
<aux name="seen" access="input"/>
<aux name="total"><eqn>seen + Site_A.open + Crew.rate</eqn></aux>
<module name="Site A">
  <connect to="arrivals" from=".rate"/><connect to=".seen" from="Site_A.fixing"/>
</module>
"""
MODULES = """
<model name="Site A"><variables>
  <stock name="open"><eqn>8</eqn><inflow>arrivals</inflow><outflow>fixing</outflow></stock>
  <flow name="arrivals" access="input"><eqn>{Enter equation}</eqn></flow>
  <flow name="fixing"><eqn>curve(work) * rate</eqn></flow>
  <gf name="curve"><xpts>0,100</xpts><ypts>0,100</ypts></gf>
  <aux name="rate"><eqn>0.5</eqn></aux>
  <aux name="work" access="input"><eqn>99</eqn></aux>
  <module name="Crew">
    <connect to="Crew.open" from="open"/><connect to="Site_A.work" from="Crew.done"/>
  </module>
</variables></model>
<model name="Crew"><variables>
  <stock name="open" access="input"><eqn>0</eqn></stock>
  <aux name="rate"><eqn>1</eqn></aux>
  <aux name="done"><eqn>open * rate</eqn></aux>
</variables></model>
"""


@pytest.fixture
def text(xmile):
    plain = xmile('<aux name="x"><eqn>1</eqn></aux>').text
    return plain.replace('<aux name="x"><eqn>1</eqn></aux>', TOP).replace(
        "</xmile>", f"{MODULES}</xmile>"
    )


def test_each_module_has_its_own_names_and_takes_what_is_connected(model, text):
    found = model("a.stmx", text)
    hazards = [6 + 2 * 0.5**time for time in range(5)]
    assert found["Site A.open"] == found["Crew.open"] == hazards
    assert found["total"] == [1.5 * each + 1 for each in hazards]
    assert found.system.parameters == {
        "rate": 3,
        "Site A.rate": 0.5,
        "Crew.rate": 1,
        "INIT(Site A.open)": 8,
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('from=".rate"', 'from=".rat"', '"Site A" is a module that connects ".rat"'),
        ('to="arrivals"', 'to="fixing"', 'feeds the outflow "Site A.fixing"'),
        ('<module name="Crew">', '<module name="Site A">', "no model of its own"),
        ('<module name="Crew">', '<module name="Crew" resource="b.stmx">', "no model of its own"),
        ('<model name="Crew">', '<model name="Crew"><sim_specs/>', '"Crew" is a module with dim'),
    ],
)
def test_a_module_is_refused_by_name(model, text, old, new, message):
    with pytest.raises(InputError, match=message):
        model("a.stmx", text.replace(old, new))
