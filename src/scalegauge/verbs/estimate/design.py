"""The topic of the sampling design."""

from scalegauge.data import Table
from scalegauge.sampling.design import read_design
from scalegauge.sampling.options import DesignOptions
from scalegauge.survey.design import Design
from scalegauge.verbs.part import Part
from scalegauge.words import count

METHOD_NAMES = {
    "jk1": "delete-one jackknife",
    "jkn": "stratified jackknife",
    "jk2": "paired jackknife",
    "jk2-full": "paired jackknife",
    "brr": "balanced half-sample",
    "fay": "Fay's balanced half-sample",
    "sdr": "successive difference",
    "bootstrap": "bootstrap",
}


def described_design(table: Table, options: DesignOptions) -> tuple[Design, Part]:
    design, cautions = read_design(table, options)
    return design, Part(methods=[_methods(design, options)], cautions=cautions, summary=design.counts)


def _methods(design: Design, options: DesignOptions) -> str:
    weighted = "" if options.weights is None else f"Estimates were weighted by {options.weights}. "
    layout = design.layout
    if design.replicates:
        kind = METHOD_NAMES.get(options.method or "", "supplied")
        factor = f" (factor {options.fay_factor:g})" if options.method == "fay" else ""
        source = f"{len(design.replicates.scale):,} {kind} replicates{factor}, centred on the full-sample estimate"
    else:
        units = count(len(layout.stratum), "unit" if options.psu is None else "primary sampling unit")
        strata = f" in {count(len(layout.sizes), 'stratum', 'strata')}" if options.strata else ""
        source = f"Taylor linearisation over {units}{strata}"
    finite = ", with a finite population correction" if options.fpc is not None else ""
    census = " The file was taken as a census, without sampling error." if options.census else ""
    return f"{weighted}Standard errors came from {source}{finite}.{census}"
