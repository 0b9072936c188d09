"""Small runs and listeners for the tests of training."""

from conftest import SMALL

import spiral_keras
from spiral_keras.listener import Listener

TOY_RUN = SMALL | {"limit": 200, "max_steps": 30, "validate_every": 10, "arch": "l2r"}


def train_toy_model(output_directory, **overrides):
    return spiral_keras.train("toy", out=output_directory, **TOY_RUN | overrides)


def raise_interrupt():
    raise KeyboardInterrupt


class RecordingListener(Listener):
    """Records the messages, and calls `action` after training step `step`."""

    def __init__(self, step=None, action=raise_interrupt):
        self.step = step
        self.action = action
        self.text = ""

    def note(self, message):
        self.text += message + "\n"

    def progress(self, task, done, total, detail=""):
        if task == "Training" and done == self.step:
            self.action()


class InterruptBeforeTraining(RecordingListener):
    """Ends a run once its config is written, before any graph is traced."""

    def note(self, message):
        super().note(message)
        if " into " in message and message.startswith("Training"):
            raise_interrupt()
