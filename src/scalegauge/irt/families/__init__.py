"""The four models, as two families of functions."""

from dataclasses import replace

from scalegauge.irt.families.adjacent import PARTIAL_CREDIT
from scalegauge.irt.families.cumulative import GRADED

FAMILIES = {
    "pcm": PARTIAL_CREDIT,
    "rsm": replace(PARTIAL_CREDIT, model="rsm"),
    "gpcm": replace(PARTIAL_CREDIT, model="gpcm", has_slopes=True),
    "grm": GRADED,
}
