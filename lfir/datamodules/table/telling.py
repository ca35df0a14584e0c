"""What the name of a column tells about its role."""

import re

_OUTCOME = re.compile(
    r"\b(reward(s|ed)?|pay ?(off|out)s?|outcomes?|feedback|(in)?correct(ness)?|iscorrect|accuracy"
    r"|won|wins?|winner|winnings|points|earn(ed|ings)|success|reinforce(d|ment)|rpe|chosen"
    r"|rts?|latency|prediction error|key resp"
    r"|(reaction|response|resp|decision|choice) ?(times?|ms|secs?|seconds|duration)"
    r"|(partner|opponent)( s)? (action|choice|move))\b"
    r"|\b(acc|corr)$|^response$"
)
_BEFOREHAND = re.compile(
    r"\b(prev(ious(ly)?)?|last|lag(ged)?|prior|past|before|earlier|history|baseline|so far|back"
    r"|t (minus )?1|expected|offer(ed)?|potential|possible|available|stake|cued?"
    r"|prob(ability)?|chance|correct (ans(wer)?|key|side|action|choice))\b"
)
_OVERALL = re.compile(r"\b(total|final|mean|average|overall|outcome)\b")
_WHO = (
    r"(sub|subj|subject|participant|ppt|pp|patient|pat|person|individual|user|respondent|player"
    r"|worker|customer|client|student|child|animal|mouse|rat|monkey|prolific)"
)
_PERSON = re.compile(
    rf"{_WHO}|(\w+ )?{_WHO} ?(id|number|num|no|nr|code|name|index|idx|key)|p ?id|mrn"
)


def _words(name: str) -> str:
    """`key_resp.rt` is `key resp rt`, and `prevRT2` is `prev rt 2`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return " ".join(re.findall(r"[^\W\d_]+|\d+", spaced.lower()))


def names_the_past(name: str) -> bool:
    """Whether the name says that the value was there before the choice, as `previous_reward`."""
    return bool(_BEFOREHAND.search(_words(name)))


def names_an_outcome(name: str, fixed: bool) -> bool:
    """Whether columns of this name usually follow from the choice.

    A column that is `fixed` within episodes is a setting, as `mutual_cooperation_payoff` is,
    unless its name is that of a result and no more, or that of a total.
    """
    words = _words(name)
    if names_the_past(name) or not _OUTCOME.search(words):
        return False
    return not fixed or bool(_OUTCOME.fullmatch(words) or _OVERALL.search(words))


def names_a_person(name: str) -> bool:
    """Whether it is the name of a column that says who decided, or about whom."""
    return bool(_PERSON.fullmatch(_words(name)))


def names_anyone(name: str) -> bool:
    """Whether it may name a person: a bare `id` may also be that of a visit."""
    return names_a_person(name) or _words(name) in ("id", "uid", "sid")
