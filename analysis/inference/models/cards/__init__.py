"""Reading the binned datacards of CMS Combine.

`parser` turns the text into `Statements`, `loading` adds the histograms to give a `Datacard`, and `to_workspace` builds
Combine's likelihood from that. `reading` joins the three.
"""

import os
from collections.abc import Mapping

from analysis.inference.models.spec import Workspace


def read_datacard(
    path: str | os.PathLike[str], mass: float | None = None, keywords: Mapping[str, str] | None = None
) -> Workspace:
    """Return the workspace of a binned datacard, which every result takes. Combine's `r` is called `mu` in it.

    Args:
        path: The card. Its shape files are looked for beside it, and then in the working directory.
        mass: What $MASS and MH stand for.
        keywords: The values of further keywords in its `shapes` lines, such as {"ERA": "2018"} for $ERA.
    """
    from analysis.inference.models.cards.reading import DatacardFiles  # the fits start faster without it

    return DatacardFiles(os.fspath(path), mass, keywords).workspace()
