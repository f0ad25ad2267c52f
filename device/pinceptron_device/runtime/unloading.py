"""Returns the heap of modules that a deployed board does not need for now."""

from ..core.manifest import TRAINING_MODULES
from ..core.module_unloader import unload_modules as unload_modules
from ..core.protocols import Trainer

TRAINING_MARKER = "pinceptron/training-due"  # exists while saved examples await their training


def unload_training_code(trainer: Trainer):
    """Unload what `trainer` needs only while it trains. It imports that again when it does."""
    trainer.is_code_loaded = False
    if trainer.model:
        trainer.model.base_model.history = None  # whose class would keep the code alive
    unload_modules(TRAINING_MODULES)
