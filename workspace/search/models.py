"""Choosing, fetching and running the model that a search by meaning uses."""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from workspace.errors import InvalidInput, Unavailable, how_to_install

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

_MAX_TOKENS = 256
_WEIGHTS_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")


def chosen(semantic: object) -> str | None:
    """The model that the option `semantic` asks for: its folder, its name on the hub, or `None` for no model."""
    if semantic is False or semantic is None:
        return None
    if semantic is not True and not isinstance(semantic, str | os.PathLike):
        raise InvalidInput("`semantic` is true, or names a model or its folder.", f"name one like {DEFAULT_MODEL}.")
    if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
        raise InvalidInput("Search by meaning needs the `semantic` extra.", how_to_install("semantic"))
    default = os.environ.get("WORKSPACE_MODEL") or DEFAULT_MODEL
    name = default if semantic is True else os.fspath(semantic)
    folder = os.path.expanduser(name)
    return os.path.abspath(folder) if os.path.isdir(folder) else str(name)


@functools.cache
def embedder(model: str) -> Callable[[list[str]], Any]:
    """Load a model, and return a function that gives a vector of length 1 for each text."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import numpy
    import onnxruntime

    weights, vocabulary = _files(model)
    encode = _encoder(vocabulary)
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(weights, providers=["CPUExecutionProvider"])

    def embed(texts: list[str]) -> Any:
        """The mean of the tokens' vectors. Texts go one by one, since padding changes a quantised model's answer."""
        vectors = []
        for encoded in map(encode, texts):
            given = {
                "input_ids": encoded.ids,
                "attention_mask": encoded.attention_mask,
                "token_type_ids": encoded.type_ids,
            }
            inputs = {wanted.name: numpy.array([given[wanted.name]], "int64") for wanted in session.get_inputs()}
            tokens = session.run(None, inputs)[0][0]  # the first output, for the one text
            mean = tokens.mean(axis=0)
            vectors.append(mean / numpy.linalg.norm(mean))
        return vectors

    return embed


def _encoder(vocabulary: str) -> Callable[[str], Any]:
    """Tokenizes one text, without padding. It serves tokenizers 0.x too, to which other libraries hold their users."""
    tokenizers: Any = importlib.import_module("tokenizers")  # its types differ between the two
    tokenizer = tokenizers.Tokenizer.from_file(vocabulary)
    if tokenizers.__version__.startswith("0."):
        tokenizer.enable_truncation(_MAX_TOKENS)
        tokenizer.no_padding()
        return lambda text: tokenizer.encode(text)
    return functools.partial(tokenizer.compile().encode, padding=None, truncation=tokenizers.Truncation(_MAX_TOKENS))


def _files(model: str) -> tuple[str, str]:
    """The weights and the vocabulary, from a folder or else from the hub, which is asked only the first time."""
    for offline in (True, False):
        for name in _WEIGHTS_FILES:
            if weights := _fetch(model, name, offline):
                if vocabulary := _fetch(model, "tokenizer.json", offline):
                    return weights, vocabulary
                break
    raise InvalidInput(f"{model} has no model.onnx with a tokenizer.json.", f"name a model like {DEFAULT_MODEL}.")


def _fetch(model: str, name: str, offline: bool) -> str | None:
    """The local path of one of a model's files, or `None` if it has none of that name."""
    from huggingface_hub import hf_hub_download

    if os.path.isdir(model):
        path = os.path.join(model, name)
        return path if os.path.isfile(path) else None
    try:
        return str(hf_hub_download(model, name, local_files_only=offline))
    except Exception as error:
        if offline:
            return None
        if isinstance(error, ValueError):
            raise InvalidInput(
                f"{model} is neither a folder nor a model's name.", f"name one like {DEFAULT_MODEL}."
            ) from error
        response = getattr(error.__cause__ or error, "response", None)
        if getattr(response, "status_code", 0) in (401, 403, 404):
            return None
        raise Unavailable(f"Cannot fetch the model {model}: {error}", "check the network, or name a folder.") from error
