"""LLaVA's conversations, where each is one request and its answer. The answer is the caption."""

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.caption_files.formats import ROW_LAYOUTS, Rows
from lstmr.pipeline.readers.columns import Fields


@ROW_LAYOUTS.register("LLaVA", lambda row: isinstance(row.get("conversations"), list))
def conversation_rows(rows: Rows, fields: Fields) -> Rows:
    for place, row in rows:
        match row.get("conversations"):
            case [{"from": "human"}, {"from": "gpt", "value": answer}]:
                yield place, row if fields.caption else row | {"caption": [answer]}
            case other:
                raise InputError(
                    f'{place}: a caption is one turn from "human" and one from "gpt", not {other!r:.100}. '
                    "Keep only the conversations that describe their image in one answer."
                )
