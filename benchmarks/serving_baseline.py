"""The baseline for serving: FastAPI around implicit's `recommend`, with no auth and no database."""

import os

import scipy.sparse as sp
from fastapi import FastAPI
from implicit.cpu.als import AlternatingLeastSquares

_folder = os.environ["BASELINE_FOLDER"]
_matrix = sp.load_npz(f"{_folder}/matrix.npz")
_model = AlternatingLeastSquares.load(f"{_folder}/model.npz")
_model.num_threads = 1

app = FastAPI()


@app.get("/{dataset}/recomms/users/{user}/items/")
async def recommend(dataset: str, user: int, count: int = 10):
    items, _ = _model.recommend(user, _matrix[user], N=count)
    return {"recomms": [{"id": str(item)} for item in items]}
