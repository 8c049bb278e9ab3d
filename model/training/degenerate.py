"""Warnings about captions that are nearly all the same, which a score does not show."""

import logging
from collections import Counter
from collections.abc import Sequence

from lstmr.model.family import Family
from lstmr.pipeline.records import Item

log = logging.getLogger(__name__)

FEWEST_COMPARED = 5
WAY_OUT = "--preset pretrained, which tunes a model that can already write (docs/pretrained.md)"


def check_references(validation: Sequence[Item]) -> None:
    if commonest := _nearly_all([item.captions[0] for item in validation]):
        log.warning(
            f'The validation images nearly all have the same caption ("{commonest}"), so CIDEr-D will say '
            "little. Check the caption file and its --field."
        )


def check_captions(family: type[Family], captions: Sequence[str], validation: Sequence[Item]) -> None:
    """`captions` are the model's for the validation images."""
    distinct = len(set(captions))
    few = 0 < 10 * distinct <= len({item.captions for item in validation})
    if few or _nearly_all(captions) is not None:
        more = "more captions or epochs" if family.pretrained else f"more captions, or {WAY_OUT}"
        log.warning(
            f"The model's validation captions are nearly all the same ({distinct} distinct in "
            f'{len(captions)}, such as "{Counter(captions).most_common(1)[0][0]}"). Try {more}.'
        )


def _nearly_all(captions: Sequence[str]) -> str | None:
    """The caption that four in five have, if there is one."""
    if len(captions) < FEWEST_COMPARED:
        return None
    ((caption, count),) = Counter(captions).most_common(1)
    return caption if 5 * count >= 4 * len(captions) else None
