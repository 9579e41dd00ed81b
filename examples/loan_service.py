"""A loan service: worker processes decide, and one trainer learns the outcomes, which come late.

The workers follow the trainer's checkpoints and share its books, so parity holds over all of them together.
Applicants come from the Adult census data, where a "good" loan is an income above $50,000.
"""

import multiprocessing
import tempfile
from collections import deque
from multiprocessing.connection import Connection
from pathlib import Path

import feat

N_WORKERS = 3
HISTORY = 5_000  # applications learned before the service opens
ROUND = 1_000  # applications between two checkpoints
LATE_ROUNDS = 3  # before an outcome is known


def work(pipe: Connection, checkpoint: Path) -> None:
    model = feat.load(checkpoint)
    for applications in iter(pipe.recv, None):
        latest = feat.load(checkpoint)
        model.replace_scorer(latest)
        model.merge_books(latest.books)
        pipe.send(([model.decide_one(x, details=True) for x in applications], model.books))


def serve(checkpoint: Path) -> None:
    rows, outcomes = map(list, zip(*feat.datasets.adult(shuffle=0).head(20_000), strict=True))
    queue = [x | {"id": f"loan-{i}"} for i, x in enumerate(rows)]
    trainer = feat.FairTree(
        sensitive="sex", protected="Female", positive=">50K", record="decide", ignore="id"
    )
    trainer.learn_many(queue[:HISTORY], outcomes[:HISTORY])
    trainer.fit_thresholds(queue[:HISTORY])
    trainer.save(checkpoint, metadata={"offset": HISTORY})
    monitor, waiting = feat.Monitor(positive=">50K"), deque()

    context, pipes = multiprocessing.get_context("spawn"), []
    for _ in range(N_WORKERS):
        ours, theirs = context.Pipe()
        context.Process(target=work, args=(theirs, checkpoint), daemon=True).start()
        pipes.append(ours)

    for start in range(HISTORY, len(queue), ROUND):
        shares = [queue[start + i : start + ROUND : N_WORKERS] for i in range(N_WORKERS)]
        for pipe, share in zip(pipes, shares, strict=True):
            pipe.send(share)
        for pipe, share in zip(pipes, shares, strict=True):
            records, books = pipe.recv()
            trainer.merge_books(books)
            for x, record in zip(share, records, strict=True):
                monitor.add_one(record.decision, record.group, id=x["id"])
        waiting.append(slice(start, start + ROUND))
        if len(waiting) > LATE_ROUNDS:
            due = waiting.popleft()
            trainer.learn_many(queue[due], outcomes[due])
            monitor.label_many([x["id"] for x in queue[due]], outcomes[due])
        # After a crash, learning would go on from the first application whose outcome is not in the file.
        trainer.save(checkpoint, metadata={"offset": waiting[0].start})
    for pipe in pipes:
        pipe.send(None)

    report = monitor.report()
    print(f"{monitor.n_rows:,} decisions by {N_WORKERS} workers, with a gap of {trainer.gap:.2%}")
    print(f"The last {report.rows:,}: gap {report.discrimination:.2%}, accuracy {report.accuracy:.1%}")
    print(f"The checkpoint is at offset {feat.load(checkpoint).metadata['offset']:,}")
    refused = trainer.explain_one(queue[int(trainer.predict_many(queue, details=True).score.argmin())])
    print(
        "The reasons for the plainest refusal:",
        *refused.reasons(3, exclude=["sex", "race", "age"]),
        sep="\n  ",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        serve(Path(folder) / "loans.feat")
