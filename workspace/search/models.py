"""Choosing, fetching and running the model that a search by meaning uses."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from workspace.errors import InvalidInput, Unavailable, how_to_install

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")


def chosen(semantic: object) -> str | None:
    if semantic is False or semantic is None:
        return None
    if semantic is not True and not isinstance(semantic, str | os.PathLike):
        raise InvalidInput("`semantic` is true, or names a model or its folder.", f"name one like {DEFAULT_MODEL}.")
    if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
        raise InvalidInput("Search by meaning needs the `semantic` extra.", how_to_install("semantic"))
    name = (os.environ.get("WORKSPACE_MODEL") or DEFAULT_MODEL) if semantic is True else os.fspath(semantic)
    return os.path.abspath(folder) if os.path.isdir(folder := os.path.expanduser(name)) else str(name)


@functools.cache
def embedder(model: str) -> Callable[[list[str]], Any]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import numpy
    import onnxruntime
    from tokenizers import Tokenizer

    weights, vocabulary = _files(model)
    tokenizer = Tokenizer.from_file(vocabulary)
    tokenizer.enable_truncation(256)
    tokenizer.enable_padding(length=None)
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(weights, providers=["CPUExecutionProvider"])

    def embed(texts: list[str]) -> Any:
        """The mean of the tokens' vectors. Texts go one by one, since padding changes a quantised model's answer."""
        vectors = []
        for encoded in map(tokenizer.encode, texts):
            given = {
                "input_ids": encoded.ids,
                "attention_mask": encoded.attention_mask,
                "token_type_ids": encoded.type_ids,
            }
            tokens = session.run(
                None, {one.name: numpy.array([given[one.name]], "int64") for one in session.get_inputs()}
            )[0][0]
            mean = tokens.mean(axis=0)
            vectors.append(mean / numpy.linalg.norm(mean))
        return vectors

    return embed


def _files(model: str) -> tuple[str, str]:
    """The weights and the vocabulary, from a folder or else from the hub, which is asked only the first time."""
    from huggingface_hub import hf_hub_download

    def fetch(name: str, offline: bool) -> str | None:
        if os.path.isdir(model):
            return path if os.path.isfile(path := os.path.join(model, name)) else None
        try:
            return str(hf_hub_download(model, name, local_files_only=offline))
        except ValueError as error:
            if offline:
                return None
            raise InvalidInput(
                f"{model} is neither a folder nor a model's name.", f"name one like {DEFAULT_MODEL}."
            ) from error
        except Exception as error:
            if offline or getattr(getattr(error.__cause__ or error, "response", None), "status_code", 0) in (
                401,
                403,
                404,
            ):
                return None
            raise Unavailable(
                f"Cannot fetch the model {model}: {error}", "check the network, or name a folder."
            ) from error

    for offline in (True, False):
        weights = next(filter(None, map(fetch, _FILES, itertools.repeat(offline))), None)
        if weights and (vocabulary := fetch("tokenizer.json", offline)):
            return weights, vocabulary
    raise InvalidInput(f"{model} has no model.onnx with a tokenizer.json.", f"name a model like {DEFAULT_MODEL}.")
