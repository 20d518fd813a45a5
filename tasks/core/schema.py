"""The base model and the field types of user-written files and options."""

from enum import Enum, auto
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from geoshift.tasks.core.errors import suggest_name

# Names are used as directory names, so only lowercase letters, digits and hyphens are allowed.
Name = Annotated[str, Field(pattern=r"^[a-z0-9]+(-[a-z0-9]+)*$", max_length=60)]


class LetterCase(Enum):
    """`Annotated` metadata that selects how `config.letter_case` normalizes a string."""

    KEYWORD = auto()  # converted to lowercase, as the strings of a `Literal` field are
    CLASS_NAME = auto()  # converted to its spelling in the task's `classes`


ClassName = Annotated[str, LetterCase.CLASS_NAME]


class Schema(BaseModel):
    """An immutable model that rejects unknown keys, so a typo cannot fall back to a default."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, content: Any) -> Any:
        if isinstance(content, dict):
            valid_keys = cls.model_fields
            for key in content:
                if key not in valid_keys:
                    name = str(key)[:100]  # a key in a file may be arbitrarily long
                    raise ValueError(f"unknown key '{name}'. {suggest_name(name, valid_keys)}")
        return content
