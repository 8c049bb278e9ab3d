"""What `train` can be told about LSTM-R. The defaults are the paper's."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from lstmr.manifests.settings import Share, TrainingSettings

Width = Annotated[int, Field(ge=2, le=8192)]


class Settings(TrainingSettings):
    # The network
    hidden_size: Width = 1000
    attention_size: Width = 512
    dropout: Share = 0.5
    geometry: bool = True
    scale_pointer: bool = True
    whiten_words: bool = False
    max_objects: NonNegativeInt = 100

    # The targets
    clean_captions: bool = True
    word_encoding: bool = True
    multi_label: bool = True
    vocabulary_threshold: NonNegativeInt = 10
    max_words: Annotated[int, Field(ge=1, le=200)] = 20

    # Beyond the paper
    loss: Literal["sigmoid", "softmax"] = "sigmoid"
    copy_once: bool = False
    vocabulary_fallback: bool = False
    rich_geometry: bool = False
    token_order: bool = False
    lexicon: bool = False
    readout: bool = False
    near_misses: bool = False
    swap: Annotated[float, Field(ge=0, le=1)] = 0.0
    written_form: bool = False
    tidy: bool = False
    consensus: Annotated[int, Field(ge=0, le=4096)] = 0
    fluent: bool = False

    @model_validator(mode="after")
    def _check_loss(self) -> Self:
        if self.consensus and self.loss != "softmax":
            raise ValueError("consensus draws captions from a softmax: set loss=softmax or consensus=0")
        return self
