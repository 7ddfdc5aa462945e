"""Runs a model through Ray Data on two local workers: local_ray.py FOLDER

Reads model.nnp and x.npy there, and writes calm.npz, and killed.npz from a run in which one worker
is killed midway. test_ray.py gives it the environment that keeps Ray on this machine.
"""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import ray

from nnplay.ray import Predictor


class Mortal(Predictor):
    """Dies once, after both workers have begun. Says who ran each row, with how many mappings."""

    def __init__(self, model):
        super().__init__(model, map=True)
        self.model, self.notes, self.batches = model, model.parent, 0

    def __call__(self, batch):
        self.batches += 1
        # Else a quick worker could do it all before the other has started.
        (self.notes / f"worker-{os.getpid()}").touch()
        while len(list(self.notes.glob("worker-*"))) < 2:
            time.sleep(0.05)
        if self.batches == 3 and self.is_the_first_to_get_here():
            os.kill(os.getpid(), signal.SIGKILL)
        mappings = Path("/proc/self/maps").read_text().count(str(self.model))
        notes = {"worker": os.getpid(), "mappings": mappings}
        return super().__call__(batch) | {k: np.full(len(batch["id"]), v) for k, v in notes.items()}

    def is_the_first_to_get_here(self):
        try:
            (self.notes / "killed").touch(exist_ok=False)
        except FileExistsError:
            return False
        return True


def predict(dataset, model):
    return dataset.map_batches(
        Predictor,
        fn_constructor_args=[model],
        batch_size=16,
        compute=ray.data.ActorPoolStrategy(size=2),
    )


def predict_with_a_death(dataset, model):
    return dataset.map_batches(
        Mortal,
        fn_constructor_args=[model],
        batch_size=16,
        compute=ray.data.ActorPoolStrategy(size=2),
    )


def main(folder):
    rows = [{"id": index, "x": x} for index, x in enumerate(np.load(folder / "x.npy"))]
    for name, run in {"calm": predict, "killed": predict_with_a_death}.items():
        dataset = run(ray.data.from_items(rows, override_num_blocks=20), folder / "model.nnp")
        results = sorted(dataset.take_all(), key=lambda row: row["id"])
        np.savez(folder / name, **{key: [row[key] for row in results] for key in results[0]})


if __name__ == "__main__":
    ray.init(address="local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
    try:
        print(ray.util.get_node_ip_address())
        main(Path(sys.argv[1]))
    finally:
        ray.shutdown()
