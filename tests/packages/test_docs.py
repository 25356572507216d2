import re

import pytest
from support import ROOT, simulate

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {page.name: re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S) for page in PAGES}


@pytest.mark.parametrize("page", [page for page, blocks in EXAMPLES.items() if blocks])
def test_the_examples_of_a_page_run_in_turn(page):
    """They have the prelude's `step`, and the folder to themselves."""
    # Dask's workers import the script, so there each example is a script of its own.
    for script in EXAMPLES[page] if page == "clusters.md" else ["\n".join(EXAMPLES[page])]:
        simulate(script)


def test_the_pages_on_python_have_examples():
    assert all(EXAMPLES[page] for page in ["README.md", "python.md", "clusters.md"])
