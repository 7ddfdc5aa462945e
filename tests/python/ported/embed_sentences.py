"""Sentence embeddings on ONNX Runtime: embed_sentences.py MODEL TOKENIZER RESULT.npy"""

import sys

import numpy as np
import onnxruntime as ort
from tokenizers import Tokenizer

model, vocabulary, result = sys.argv[1:]
tokenizer = Tokenizer.from_file(vocabulary)
tokenizer.enable_padding()

options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def embed(sentences):
    encoded = tokenizer.encode_batch(sentences)
    known = {
        "input_ids": np.array([each.ids for each in encoded], np.int64),
        "attention_mask": np.array([each.attention_mask for each in encoded], np.int64),
        "token_type_ids": np.array([each.type_ids for each in encoded], np.int64),
    }
    feeds = {port.name: known[port.name] for port in session.get_inputs()}
    (tokens,) = session.run([session.get_outputs()[0].name], feeds)
    sums = (tokens * known["attention_mask"][..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


query = embed(["Where does the cat sleep?"])
texts = embed(["The kitten naps on the sofa all afternoon.", "Rates rose.", "Boil the pasta."])
np.save(result, np.concatenate([query, texts]))
print("nearest:", (texts @ query[0]).argmax())
