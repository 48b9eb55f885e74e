"""Writes files, and what other implementations make of them, for the specs in src/testing/checks.

usage: record.py FOLDER small|real|text|trained
"""
import json
import sys
from pathlib import Path

import transformers

import seeded_models
import trained_model
import vocabularies

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
out, part = Path(sys.argv[1]), sys.argv[2]

if part == "text":
    recorded = {"vocabularies": vocabularies.record(out), "chats": vocabularies.record_chats()}
elif part == "trained":
    recorded = {"trained": trained_model.record(out)}
else:
    recorded = {"types": seeded_models.record_blocks(out), "models": seeded_models.record(out, part == "real")}
(out / "recorded.json").write_text(json.dumps({key: list(cases) for key, cases in recorded.items()}))
