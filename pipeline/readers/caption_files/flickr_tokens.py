"""The token files of Flickr8k and Flickr30k: an image's name, # and a number, a tab and a caption."""

import re

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.caption_files.formats import CAPTION_FORMATS, Rows
from lstmr.pipeline.readers.columns import Fields
from lstmr.pipeline.readers.text_files import numbered_lines

_LINE = re.compile(r"([^\t\n]+\.\w+)#\d+(?:\t(.*)|$)")


@CAPTION_FORMATS.register("Flickr8k's tokens", lambda _, head: _LINE.match(head))
def token_rows(path: str, _fields: Fields) -> Rows:
    for place, line in numbered_lines(path):
        if not (found := _LINE.fullmatch(line)):
            raise InputError(f"{place}: expected IMAGE#NUMBER, a tab and a caption, not {line!r:.100}.")
        yield place, {"image": found[1], "caption": [found[2]]}
