"""The `frozen` section: networks and bins that `law run Freeze` has stored."""

from pydantic import Field

from analysis.config.base import Section

MANIFEST = "frozen.json"


class Frozen(Section):
    """The stored networks and bins to use. The section may also be given as the folder alone.

    Args:
        folder: What Freeze wrote.
        recalibrated: Lets the features of the same events differ a little, as they do with new corrections.
    """

    folder: str = Field(min_length=1)
    recalibrated: bool = False
