"""What `train` can be told about LSTM-R. The defaults are the paper's."""

from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt, model_validator

from lstmr.manifests.settings import Share, TrainingSettings
from lstmr.model.lstm_r import migration

Width = Annotated[int, Field(ge=2, le=8192)]


class Settings(TrainingSettings):
    DECODING = ("max_words", "consensus")

    # The network
    hidden_size: Width = 1000
    attention_size: Width = 512
    dropout: Share = 0.5
    scale_pointer: bool = True
    whiten_words: bool = False
    max_objects: NonNegativeInt = 100
    vocabulary_threshold: NonNegativeInt = 10
    max_words: Annotated[int, Field(ge=1, le=200)] = 20

    # The paper's Table 3
    clean_captions: bool = True
    word_encoding: bool = True
    geometry: bool = True
    multi_label: bool = True

    # Beyond the paper
    plus: bool = False
    consensus: Annotated[int, Field(ge=0, le=4096)] = 0  # How many captions are drawn to choose one from.

    @model_validator(mode="after")
    def _check_consensus(self) -> Self:
        if self.consensus and not self.plus:
            raise ValueError(
                "consensus draws captions from the softmax of plus: set plus=true or consensus=0"
            )
        return self

    @classmethod
    def migrate(cls, stored: dict[str, Any]) -> dict[str, Any]:
        return migration.settings(stored)
