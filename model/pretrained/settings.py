"""What `train --preset pretrained` can be told, besides the loop's settings."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from lstmr.manifests.settings import Share, TrainingSettings
from lstmr.pipeline.engines.vlm.encoder import EncoderPrecision, fastest_precision
from lstmr.pipeline.engines.vlm.files import DEFAULT_MODEL

Chance = Annotated[float, Field(ge=0, le=1)]
Bonus = Annotated[float, Field(ge=0, allow_inf_nan=False)]

# Without training, the model has not learnt to read tokens from its prompt, so decoding must bring them in.
UNTUNED = {
    "min_confidence": 0.8,
    "prompt_tokens": 0,
    "copy_bonus": 3.0,
    "spelling_bonus": 8.0,
    "must_mention": 3,
}


class Settings(TrainingSettings):
    # The network
    model: Annotated[str, Field(min_length=1)] = DEFAULT_MODEL
    precision: Literal["auto"] | EncoderPrecision = "auto"
    rank: Annotated[int, Field(ge=1, le=512)] = 16
    tuned_layers: PositiveInt = 18

    # The examples
    min_confidence: Chance = 0.9
    prompt_tokens: NonNegativeInt = 12
    swap: Chance = 1.0
    misreading: Chance = 0.3
    visual_dropout: Share = 0.375

    # Decoding
    hold_quotes: bool = True
    copy_bonus: Bonus = 0.0
    spelling_bonus: Bonus = 0.0
    must_mention: NonNegativeInt = 0
    max_words: Annotated[int, Field(ge=1, le=200)] = 30

    def for_device(self, device: str) -> Self:
        precision = fastest_precision(device) if self.precision == "auto" else self.precision
        return self.model_copy(update={"precision": precision})

    @field_validator("model")
    @classmethod
    def _make_absolute(cls, model: str) -> str:
        """A folder is typed relative to the shell, and is needed later from elsewhere."""
        path = Path(model).expanduser()
        return str(path.resolve()) if path.is_dir() else model
