"""A user's own function, or a Vensim or Stella file, as a model."""

from calibrate._core.notices import Wording

notice = Wording(__name__)
SYSTEM_DYNAMICS = (".mdl", ".xmile", ".stmx")
