"""The options for reading and writing. These are also the parameters of FileSource and FileSink."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, StrictInt

from flowbss.arrays import MAX_CHANNELS

DATATYPE_PATTERN = r"^[cr](f32|f64|[iu]8|[iu]16|[iu]32)(_le|_be)?$"


def wrap_in_list(value: Any) -> Any:
    return value if value is None or isinstance(value, list | tuple) else [value]


def check_encoding(name: str) -> str:
    try:
        b"a".decode(name, "replace")
    except LookupError:
        raise ValueError(f"there is no encoding '{name}'. Try utf-16 or cp1252") from None
    return name


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)


class ReadOptions(Options):
    sample_rate: float | None = Field(None, gt=0, description="The rate in Hz. It overrides the file's.")
    format: str | None = Field(None, description="The extension to read the file by, such as csv.")
    channels: Annotated[list[StrictInt | str] | None, BeforeValidator(wrap_in_list)] = Field(
        None, min_length=1, description="The channels to read, by name or index. By default, all."
    )
    transpose: bool | None = Field(None, description="Whether an array or table is channels x samples.")
    variable: str | None = Field(None, description="The array to read from a MAT or NPZ file.")
    time_column: StrictBool | StrictInt | str | None = Field(
        None, description="A table's time column, by name or index, or false if it has none."
    )
    header: bool | None = Field(None, description="Whether a table's first line is a header.")
    skip_lines: int = Field(0, ge=0, description="Lines to ignore at the top of a table.")
    delimiter: Literal["comma", "semicolon", "tab", "bar", "space"] | None = Field(
        None, description="A table's cell delimiter."
    )
    decimal: Literal["point", "comma"] | None = Field(None, description="A table's decimal mark.")
    encoding: Annotated[str, AfterValidator(check_encoding)] = Field(
        "utf-8-sig", description="The encoding of a table or of EDF annotations, such as cp1252."
    )
    datatype: str | None = Field(
        None,
        pattern=DATATYPE_PATTERN,
        description="Read the file as raw samples of this SigMF type, such as cf32, ci16 or cu8.",
    )
    interleaved: int = Field(1, ge=1, le=MAX_CHANNELS, description="A raw file's channel count.")
    iq: bool = Field(False, description="Join each pair of channels, I then Q, into a complex one.")
    fill_missing: bool = Field(False, description="Interpolate over empty cells, NaN and infinity.")
    allow_gaps: bool = Field(False, description="Ignore gaps in time.")
    allow_truncated: bool = Field(
        False, description="Accept a truncated file, and truncate several files to the shortest."
    )


class WriteOptions(Options):
    split: bool = Field(False, description="Write one file per channel: NAME_0.wav, NAME_1.wav and so on.")
    bits: Literal[16, 24, 32, 64] | None = Field(
        None, description="The size of a lossless audio sample: 16 and 24 are integers, 32 and 64 are floats."
    )
    time_column: bool = Field(False, description="Start a table with a time column, in seconds.")
    hdf5: bool = Field(False, description="Write MAT 7.3, in constant memory, instead of MAT 5.")
