"""The `frozen` section: networks and bins that `law run Freeze` has stored."""

from pydantic import Field

from analysis.config.base import Section

MANIFEST = "frozen.json"


class Frozen(Section):
    """Given as the folder alone, or with its keys.

    Args:
        folder: What Freeze wrote.
        recalibrated: Lets the features of the same events differ a little, as they do with new corrections.
    """

    folder: str = Field(min_length=1)
    recalibrated: bool = False
