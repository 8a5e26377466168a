"""`make faults` runs these in full, and prints their figures. `make test` runs a short form."""

import pytest

from tests.label_studio.faults.rig import Rig


@pytest.fixture
def new_rig(studio, admin, tmp_path, weights, base, local_settings):
    rigs = []

    def make(home=None, **options):
        (home := home or tmp_path / "home").mkdir(exist_ok=True)
        (home / "compiled").symlink_to(local_settings["SALV_HOME"] / "compiled")
        rigs.append(Rig(studio, admin, tmp_path, **{"SALV_HOME": home, "SALV_WEIGHTS": weights, **options}))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.close()


@pytest.fixture
def figure(request, capsys):
    def show(text):
        with capsys.disabled():
            print(f"\n{request.node.name}: {text}", flush=True)

    return show
