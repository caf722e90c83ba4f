"""Every verb and option at a usual size and at ten times that, through Python and through the command.

python benchmarks/speed_options.py [WORD ...]        only the lines that hold one of the words
"""

import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from functools import cache

import numpy as np
from harness import print_header, print_row, timed

import scalegauge as sg
from scalegauge.cli.flags import pairs_of
from scalegauge.options import options_of


def described(frame, unit):
    """With a weight, a stratum, a region and a continuous covariate for each unit."""
    rng, codes = np.random.default_rng(3), frame[unit].to_numpy()
    own = rng.random((4, codes.max() + 1))[:, codes]
    return frame.assign(w=0.5 + own[0], stratum=(own[1] * 10).astype(int), region=(own[2] * 8).astype(int), x=own[3])


def survey(times):
    frame = described(sg.simulate.questionnaire(10_000 * times, 2, seed=7), "person")
    answered = np.random.default_rng(4).random(len(frame)) < 0.5 + 0.4 * frame["x"]
    return frame.assign(y=frame["true_measure"].where(answered), psu=frame["stratum"] * 20 + frame["person"] % 20)


LONGEST = 15  # seconds, past which the larger size is not run
LOADINGS = np.linspace(0.5, 0.9, 8)
DATA = {
    "schools": lambda times: described(sg.simulate.schools(300 * times, loadings=LOADINGS, seed=7), "school"),
    "gaps": lambda times: sg.simulate.schools(300 * times, loadings=LOADINGS, missing=0.05, seed=7),
    "factors": lambda times: sg.simulate.subscales(3000 * times, missing=0.02, seed=7),
    "ordered": lambda times: sg.simulate.ordered(300 * times, loadings=LOADINGS, seed=7),
    "ordered-gaps": lambda times: sg.simulate.ordered(300 * times, loadings=LOADINGS, missing=0.05, seed=7),
    "diary": lambda times: sg.simulate.diary(200 * times, 7, 4, missing=0.02, seed=7),
    "answers": lambda times: described(sg.simulate.questionnaire(3000 * times, 20, missing=0.03, seed=7), "person"),
    "ratings": lambda times: sg.simulate.raters(1000 * times, 30, seed=7),
    "halo": lambda times: sg.simulate.raters(1000 * times, 30, halo_sd=0.7, seed=7),
    "classes": lambda times: sg.simulate.classrooms(150 * times, seed=7),
    "survey": survey,
}
SCHOOLS, ANSWERS = "reliability schools --items y* --cluster school", "calibrate answers --items q*"
RATINGS = "calibrate ratings --items c* --person person --facets rater"
SURVEY, LATENT = "estimate survey --outcome y", "estimate answers --calibration saved.json"
COMMANDS = [
    "reliability schools --items y*",
    "reliability gaps --items y*",
    "reliability factors --items a1:c4",
    "reliability factors --scales a=a* b=b* c=c*",
    "reliability ordered --items y* --ordinal",
    SCHOOLS,
    *(
        f"{SCHOOLS} {options}"
        for options in (
            *("--construct within", "--construct shared", "--construct shared-configural --nuisance-icc 0.05"),
            *("--checks", "--correlated y1,y2", "--weights w", "--unbounded", "--by region"),
            *("--interval bootstrap", "--bayes", "--subscales a=y1:y4 b=y5:y8", "--invariance region"),
        )
    ),
    *(f"reliability gaps --items y* --cluster school{more}" for more in ("", " --checks", " --interval bootstrap")),
    "reliability gaps --items y* --cluster school --bayes",
    *(f"reliability {data} --items y* --cluster school --ordinal" for data in ("ordered", "ordered-gaps")),
    "reliability diary --items y* --cluster person --time day prompt",
    "reliability diary --items y* --cluster person day",
    ANSWERS,
    *(
        f"{ANSWERS} {options}"
        for options in (
            *("--model rsm", "--model gpcm", "--model grm", "--covariates x region", "--weights w --strata stratum"),
            *("--measure wle", "--plausible-values 10", "--checks", "--dif group", "--anchor saved.json"),
            *("--simulate-limits 100", "--subscales a=q1:q10 b=q11:q20", "--testlets a=q1:q3", "--split q1=group"),
        )
    ),
    RATINGS.replace("ratings", "halo"),
    *(RATINGS + more for more in ("", " --bias rater", " --checks")),
    "calibrate classes --items q* --cluster school",
    "score answers --calibration saved.json",
    *(
        SURVEY + more
        for more in (
            *(" --weights w --strata stratum --psu psu --by region", " --cells region stratum"),
            *(" --propensity x --weights w --trim 3", " --strata stratum --psu psu --replication jkn --cells region"),
        )
    ),
    f"{SURVEY} --weights w --quantiles 0.25 0.5 0.75 --where region!=0",
    *(LATENT + more for more in ("", " --by region --cut-scores 20 40", " --plausible-values 10")),
]


@cache
def data(name, times):
    frame = DATA[name](times)
    frame.to_csv(f"{name}-{times}.csv", index=False, float_format="%.5g")
    return frame


def keywords(verb, words):
    """The same options as Python takes them."""
    found = {}
    for name, *values in (option.split() for option in " ".join(words).split("--")[1:]):
        option = options_of(verb)[name.replace("-", "_")]
        values = [option.kind(value) if option.kind in (int, float) else value for value in values]
        found[option.name] = values if option.shape == "several" else values[0] if values else True
        if option.shape == "pairs":
            found[option.name] = pairs_of(option, values)
    return found


def in_python(verb, frame, options):
    start = time.perf_counter()
    verb(frame, **options)
    first = time.perf_counter() - start
    return first if first > 2 else timed(lambda: verb(frame, **options), 1 if first > 0.3 else 3)[0]


def main(chosen):
    sg.calibrate(data("answers", 1), items="q*", save="saved.json")
    print_header("Command", "Rows", "Python, s", "Command, s", "Python at 10 times the rows, s", "Growth")
    for command in COMMANDS:
        if chosen and not any(word in command for word in chosen):
            continue
        name, source, *words = shlex.split(command)
        verb = getattr(sg, name)
        usual = in_python(verb, data(source, 1), keywords(verb, words))
        large = in_python(verb, data(source, 10), keywords(verb, words)) if usual < LONGEST else None
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "scalegauge", name, f"{source}-1.csv", *words], capture_output=True, check=True
        )
        figures = (
            f"{usual:.3f}",
            f"{time.perf_counter() - start:.1f}",
            *([f"{large:.2f}", f"{large / usual:.1f}×"] if large else ["", ""]),
        )
        print_row(f"`{command}`", f"{len(data(source, 1)):,}", *figures)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main(sys.argv[1:])
