"""The macros that templates may use. export/macros.py describes how they are expanded."""

from collections.abc import Callable

# The model, from FrozenModel.macros
INPUT_COUNT: int  # of the network
OUTPUT_INDEX: int  # of the last layer's first value in `_memory`
HAS_LABELS: bool  # false for a regression
HAS_ONE_OUTPUT: bool
DECISION_THRESHOLD: int  # the least single output that predicts the second class
TARGET_CENTRE: float  # a regression predicts TARGET_CENTRE + sum * TARGET_STEP
TARGET_STEP: float
HAS_VIPER: bool  # whether a formula's module may use native code
HAS_BOUNDS: bool  # whether a regression has no answer outside INPUT_BOUNDS
INPUT_BOUNDS: tuple[int, ...]  # the lowest and highest value of each scaled input
SCALES_FEATURES: bool  # whether `_decide` takes features, which it must scale
HAS_NOVELTY_DETECTOR: bool

# The novelty detector, from stages/novelty.py. A class number is an index into LABELS, plus 1.
UNKNOWN_CLASS_NUMBER: int
NOVELTY_INPUT_LIMIT: int
RELATION_BYTES: int  # the size of `_RELATIONS`; 0 for none
MIN_CONFIDENCE: int  # as a fraction of PROBABILITY_ONE; 0 for none
EXTRA_CLUSTERS: list[object]  # beyond each class's first. Each iteration defines the next two.
CLUSTER_INDEX: int
CLUSTER_CLASS_NUMBER: int
IGNORED_CLUSTERS: list[object]  # of sounds to ignore. Each iteration defines CLUSTER_INDEX.

# The network and its callers, from ViperProgram.get_macros
IS_THUMB: bool
IS_SOURCE: bool  # whether the board compiles the module
NEEDS_CURVES: bool
NEEDS_ARGMAX: bool
NEEDS_RANGE_CHECK: bool  # false where the first layer checks its inputs, or no caller supplies any
NEEDS_DECIDE: bool  # false where `_decide` is `_network`
CLASSIFY_NEEDS_LOCK: bool
CLASSIFY_PASSES_ADDRESS: bool
FIRST_LAYER_SCALES: bool  # whether `_decide` also takes the tagged address of integer readings
READING_TYPES: list[object]  # of such readings. Each iteration defines the next two.
TYPECODE: int
TAG: int
LAST_LAYER_RETURNS: bool  # whether the last FORWARD returns the class number
LAYERS: list[object]  # each iteration defines the rest
LAYER_RECORD: int
IS_HIDDEN: bool
HAS_SIGMOID: bool
HAS_SOFTMAX: bool
FORWARD: Callable[[], None]  # computes the layer's sums

# The feature extractor, from its class in stages/
CHANNEL_COUNT: int
KERNEL_SPECS: list[tuple]
IS_CONTINUOUS: bool
SOUND_VERSION: int

# From PlainPythonBackend
MAX_INPUT: int  # INPUT_LIMIT, in a module that cannot use `const`

# A triggered window
TRIGGER_LEVEL: float  # the motion that starts a gesture
MOTION_LAG: int  # the readings over which motion is measured
HAS_REST_CLASS: bool
