import pytest

from flowsieve.model.model import Model
from flowsieve_training.options import Options
from tests.training.sites import site

_STARTS = {
    "default": ({}, {}),
    "as published": ({}, {"as_published": True}),
    "no labels": ({"labels": 0, "hidden": 0}, {}),
}


@pytest.fixture(scope="session")
def trainings():
    from flowsieve_training.training import fit

    return {
        name: fit(site(**data), Options(**options)) for name, (data, options) in _STARTS.items()
    }


@pytest.fixture(params=_STARTS)
def trained(request, trainings):
    return trainings[request.param]


@pytest.fixture
def model(trained):
    return Model(trained.bundle)
