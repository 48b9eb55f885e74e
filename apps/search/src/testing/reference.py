"""Usage: reference.py FOLDER seeded|trained TEXT... Prints sentence-transformers' vectors of the texts, as JSON.

With `seeded`, it first writes a model of MiniLM's shape with random weights to FOLDER.
"""
import json
import string
import sys

import torch
from sentence_transformers import SentenceTransformer
from transformers import BertConfig, BertModel, BertTokenizer

folder, name, *texts = sys.argv[1:]
if name == "seeded":
    torch.manual_seed(17)
    pieces = [*string.ascii_lowercase, *string.punctuation, *(f"##{c}" for c in string.ascii_lowercase)]
    vocabulary = {piece: i for i, piece in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pieces])}
    model = BertModel(BertConfig(
        vocab_size=len(vocabulary), hidden_size=384, num_hidden_layers=6,
        num_attention_heads=12, intermediate_size=1536))
    # Fresh biases are 0 and fresh matrices small, which would hide a mistake in either.
    for parameter in model.parameters():
        parameter.data += torch.randn_like(parameter) * parameter.shape[-1] ** -0.5
    model.save_pretrained(folder)
    BertTokenizer(vocab=vocabulary).save_pretrained(folder)
model = SentenceTransformer(folder, device="cpu")
model.max_seq_length = 256
print(json.dumps(model.encode(texts, normalize_embeddings=True).tolist()))
