"""The peer for embeddings: sentence-transformers' trainer with MultipleNegativesRankingLoss.

It has the recipe that `lockstep init` writes, in fp32 with fused AdamW, alone or under torchrun.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

from datasets import Dataset
from peer import WARMUP_FRACTION, StepTimer
from references import language
from sentence_transformers import (
    SentenceTransformer,
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
)
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--train", type=Path, required=True)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--save", help="a folder for the trained model")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--lr", type=float, required=True)
    args = parser.parse_args()
    workers = int(os.environ.get("WORLD_SIZE", "1"))
    model, timer = SentenceTransformer(args.model, device="cpu"), StepTimer()
    with tempfile.TemporaryDirectory() as scratch:
        trainer = SentenceTransformerTrainer(
            model=model,
            args=SentenceTransformerTrainingArguments(
                output_dir=scratch,
                use_cpu=True,
                per_device_train_batch_size=64 // workers,
                num_train_epochs=args.epochs,
                learning_rate=args.lr,
                warmup_steps=WARMUP_FRACTION,
                optim="adamw_torch_fused",
                max_grad_norm=1.0,
                save_strategy="no",
                disable_tqdm=True,
                report_to=[],
                seed=17,
            ),
            train_dataset=Dataset.from_list(language.read_records(args.train)),
            loss=MultipleNegativesRankingLoss(model, gather_across_devices=workers > 1),
            callbacks=[timer],
        )
        trainer.train()
        if trainer.is_world_process_zero():
            if args.save:
                model.save(args.save, create_model_card=False)
            args.output.write_text(json.dumps({"step_seconds": timer.seconds}))


if __name__ == "__main__":
    main()
