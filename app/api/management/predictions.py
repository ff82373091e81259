"""Predicted ratings."""

from typing import Annotated, Any

from pydantic import Field

from app.api.management.routing import CurrentService, DatasetId, answers, body_like, guarded_router
from app.services.serving import predictions
from app.services.serving.options import MAX_COUNT, Id
from recengine.options import Options

router = guarded_router("models")


class Pair(Options):
    user_id: Id
    item_id: Id


class Pairs(Options):
    pairs: Annotated[list[Pair], Field(max_length=MAX_COUNT)]
    model: str | None = None
    """Answer from this stored model instead of the active one."""


class Prediction(Pair):
    rating: float


class Predictions(Options):
    model_id: str
    predictions: list[Prediction]


_PAIR = {"userId": "user-1", "itemId": "item-1"}


@router.post(
    "/datasets/{dataset}/predictions",
    response_model=Predictions,
    responses=answers({"modelId": "7d41a9...", "predictions": [_PAIR | {"rating": 4.2}]}),
)
def predict_ratings(
    service: CurrentService,
    dataset: DatasetId,
    asked: Annotated[Pairs, body_like({"pairs": [_PAIR]})],
) -> Any:
    """On the dataset's rating scale, in the order asked. A user or item may be unknown."""
    pairs = [(pair.user_id, pair.item_id) for pair in asked.pairs]
    with service.open(dataset) as session:
        model_id, ratings = predictions.predict(session, asked.model, pairs)
    rated = zip(asked.pairs, ratings, strict=True)
    return {
        "modelId": model_id,
        "predictions": [pair.model_dump() | {"rating": rating} for pair, rating in rated],
    }
