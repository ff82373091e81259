"""Datasets and their tokens."""

from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field

from app.api.management.routing import CurrentService, DatasetId, answers, body_like, guarded_router
from app.services import datasets
from app.services.config import DatasetSettings
from app.services.service import NoDatasetError
from recengine.data.properties import PropertyType
from recengine.options import Options

router = guarded_router("datasets")


class NewDataset(DatasetSettings):
    id: str
    """Also the Recombee database id."""


class Dataset(NewDataset):
    users: int
    items: int
    interactions: int
    active_model: str | None
    item_properties: dict[str, PropertyType]
    user_properties: dict[str, PropertyType]


class Tokens(Options):
    private_token: str
    public_token: str


class RegisteredDataset(Dataset, Tokens):
    pass


class Rotation(Options):
    tokens: Annotated[list[Literal["private", "public"]], Field(min_length=1)] = [
        "private",
        "public",
    ]


_TOKENS = {"privateToken": "5f0c...", "publicToken": "91ab..."}
_DATASET = Dataset(
    id="shop",
    users=300,
    items=60,
    interactions=3600,
    active_model=None,
    item_properties={"price": "double"},
    user_properties={},
).model_dump()


@router.post(
    "/datasets",
    status_code=201,
    response_model=RegisteredDataset,
    responses=answers(_DATASET | _TOKENS, 201),
)
def register_dataset(
    service: CurrentService, new: Annotated[NewDataset, body_like({"id": "shop"})]
) -> Any:
    datasets.register(service, new.id, DatasetSettings.parse(new.model_dump(exclude={"id"})))
    with service.open(new.id) as session:
        return datasets.describe(session) | datasets.tokens(session)


@router.get("/datasets", response_model=list[Dataset], responses=answers([_DATASET]))
def list_datasets(service: CurrentService) -> Any:
    described = []
    for dataset in datasets.list_ids(service):
        with suppress(NoDatasetError):
            described.append(get_dataset(service, dataset))
    return described


@router.get("/datasets/{dataset}", response_model=Dataset, responses=answers(_DATASET))
def get_dataset(service: CurrentService, dataset: DatasetId) -> Any:
    with service.open(dataset) as session:
        return datasets.describe(session)


@router.patch("/datasets/{dataset}", response_model=Dataset, responses=answers(_DATASET))
def change_dataset(
    service: CurrentService,
    dataset: DatasetId,
    changes: Annotated[DatasetSettings, body_like({"excludeSeen": False, "ratingThreshold": 4})],
) -> Any:
    """Change only the settings that the body names."""
    with service.open(dataset) as session:
        datasets.change_settings(session, changes.model_dump(exclude_unset=True))
        return datasets.describe(session)


@router.delete("/datasets/{dataset}", responses=answers({"id": "shop", "deleted": True}))
def delete_dataset(service: CurrentService, dataset: DatasetId) -> dict[str, Any]:
    """Cancel its jobs, and delete its data and models."""
    with service.open(dataset) as session:
        datasets.delete(session)
    return {"id": dataset, "deleted": True}


@router.get("/datasets/{dataset}/tokens", response_model=Tokens, responses=answers(_TOKENS))
def get_tokens(service: CurrentService, dataset: DatasetId) -> Any:
    with service.open(dataset) as session:
        return datasets.tokens(session)


@router.post("/datasets/{dataset}/tokens/rotate", response_model=Tokens, responses=answers(_TOKENS))
def rotate_tokens(
    service: CurrentService,
    dataset: DatasetId,
    rotation: Annotated[Rotation, body_like({"tokens": ["public"]})],
) -> Any:
    """Replace both tokens, or those named. The old ones stop working at once."""
    with service.open(dataset) as session:
        datasets.rotate_tokens(session, rotation.tokens)
        return datasets.tokens(session)
