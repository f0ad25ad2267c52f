"""The module manifest: every list of this package's module names, on the host and on a board.

Each entry is a name, a tuple or a dict's values. The build fails on a name that is no module. It
inlines each entry where it is imported, with a bundle in place of its members, so no board has
this file.
"""

# Cortex-M gets NAME_thumb.py in place of each of these.
THUMB_MODULES = ("dense", "scaler_kernels")

# A Pico takes 10 ms and 300 bytes to import even an empty file. So modules that are used together
# become one, named after one of them. Each may import only those before it, except lazily.
BUNDLES = {
    "layers": ("values", "config", "dense", "layers"),
    "perceptron": ("model_lock", "scaler_kernels", "scaler", "perceptron", "family"),
    "options": ("rng", "options"),
    "presets": ("scale_format", "scaler_table", "presets"),
    "regressor": ("calibration", "formula", "formula_kernel", "range_check", "regressor"),
    "calibrate": ("least_squares", "calibrate"),
    "loader": ("heap", "modelfile", "loader"),
    "record_buffer": ("schedule", "record_buffer"),
    "fit": ("epochs", "fit"),
    "scale_fitting": (
        "key_sort",
        "standard_scale",
        "column_reader",
        "sample_kernels",
        "column_sample",
        "scale_fitting",
    ),
    "replay_buffer": ("example", "replay_buffer"),
    "detector": ("relations", "detector"),
    "relation_fitting": ("forward_selection", "relation_fitting"),
    "pin_setup": ("chips", "pin_setup"),
    "controller": ("outputs", "base_input", "faults", "controller"),
    "duty_cycle": ("measurement", "duty_cycle"),
    "standalone": ("unloading", "console", "watchdog", "supervisor", "standalone"),
}

# The module of each name that users import from the package itself.
MODULE_BY_NAME = {
    "Perceptron": "perceptron",
    "Adaline": "family",
    "Logistic": "family",
    "MLP": "family",
    "McCullochPitts": "family",
    "MultiOutput": "multi_output",
    "load": "loader",
    "Pins": "pins",
    "Teacher": "teacher",
    "Controller": "controller",
    "open_microphone": "microphone",
}

# The modules whose `load_stage` reads a section of a model file.
NOVELTY_STAGE, WINDOW_STAGE, SOUND_STAGE = "unknown", "windows", "sound"
# The modules with the kernels of window.py's features.
FEATURES_MODULE, SPECTRUM_MODULE, CORRELATION_MODULE = "window_features", "spectrum", "correlation"

SERVER_MODULE = "server"
# These call `__import__` only with the name of an entry module, which their caller supplies.
DISPATCHERS = ("__init__", SERVER_MODULE)

# Native code, which is imported early: see `import_learning_kernels`.
LEARNING_KERNELS = ("fit", "training_loop", "activations", "log_scaler")
WINDOW_KERNELS = (
    FEATURES_MODULE,
    SPECTRUM_MODULE,
    CORRELATION_MODULE,
    WINDOW_STAGE,
)
SOUND_KERNELS = ("fft", "mel", "sound_features", "endpoints")
NOVELTY_KERNELS = ("distance", NOVELTY_STAGE)

# What a deployed board unloads. A module stays in the heap if another imports it at its top level.
STARTUP_MODULES = ("startup", "chips", "pin_setup", "microphone")
LOADER_MODULES = ("loader", "options", "presets")  # unless it has buttons to teach
TRAINING_MODULES = (  # between two batches of examples, on an RP2040 or RP2350
    "fit",
    "early_stopping",
    "record_buffer",
    "scale_fitting",
    "drift_floors",
    "feature_drift",
    "window_noise",
    "gesture_direction",
    "clusters",
    "relation_fitting",
    "fine_tune",
    "replay_sample",
    "range_extension",
    "log_scaler",
    "logarithm",
    "ranges",
    "options",
    "initializer",
)
DRIFT_MODULES = ("feature_drift", "drift_floors")  # before the network of windows is trained
WINDOW_NOVELTY_MODULES = ("window_noise", "gesture_direction")  # after that
TEACHING_MODULES = (  # if the heap is too small for teaching
    "trainer",
    "replay_buffer",
    "migration",
    "channel_scales",
    "scale_fitting",
    "fit",
    "early_stopping",
    "record_buffer",
)
