import subprocess
import sys

import pytest

from tests.support import ROOT


def test_selectors_folder_does_not_hide_the_standard_library():
    assert not (ROOT / "selectors/__init__.py").exists()
    code = "import selectors, asyncio; selectors.DefaultSelector"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


@pytest.mark.parametrize("module", ["cli", "status", "service", "annotate"])
def test_serving_code_does_not_load_torch(module):
    code = f"import sys, salv.backend.{module}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
